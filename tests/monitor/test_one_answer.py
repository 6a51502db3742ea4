"""The same data gives the same report: live, replayed, or read back from series."""

import json
import os
import random
import re
from dataclasses import replace

import pytest

from harness.drills.scenarios import Scenario
from harness.real.servers import ttft
from harness.real.stores import prometheus_holding
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.otlp import export_body, flat_spans
from harness.simulators.scrapes import Scrapes
from harness.simulators.vllm_metrics import T0, Request, polls_of
from ttft_exporter.config import Config, Records
from ttft_exporter.config.probes import make_probe
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.explain.from_prometheus import explain_prometheus
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Poll
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.probe.account import report_results
from ttft_exporter.probe.attempt import Attempt, ProbeOutcome
from ttft_exporter.probe.prober import Result
from ttft_exporter.sidecar.probes import PeriodicProbe
from ttft_exporter.sources.prometheus import prometheus_address
from ttft_exporter.sources.recording import new_recording
from ttft_exporter.sources.spans.json_forms import spans_in

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
FIRST_SEED = int(os.environ.get("FUZZ_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + 8 * ROUNDS)
OF_THE_SIDECAR = ("max_per_second", "bounds", "limit")
PROBE = make_probe("http://127.0.0.1:1", name="edge", model="llama", location="paris")


def watched(scenario):
    """The status page's report, and the sidecar's scrape after each round of polls."""
    sidecar, scrapes = OfflineSidecar(scenario.config, T0, name="pod-0"), []
    takes = [
        sidecar.take,
        *(sidecar.watch_too(name=f"pod-{n}") for n in range(1, scenario.replicas)),
    ]
    for polls in scenario.polls():
        for take, poll in zip(takes, polls, strict=True):
            take(poll)
        sidecar.gives_verdicts = len(scrapes) % 10 == 0  # about as often as its thread does
        scrapes.append(Poll(polls[0].at, 200, sidecar.scrape_text()))
    sidecar.gives_verdicts = True
    sidecar.estimate_capacity()
    scrapes[-1] = replace(scrapes[-1], body=sidecar.scrape_text())
    return report_json(sidecar.monitor.report_last(900, scrapes[-1].at)), scrapes


def explained(path, polls, config=None, spans=None):
    with new_recording(path) as recording:
        for poll in polls:
            recording.write(poll)
    files = [str(file) for file in (path, spans) if file]
    return report_json(explain_files(files, config or Config(), own_budgets=False))


def flat(value, path=""):
    """Each number and text by its path, so that numbers can be compared but for rounding."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}


def differences(one, other):
    pairs = {path: (one.get(path), other.get(path)) for path in one.keys() | other.keys()}
    return {path: pair for path, pair in pairs.items() if pair[0] != pytest.approx(pair[1])}


def without_zero_overruns(budget):
    """A counter starts at zero, so series hold a zero where the live report has nothing."""
    overruns = {phase: seconds for phase, seconds in budget.get("overruns", {}).items() if seconds}
    return budget | {"overruns": overruns}


def in_series(report):
    """All of a report that series can carry; docs/commands.md lists what they cannot."""
    models = []
    for model in report["models"]:
        left_out = {"ttft_bounds", "estimated", "notes", "fidelity", "exact_requests"}
        left_out |= {"capacity_unknown", "remedies", "assumptions"}
        kept = {key: value for key, value in model.items() if key not in left_out}
        kept["capacity"] = [model.get("capacity", {}).get(key) for key in OF_THE_SIDECAR]
        unsized = re.split(" By an estimate, | But (by an|only)", model["verdict"]["advice"])[0]
        kept["verdict"] = model["verdict"] | {"advice": unsized}
        kept["ttft"] = model.get("ttft", {}).get("mean")
        kept["budget"] = without_zero_overruns(model["budget"])
        kept["budgets"] = [without_zero_overruns(budget) for budget in model.get("budgets", ())]
        if not kept["budget"]["overruns"]:  # the tail is then the slowest 5%, by coarser bins
            verdict = {key: model["verdict"].get(key) for key in ("within_budget", "cause")}
            kept |= {"tail": None, "what_if": None, "verdict": verdict}
        models.append(kept)
    states = [(engine["target"], engine["state"]) for engine in report.get("engines", ())]
    starts = [(start["target"], start["seconds"]) for start in report.get("cold_starts", ())]
    return flat([models, report["window"], list(map(list, states + starts))])


@pytest.mark.parametrize("seed", SEEDS)
def test_one_engine_gives_one_report_live_replayed_and_read_back(seed, tmp_path):
    scenario = Scenario.drawn(seed, replicas=[1])

    live, scrapes = watched(scenario)
    replayed = explained(tmp_path / "engine", (p for (p,) in scenario.polls()), scenario.config)
    read_back = explained(tmp_path / "sidecar", scrapes)

    assert live["models"][0]["requests"] > 0
    assert differences(flat(replayed["models"]), flat(live["models"])) == {}
    assert differences(in_series(read_back), in_series(live)) == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_several_replicas_give_one_report_live_and_read_back(seed, tmp_path):
    live, scrapes = watched(Scenario.drawn(seed, replicas=[2, 3]))

    assert live["models"][0]["requests"] > 0
    assert differences(in_series(explained(tmp_path / "sidecar", scrapes)), in_series(live)) == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_with_spans_live_and_replayed_give_one_report(seed, tmp_path, save):
    chance = random.Random(seed)
    requests = [
        Request(
            T0 + chance.uniform(0, 40),
            queue=chance.lognormvariate(-1, 1.2),
            prefill=chance.uniform(0.02, 0.6),
            decode=chance.uniform(0.1, 5),
        )
        for _ in range(chance.choice([40, 400]))
    ]
    polls, spans = list(polls_of(requests, linger=20)), list(flat_spans(export_body(requests)))
    sidecar = OfflineSidecar(Config(records=Records(http=("127.0.0.1", 4318))), polls[0].at)
    records = sorted((r for span in spans for r in spans_in(span)), key=lambda r: -r.finished_at)
    for number, poll in enumerate(polls):
        while number % 5 == 0 and records and records[-1].finished_at <= poll.at:  # in batches
            sidecar.offer(records.pop())
        sidecar.take(poll)
    sidecar.estimate_capacity()

    live = report_json(sidecar.monitor.report_last(900, polls[-1].at))
    replayed = explained(tmp_path / "engine", polls, spans=save("\n".join(map(json.dumps, spans))))

    assert live["models"][0]["exact_requests"] == len(requests)
    assert differences(flat(replayed["models"]), flat(live["models"])) == {}


def from_prometheus(folder, scrapes_by_namespace):
    """Each sidecar is scraped at every third poll."""
    stored = Scrapes()
    for namespace, scrapes in scrapes_by_namespace.items():
        for scrape in scrapes[::3]:
            stored.add(scrape.at, scrape.body, instance="watcher", namespace=namespace)
    with prometheus_holding(folder, stored) as url:
        window = (T0, scrapes[-1].at)
        report = explain_prometheus(prometheus_address(url), Config(), *window, own_budgets=False)
    return {model["labels"]["namespace"]: model for model in report_json(report)["models"]}


def test_prometheus_gives_the_same_figures_and_phase(tmp_path):
    runs = {}
    for seed in SEEDS:
        drawn = Scenario.drawn(seed, replicas=[1, 2])
        runs[str(seed)] = watched(replace(drawn, seconds=125, interval=5))

    stored = from_prometheus(tmp_path, {seed: scrapes for seed, (_, scrapes) in runs.items()})

    for seed, (live, _) in runs.items():
        pair = live["models"][0], stored[seed]
        keys = ("requests", "phases", "decode", "prefill", "prefix_cache_hit_ratio", "backlog")
        assert differences(*(flat([model.get(key) for key in keys]) for model in pair)) == {}, seed
        assert pair[0]["budget"]["breaches"] == pair[1]["budget"]["breaches"], seed
        if pair[0]["budget"].get("overruns"):
            for key in ("phase", "in_doubt"):
                assert pair[0]["verdict"].get(key) == pair[1]["verdict"].get(key), seed


def test_a_queue_while_a_replica_starts_is_a_cold_start_everywhere(tmp_path):
    scenario = Scenario("restart", 2, rate=6, begins=240, lasts=180, seconds=485, interval=5)
    live, scrapes = watched(scenario)

    read_back = explained(tmp_path / "sidecar", scrapes)
    stored = from_prometheus(tmp_path, {"prod": scrapes})

    for model in (*live["models"], *read_back["models"], stored["prod"]):
        assert (model["verdict"]["phase"], model["verdict"]["cause"]) == ("queue", "cold_start")


@pytest.mark.parametrize("lasts", [20, 30, 40])
def test_a_replica_that_was_starting_is_no_sign_of_uneven_routing(lasts):
    scenario = Scenario("restart", 2, rate=6, begins=30, lasts=lasts, seconds=120)

    verdict = watched(scenario)[0]["models"][0]["verdict"]

    assert verdict["phase"] == "queue"
    assert "other replica" not in " ".join(verdict["evidence"])


def test_so_is_one_while_a_new_replica_has_yet_to_name_its_model(tmp_path):
    """A pod is replaced by another, whose port is closed while it loads."""
    scenario = Scenario("restart", 2, rate=6, begins=60, lasts=50, seconds=116)
    sidecar, scrapes = OfflineSidecar(Config(), T0, name="old"), []
    steady, new = sidecar.watch_too(name="steady"), None
    for first, second in scenario.polls():
        if first.refused and new is None:
            sidecar.monitor.close_account(sidecar.monitor.engines["old"])
            new = sidecar.watch_too(name="new")
        (new or sidecar.take)(first)
        steady(second)
        scrapes.append(Poll(first.at, 200, sidecar.scrape_text()))

    live = report_json(sidecar.monitor.report_last(900, scrapes[-1].at))

    assert live["models"][0]["verdict"]["cause"] == "cold_start"
    assert differences(in_series(explained(tmp_path / "s", scrapes)), in_series(live)) == {}


@pytest.mark.parametrize(
    ("later", "note"),
    [
        (Budget("b", ttft=5), "Budget 'a' no longer applies"),
        (Budget("a", ttft=5), "Budget 'a' was 20 ms and 5 s"),
    ],
)
def test_requests_stay_as_they_were_judged_when_a_reload_changes_the_budget(later, note, tmp_path):
    sidecar, scrapes = OfflineSidecar(Config(budgets=(Budget("a", ttft=0.02),)), T0), []
    for poll in polls_of([Request(T0 + 1 + n) for n in range(30)]):
        if poll.at > T0 + 15:
            sidecar.monitor.config = replace(sidecar.monitor.config, budgets=(later,))
        sidecar.take(poll)
        scrapes.append(Poll(poll.at, 200, sidecar.scrape_text()))

    live = report_json(sidecar.monitor.report_last(900, scrapes[-1].at))
    read_back = explained(tmp_path / "sidecar", scrapes)

    assert differences(in_series(read_back), in_series(live)) == {}
    for (model,) in (live["models"], read_back["models"]):
        assert model["budget"]["breaches"] == 14
        assert [text[: len(note)] for text in model["notes"]] == [note]


def probe_result(at, phases, outcome=ProbeOutcome.OK, **more):
    attempt = Attempt(0.0, token_times=[1.0] * (outcome is ProbeOutcome.OK), outcome=outcome)
    return Result(at, "llama", attempt, phases, **more)


def probed(results, path):
    """The reports of `ttft probe`, of the status page and of `explain` on the sidecar."""
    sidecar = OfflineSidecar(Config(), T0)
    sidecar.monitor.engines.clear()
    probe = PeriodicProbe(PROBE, sidecar.monitor)
    sidecar.monitor.collectors.append(probe.collect)
    scrapes = [Poll(T0, 200, sidecar.scrape_text())]
    for result in results:
        probe.take(result)
        scrapes.append(Poll(result.at + result.waited, 200, sidecar.scrape_text()))
    command = report_json(Report([report_results("llama", results, Budget())]))
    live = report_json(sidecar.monitor.report_last(900, scrapes[-1].at))
    return command, live, explained(path, scrapes)


def test_a_probes_slow_prefill_is_nowhere_blamed_on_its_prompt(tmp_path):
    results = [probe_result(T0 + 10 * n, {Phase.PREFILL: 3.0}) for n in range(5)]

    for report in probed(results, tmp_path / "sidecar"):
        advice = report["models"][0]["verdict"]["advice"]
        assert "A probe's prompt is tiny" in advice
        assert "Shorten prompts" not in advice


def test_a_failing_probe_is_not_taken_for_an_engine_that_cannot_be_read(tmp_path):
    failed = probe_result(T0 + 10, {Phase.NETWORK: 0.1}, ProbeOutcome.ERROR)
    probed([probe_result(T0, {Phase.NETWORK: 0.1}), failed], recording := tmp_path / "sidecar")

    done = ttft("explain", recording, "--fail-over-budget")

    assert (done.returncode, done.stderr) == (0, "")
    assert "1 of 2 probes failed (error)." in done.stdout


@pytest.mark.parametrize("watched", ["engine", "sidecar"])
@pytest.mark.parametrize("status", [None, 502], ids=["no answer", "a proxy's error"])
@pytest.mark.parametrize("comes_back", [False, True])
def test_a_source_that_stops_answering_passes_only_if_it_comes_back(
    watched, status, comes_back, tmp_path
):
    polls = polls_of([Request(T0 + 1 + n, queue=0.01, prefill=0.1) for n in range(10)])
    if watched == "sidecar":
        sidecar, engines, polls = OfflineSidecar(Config(), T0), polls, []
        for poll in engines:
            sidecar.take(poll)
            polls.append(Poll(poll.at, 200, sidecar.scrape_text()))
    *polls, last = polls
    polls += [Poll(last.at, status, ""), *[replace(last, at=last.at + 1)] * comes_back]
    (model,) = explained(recording := tmp_path / watched, polls)["models"]

    done = ttft("explain", recording, "--fail-over-budget")

    assert model["budget"]["requests"] == 10
    assert done.returncode == (0 if comes_back else 1)
    assert ("nothing to do" in done.stdout) == comes_back
    assert ("Nothing is known of requests since" in model["verdict"]["advice"]) != comes_back


@pytest.mark.parametrize("seed", SEEDS)
def test_probes_give_one_report_from_the_command_live_and_read_back(seed, tmp_path):
    chance = random.Random(seed)
    slow, outcomes = (
        chance.choice(list(Phase)),
        [ProbeOutcome.OK] * 6 + chance.sample(list(ProbeOutcome), 2),
    )
    results = [
        probe_result(
            T0 + 10 * number,
            dict.fromkeys(Phase, 0.01) | {slow: chance.choice([0.1, 3.0])},
            chance.choice(outcomes),
            is_buffered=chance.random() < 0.05,
        )
        for number in range(12)
    ]

    command, live, read_back = probed(results, tmp_path / "sidecar")

    assert command["models"][0]["verdict"] == live["models"][0]["verdict"]
    assert differences(in_series(read_back), in_series(live)) == {}
