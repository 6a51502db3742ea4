"""What the buckets leave open is said in every output, and nothing else is called doubtful."""

import html
import json
import random
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harness.captures import CAPTURES, PHASES, Capture
from harness.replays import each_second, explained, replayed
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0, Rank, Request, drop, polls_of, scrape_text
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.cli.explain import explain
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report, report_model
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Pool
from ttft_exporter.model.status import Gauges
from ttft_exporter.model.text import percent
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.outputs.status_page import render_status_page
from ttft_exporter.outputs.terminal import Terminal
from ttft_exporter.sources.recording import new_recording


def traffic(timing, rate=50, seconds=12, seed=1):
    chance = random.Random(seed)
    return [Request(T0 + n / rate, **timing(chance, n / rate)) for n in range(rate * seconds)]


def some_queue(chance, _):
    return {"queue": 0.25 * (chance.random() < 0.15), "prefill": chance.gauss(0.1, 0.01)}


def near_the_budget(chance, _):
    return {"prefill": 0.21 * chance.lognormvariate(0, 0.125)}


def watched(requests, budget):
    sidecar = OfflineSidecar(Config(budgets=(budget,)), T0)
    for poll in polls_of(requests):
        sidecar.take(poll)
    return sidecar, sidecar.monitor.report_last(900, poll.at)


@pytest.fixture
def gate(tmp_path):
    """The exit code of --fail-over-budget, and its message."""

    def gate(polls, *flags):
        with new_recording(path := tmp_path / "recording") as recording:
            for poll in polls:
                recording.write(poll)
        done = CliRunner().invoke(explain, [str(path), "--fail-over-budget", *flags])
        assert isinstance(done.exception, TtftError | SystemExit | None), done.exception
        return done.exit_code, str(done.exception or "")

    return gate


@pytest.mark.parametrize("timing", [some_queue, near_the_budget])
def test_a_budget_in_doubt_is_said_everywhere_and_neither_passes_nor_fails(timing, gate):
    requests = traffic(timing)
    _, report = watched(requests, Budget(ttft=0.3))

    doubt = report_json(report)["models"][0]["verdict"]["in_doubt"]
    least, most = doubt["over_budget"]
    words = f"between {percent(least)} and {percent(most)}"
    text, page = Terminal().render(report), html.unescape(render_status_page(report))
    code, message = gate(polls_of(requests), "--budget", "300ms")

    assert least <= sum(r.ttft > 0.3 for r in requests) / len(requests) <= most
    assert 0.3 in json.loads(doubt["flag"].split("'")[1])["time_to_first_token"]
    assert f"\n  {doubt['flag']}\n" in text
    assert f"<code>{doubt['flag']}</code>" in page
    assert all(words in said for said in (doubt["text"], page, message))
    assert "The verdict is in doubt" in text
    assert "headline good" not in page
    assert code == 1


def test_a_queue_inside_the_first_bucket_is_blamed_or_named_as_a_rival():
    (model,) = watched(traffic(some_queue), Budget(ttft=0.3))[1].models

    assert Phase.QUEUE in (model.verdict.phase, *model.verdict.in_doubt.other_phases)


def test_a_doubt_about_the_phase_alone_leaves_the_exit_code(gate):
    def either(chance, _):
        return {"queue": chance.uniform(0, 0.29), "prefill": chance.uniform(0, 0.29)}

    polls = list(polls_of(traffic(either)))
    (model,) = replayed(polls, budget=0.25)["models"]

    assert model["verdict"]["in_doubt"]["about"] == ["phase"]
    assert "verdict.phase" in model["estimated"]
    assert gate(polls, "--budget", "250ms")[0] == 3


@pytest.mark.parametrize("seed", range(12))
def test_no_phase_overran_by_more_than_its_bound(seed):
    chance = random.Random(seed)
    limits = {Phase(p): chance.choice([0.05, 0.4]) for p in PHASES if chance.random() < 0.3}
    budget = Budget(ttft=chance.choice([0.3, 1.0, 2.0]), phases=limits)
    scales = {phase: chance.choice([0.02, 0.1, 0.5]) for phase in PHASES}

    def timing(chance, _):
        times = {phase: scale * chance.lognormvariate(0, 1) for phase, scale in scales.items()}
        return times | {"decode": chance.uniform(0.1, 4)}

    requests = traffic(timing, rate=chance.choice([3, 40]), seconds=6, seed=seed)
    judged = watched(requests, budget)[1].models[0].judged

    for phase in PHASES:
        times = [getattr(r, phase) for r in requests if r.ttft > budget.ttft]
        true = sum(max(seconds - limits.get(phase, 0), 0) for seconds in times)
        assert true <= judged.overruns.get(phase, 0) + judged.margins.get(phase, 0) + 1e-6


