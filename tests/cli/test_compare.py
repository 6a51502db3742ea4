"""`ttft compare` on recordings, URLs and a real Prometheus."""

import json
import re
import shlex
from functools import cache

import pytest
from click.testing import CliRunner

from harness.captures import DATA
from harness.real.servers import send
from harness.real.stores import prometheus_holding
from harness.rollouts.examples import WORKFLOW, analysis_job
from harness.rollouts.simulated import Service, polled, slower_prefill
from harness.simulators.batching_engine import Tuning
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.scrapes import Scrapes
from harness.simulators.vllm_metrics import T0
from tests.deploy.settings import parsed
from ttft_exporter.cli import main
from ttft_exporter.config import Config

USUAL = Service(Tuning(jitter=0.05), rate=3, prompt=1000, answer=100, size_spread=0.2)
CANARY = [DATA / f"cases/vllm/canary-{side}.jsonl.gz" for side in ("old", "new")]
ODD_NAME = "<img src=x>\x1b[2J"


@cache
def polls(seed, slowdown=1.0):
    return polled(slower_prefill(USUAL, slowdown), seed, every=15)[0]


def run(*arguments):
    return CliRunner().invoke(main, ["compare", *map(str, arguments)], catch_exceptions=False)


def results(outcome):
    return [(m["result"], m.get("phase")) for m in json.loads(outcome.stdout)["models"]]


