"""`explain` on several recordings or URLs, and its flags for budgets."""

import itertools
import json

import pytest
import yaml
from click.testing import CliRunner

from harness.real.servers import send
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0, Request, polls_of
from ttft_exporter.cli.explain import explain
from ttft_exporter.config import Config


def polls(queue):
    return list(polls_of([Request(at=T0 + at / 2, queue=queue) for at in range(60)], interval=2))


def of_a_sidecar(queue):
    sidecar = OfflineSidecar(Config(), T0 - 1)
    for poll in polls(queue):
        sidecar.take(poll)
        yield poll.at, sidecar.scrape_text()


def of_an_engine(queue):
    return ((poll.at, poll.body) for poll in polls(queue))


@pytest.fixture
def record(save):
    def record(name, scrapes):
        lines = (json.dumps({"t": at, "status": 200, "body": body}) for at, body in scrapes)
        return str(save("\n".join(lines), f"{name}.jsonl"))

    return record


def run(*words):
    return CliRunner().invoke(explain, list(map(str, words)))


def models(*words):
    done = run(*words, "--json")
    assert done.exit_code == 0, done.exception
    return json.loads(done.stdout)["models"]


@pytest.mark.parametrize(
    ("kind", "name"), [(of_an_engine, "slow"), (of_a_sidecar, "slow/127.0.0.1:8000")]
)
def test_recordings_are_replicas_and_the_slow_one_is_named(record, kind, name):
    (model,) = models(record("well", kind(0)), record("slow", kind(3)))

    assert (model["requests"], model["budget"]["breaches"]) == (120, 60)
    assert model["verdict"]["replicas"] == [name]


def test_by_replica_gives_each_its_own_report_worst_first(record):
    found = models(record("a", of_an_engine(0)), record("b", of_a_sidecar(3)), "--by", "replica")

    assert [(m["labels"]["replica"], m["budget"]["breaches"]) for m in found] == [
        ("b", 60),
        ("a", 0),
    ]


def test_urls_are_replicas(serve):
    def engine(queue):
        first, *_, last = (body for _, body in of_an_engine(queue))
        bodies = itertools.chain([first] * 3, itertools.repeat(last))
        return serve(lambda handler: send(handler, next(bodies)))

    well, slow = engine(0), engine(3)

    (model,) = models(well.url, slow.url, "--window", "2s")

    assert (model["requests"], model["verdict"]["replicas"]) == (120, [slow.name])


def test_one_url_that_cannot_be_read_is_an_error_that_names_it(serve):
    well, wrong = serve(polls(0)[0].body), serve("<html>")

    assert wrong.name in str(run(well.url, wrong.url, "--window", "0.3s").exception)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["engine", "engine"], "given twice"),
        (["engine", "sidecar"], "could be counted twice"),
        (["engine", "--by", "pod"], "only Prometheus has labels"),
        (["engine", "--by", "model_name"], "has its own report anyway"),
        (["engine", "--selector", 'pod="a"'], "needs --prometheus"),
        (["engine", "--suggest-budgets", "--json"], "takes no --watch or --json"),
        (["engine", "--fail-over-phase-budget"], "no budget has `phases`"),
    ],
)
def test_bad_usage_is_named(record, words, cause):
    kinds = {"engine": of_an_engine, "sidecar": of_a_sidecar}

    done = run(*(record(word, kinds[word](0)) if word in kinds else word for word in words))

    assert done.exit_code
    assert cause in f"{done.exception} {done.stderr}"


def test_suggested_budgets_are_a_config_that_their_own_traffic_passes(record, save):
    usual = record("usual", of_an_engine(0))

    config = save(run(usual, "--suggest-budgets").stdout, "ttft.yml")

    assert yaml.safe_load(config.read_text())["budgets"][0]["ttft"] == "150ms"
    assert run(usual, "--config", config, "--fail-over-phase-budget").exit_code == 0


def test_a_phase_over_its_budget_fails_though_the_ttft_is_within_its_own(record, save):
    config = save("budgets: [{name: a, phases: {queue: 10ms}}]", "ttft.yml")
    words = (record("queued", of_an_engine(0.02)), "--config", config, "--fail-over-budget")

    failed = run(*words, "--fail-over-phase-budget")

    assert (run(*words).exit_code, failed.exit_code) == (0, 3)
    assert "the mean queue time of llama was 20 ms" in failed.stderr