def test_calm_traffic_around_a_short_incident_casts_no_doubt_on_its_phase():
    def timing(_, at):
        return {"queue": 1.0 if 20 <= at < 22 else 0.0, "prefill": 0.2}

    (model,) = watched(traffic(timing, seconds=40), Budget(ttft=0.3, target=0.99))[1].models

    assert (model.verdict.phase, model.verdict.doubts) == ("queue", ())


def test_long_answers_do_not_make_each_late_request_count_in_many_polls():
    def timing(chance, _):
        return {"queue": 0.7 * (chance.random() < 0.15), "decode": chance.uniform(1, 8)}

    (model,) = watched(traffic(timing, seconds=20), Budget(ttft=0.3))[1].models

    assert (model.verdict.phase, model.verdict.doubts) == ("queue", ())


@pytest.mark.parametrize(
    ("name", "budget", "phase"),
    [
        ("queue-bound", 2, "queue"),
        ("real-load-step", 0.3, "queue"),
        ("prefill-bound", 0.3, "prefill"),
    ],
)
def test_a_plain_incident_on_real_vllm_is_not_in_doubt(name, budget, phase):
    if not (scrapes := Capture(CAPTURES / name).scrapes).exists():
        pytest.skip("needs the real captures; see CONTRIBUTING.md")

    verdict = explained(scrapes, budget=budget)["verdict"]

    assert (verdict["phase"], verdict.get("in_doubt")) == (phase, None)


def test_a_sidecars_series_give_its_doubt_and_an_older_ones_still_read(save):
    sidecar, report = watched(traffic(some_queue), Budget(ttft=0.3))
    text = sidecar.scrape_text()
    older = drop(text, "ttft_budget_overrun_margin", "ttft_bucket_advice_info")

    def doubt_in(scrape, *flags):
        done = CliRunner().invoke(explain, [str(save(scrape)), "--json", *flags])
        return json.loads(done.stdout)["models"][0]["verdict"].get("in_doubt")

    assert doubt_in(text) == report_json(report)["models"][0]["verdict"]["in_doubt"]
    assert doubt_in(older)["about"] == ["budget"]
    assert "`ttft check`" in doubt_in(older)["text"]
    assert doubt_in(text, "--budget", "310ms") is None  # no bounds exist for another budget


def test_a_window_with_no_request_does_not_pass(gate):
    code, message = gate(each_second(*[scrape_text(Rank().serve(5))] * 3))

    assert (code, message.rpartition(": ")[2]) == (1, "there was no request in the window")


@pytest.mark.parametrize(("refused", "code"), [(0, 0), (40, 1)])
def test_beside_a_healthy_model_an_idle_one_passes_and_one_that_refuses_all_does_not(
    refused, code, gate
):
    healthy, other = Rank(), Rank("other")
    before = scrape_text(healthy, other)
    after = scrape_text(healthy.serve(5), other)
    after = after.replace('"other",reason="x"} 0.0', f'"other",reason="x"}} {refused}')

    found, message = gate(each_second(before, after, after))

    assert found == code
    assert ("the engine refused or failed 40" in message) == bool(refused)


def test_clients_that_gave_up_are_shown_and_are_absent_when_unknown():
    tally, budgets = Tally(), ModelBudgets((), Budget())
    tally.budgets["default"].count(246, 120.4, 100, 130)
    unknown = report_model(Pool("llama"), tally, budgets, Gauges())
    tally.counts.add(Count.ABANDONED, 119.6)
    report = Report([report_model(Pool("llama"), tally, budgets, Gauges())])

    assert report.models[0].verdict.headline == (
        "Over budget: about 49% of requests missed the 2 s budget; the target allows 5%. "
        "About 120 clients gave up before a first token."
    )
    assert report_json(report)["models"][0]["abandoned"] == 120
    assert "abandoned" not in report_json(replace(report, models=[unknown]))["models"][0]
    for shown in (Terminal().render(report), render_status_page(report)):
        assert "120 clients left before a first token (estimate)" in shown


@pytest.mark.parametrize("lacks", [(), ("admission_rejections",)], ids=["recent", "older"])
@pytest.mark.parametrize("is_rust", [False, True])
def test_spans_are_not_offered_for_a_front_end_that_would_exit(is_rust, lacks, save):
    sidecar = OfflineSidecar(Config(budgets=(Budget(ttft=0.3),)), T0)
    for poll in polls_of(traffic(some_queue, seconds=4)):
        body = drop(poll.body, "process_start_time", "http_request_size", *lacks)
        sidecar.take(replace(poll, body="# TYPE vllm:num_preemptions counter\n" * is_rust + body))
    (model,) = sidecar.monitor.report_last(900, poll.at).models
    exported = explain_files([str(save(sidecar.scrape_text()))], Config(), own_budgets=False)

    assert model.verdict.in_doubt.other_phases
    for said in (model.verdict.in_doubt.text, exported.models[0].verdict.in_doubt.text):
        assert ("A span or record" in said or "turn on spans" in said) != is_rust
        assert "To count breaches exactly" in said