@pytest.fixture
def record(save):
    def record(name, polls, model="llama"):
        bodies = ((p.at, p.body.replace('"llama"', f'"{model}"')) for p in polls)
        lines = (json.dumps({"t": at, "status": 200, "body": body}) + "\n" for at, body in bodies)
        return save("".join(lines), name)

    return record


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Each namespace has a stable pod and a slower canary, and `serial` has one after the other."""
    scrapes = Scrapes()
    for pod, own in (("llama-6f7d-x", polls(1)), ("llama-9c4b-y", polls(2, 1.5))):
        sidecar, later = OfflineSidecar(Config(), T0), 600 * ("9c4b" in pod)
        sidecar.gives_verdicts = False
        for poll in own:
            sidecar.take(poll)
            target = {"pod": pod, "instance": f"{pod}:80"}
            scrapes.add(poll.at, sidecar.scrape_text(), namespace="watched", **target)
            scrapes.add(poll.at, f"up 1\n{poll.body}", namespace="plain", **target)
            scrapes.add(poll.at + later, f"up 1\n{poll.body}", namespace="serial", **target)
    with prometheus_holding(tmp_path_factory.mktemp("prometheus"), scrapes) as url:
        yield url


@pytest.mark.skipif(not CANARY[0].exists(), reason=f"needs {CANARY[0]}")
def test_a_real_canary_whose_prefill_is_55_percent_slower():
    (model,) = json.loads(run(*CANARY, "--json").stdout)["models"]

    assert (model["model"], model["result"], model["phase"]) == ("llama", "worse", "prefill")
    assert model["phases"]["prefill"]["change"] == pytest.approx(0.55, abs=0.05)
    assert model["phases"]["decode"]["result"] == "same"
    assert model["settings"]["kv_cache_tokens"] == {"before": "131,072", "after": "10,240"}


def test_the_exit_code_tells_worse_from_undecided_only_when_asked(record):
    old, same, slow = record("a", polls(1)), record("b", polls(2)), record("c", polls(2, 1.5))
    brief, gate = record("d", polls(2)[:3]), "--fail-if-worse"

    assert [run(old, new, gate).exit_code for new in (same, slow, brief)] == [0, 3, 1]
    assert run(old, slow).exit_code == run(old, slow, gate, "--tolerance", "95%").exit_code == 0


def test_a_models_name_stays_text(record, tmp_path):
    sides = record("a", polls(1)), record("b", polls(2, 1.5), ODD_NAME)
    outcome = run(*sides, "--html", page := tmp_path / "page.html")

    for text in (outcome.stdout, page.read_text()):
        assert re.search(r"Worse: prefill is \d\d% slower per token", text)
        assert "\\x1b[2J" in text
    assert "<img" not in page.read_text()


def test_saved_scrapes_are_undecided(save):
    outcome = run(save(polls(1)[-1].body, "a"), save(polls(2, 1.5)[-1].body, "b"), "--json")

    assert results(outcome) == [("undecided", None)]
    assert "ttft record" in outcome.stdout


def test_two_urls_are_watched_at_once_and_named_without_passwords(serve):
    def engine(own):
        bodies = iter([poll.body for poll in own])
        return serve(lambda handler: send(handler, next(bodies, own[-1].body)))

    old, new = engine(polls(1)), engine(polls(2, 1.5))
    outcome = run(old.url.replace("//", "//me:secret@"), new.url, "--window", "0.6s", "--json")
    (model,) = json.loads(outcome.stdout)["models"]

    assert model["after"]["ttft_mean"] > 1.2 * model["before"]["ttft_mean"]
    assert new.seen[0].at < old.seen[-1].at
    assert "secret" not in outcome.output


@pytest.mark.parametrize("namespace", ["plain", "watched"])
def test_argos_job_fails_a_slower_canary_from_engines_or_sidecars(prometheus, namespace):
    hashes = {"stable_hash": "6f7d", "canary_hash": "9c4b"}
    job = analysis_job(prometheus=prometheus, namespace=namespace, **hashes)
    _, *arguments = job["template"]["spec"]["containers"][0]["args"]
    outcome = run(*arguments, "--from", T0, "--to", T0 + 300, "--json")

    assert (outcome.exit_code, results(outcome)) == (3, [("worse", "prefill")])
    (model,) = json.loads(outcome.stdout)["models"]
    assert model["phases"]["prefill"]["change"] == pytest.approx(0.5, abs=0.12)
    assert model["before"]["requests_per_second"] == pytest.approx(3, rel=0.15)


def test_two_time_ranges(prometheus):
    ranges = f"{T0 + 600}..{T0 + 900}", f"{T0}..{T0 + 300}"
    outcome = run(*ranges, "--prometheus", prometheus, "--selector", 'namespace="serial"', "--json")

    assert results(outcome) == [("better", "prefill")]


def test_a_side_with_no_series_is_named(prometheus):
    window = ("--from", T0, "--to", T0 + 300)
    outcome = run('namespace="serial"', 'pod="typo"', "--prometheus", prometheus, *window)

    assert outcome.exit_code == 1
    assert outcome.stderr.startswith("Error: AFTER: ")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("a a", "the same source"),
        ("127.0.0.1:PORT http://127.0.0.1:PORT/metrics", "the same source"),
        ("a b --by replica", "--by needs --prometheus"),
        ("a b --tolerance 10", "needs a percent sign"),
        ("a b --prometheus URL", "two selectors"),
        ("""'pod="a"' 2h..1h --prometheus URL""", "two selectors"),
        ("""'pod="a"' '{pod="a"}' --prometheus URL""", "the same selector"),
        ("""pod=a 'pod="b"' --prometheus URL""", "not a matcher"),
        ("2h..30m 1h..now --prometheus URL", "overlap"),
        ("1h..2h 30m..now --prometheus URL", "BEFORE: its start"),
        ("2h..1h 1h..now --from 3h --prometheus URL", "its own ends"),
    ],
)
def test_bad_usage_is_named_before_anything_is_read(serve, arguments, words):
    server = serve()
    outcome = run(
        *shlex.split(arguments.replace("URL", server.url).replace("PORT", str(server.port)))
    )

    assert (outcome.exit_code, server.seen) == (2, [])
    assert words in outcome.stderr


def test_the_workflow_gives_a_command_that_ttft_takes():
    (command,) = re.findall(r"(?m)^ +ttft (.*)", WORKFLOW.read_text())

    assert parsed(shlex.split(command))["fail_if_worse"]
