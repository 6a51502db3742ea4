"""Incidents, days, replicas and budgets as text, as config and as a gate."""

import re
from dataclasses import replace

import click
import pytest

from harness.weeks.made_up import Spell, window_of
from ttft_exporter.accounting.tally import Caveat, Tally
from ttft_exporter.config.loader import load_config
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.diagnosis.review.fitting import fit_budgets
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.phases import Phase
from ttft_exporter.outputs.gate import over_phase_budgets, why_phases_undecided
from ttft_exporter.outputs.review.budgets import budgets_config
from ttft_exporter.outputs.review.incidents import CAUSES, what_happened
from ttft_exporter.outputs.review.times import length
from ttft_exporter.outputs.terminal import Terminal

WELL, QUEUED = Spell(600, 12), Spell(600, 400)


def report_of(spells, width=60, **options):
    return window_of(spells, width, **options).report()


def text_of(report):
    return re.sub(r"\s+", " ", click.unstyle(Terminal().render(report)))


def test_an_incident_that_goes_on_comes_first_and_one_that_ended_is_in_the_past():
    going_on, over = (report_of([WELL] * 5 + [QUEUED] * 3 + after) for after in ([], [WELL]))

    assert text_of(going_on).startswith("llama An incident has been going on since 00:05:00 UTC.")
    assert "There was one incident. It ended at 00:08:00 UTC." in text_of(over)
    (model,) = over.models
    assert what_happened(replace(model.incidents[0], cause=Cause.KV_CACHE_FULL), model) == (
        "1,200 of 1,800 requests (67%) missed the 2 s budget. The time was lost in the queue "
        "phase. The cause was a full KV cache."
    )
    assert CAUSES.keys() == set(Cause)


def test_a_long_window_shows_its_days_and_what_spent_the_error_budget():
    text = text_of(report_of([WELL] * 50 + [QUEUED] * 4 + [WELL] * 18, 3600, since=86400))

    assert "Wed 2023-11-15 02:00:00 to 06:00:00 UTC (4 h)" in text
    assert "Tue 2023-11-14 14,400 98% 350 ms met Wed 2023-11-15 14,400 87.2% 889 ms missed" in text
    assert "no single cause (queue) 1 111% slow requests outside any incident 37%" in text
    assert "In the 24 h before, 98% of 14,400 requests met their budget." in text


def test_a_replicas_name_cannot_drive_the_terminal():
    text = Terminal().render(report_of([{"a": WELL, "b\x1b[2J": QUEUED}] * 3))

    assert "\x1b[2J" not in text
    assert re.search(r"\n  b\\x1b\[2J +1,800 +67% .*\n  a +1,800 +2% ", text)


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (47.2, "47 s"),
        (270.6, "4 min 31 s"),
        (3599, "1 h"),
        (5400, "1 h 30 min"),
        (604800, "7 days"),
    ],
)
def test_lengths_of_time(seconds, said):
    assert length(seconds) == said


def test_the_budgets_met_are_the_tightest_round_ones():
    fit = report_of([WELL] * 5).models[0].fit

    assert [(met.target, met.ttft) for met in fit.met] == [(0.9, 0.25), (0.95, 0.25), (0.99, 6)]
    assert fit.phase_p95 == pytest.approx({Phase.QUEUE: 0.05, Phase.PREFILL: 0.2}, rel=0.25)


def polled(requests):
    tally, phases = Tally(), {Phase.QUEUE: 0.05, Phase.PREFILL: 0.35}
    tally.first_tokens.add_exact([0.4] * requests)
    tally.add_finished(0.4, phases, requests)
    tally.split.add(phases, requests)
    return tally


def test_clients_that_gave_up_miss_every_budget():
    tally = polled(930)
    tally.budgets["default"].count(1000, 70, 70, 70)

    fit = fit_budgets(tally)

    assert ([met.target for met in fit.met], fit.out_of_reach) == ([0.9], [0.95, 0.99])
    assert fit.is_estimate


def test_polls_give_the_p95_of_a_dominant_phase_alone_and_a_sidecars_series_of_none():
    of_polls = fit_budgets(tally := polled(100))
    tally.caveats.add(Caveat.FROM_SIDECAR)

    assert of_polls.phase_p95 == pytest.approx({Phase.PREFILL: 0.35})
    assert not of_polls.has_every_phase
    assert fit_budgets(tally).phase_p95 == {}


@pytest.mark.parametrize(
    "name", ["org/Llama-3", "a: b #c", "x[1]*", "1.5", "null", "“q", " é\n\x1b", "🙂", "n" * 300]
)
def test_the_printed_config_loads_with_no_warning_and_covers_its_model_alone(name, save):
    other = report_of([Spell(600, 100)], model="other").models
    report = Report([*report_of([WELL] * 5, model=name).models, *other])

    config = load_config(str(save(budgets_config(report))))

    own, others = (config.budgets_for(model).unsized for model in (name, "other"))
    assert list(config.warnings()) == []
    assert (own.ttft, own.target, own.phases) == (0.25, 0.95, {"queue": 0.041, "prefill": 0.208})
    assert (others.ttft, config.budgets_for("third").unsized.name) == (6, "default")


def test_too_few_requests_give_no_config():
    with pytest.raises(TtftError, match="llama: too few first tokens"):
        budgets_config(report_of([Spell(30)]))


@pytest.mark.parametrize(
    ("limits", "over", "undecided"),
    [
        ({"phases": {Phase.PREFILL: 0.2}, "per_token": 0.05}, [], ""),
        ({"phases": {Phase.QUEUE: 0.1}}, ["queue time of llama was 150 ms; its budget is 100"], ""),
        ({"per_token": 0.02}, ["time per token of llama was 30 ms; its budget is 20 ms"], ""),
        ({"phases": {Phase.NETWORK: 0.1}}, [], "does not give the mean network time of llama"),
        ({}, [], "no budget has `phases` or `per_token`"),
    ],
)
def test_the_gate_on_phases_fails_passes_or_says_that_it_cannot_tell(limits, over, undecided):
    (model,) = report_of([WELL], budget=Budget(**limits)).models
    report = Report([replace(model, per_token=0.03)])

    found = over_phase_budgets(report)

    assert [part in said for part, said in zip(over, found, strict=True)] == [True] * len(over)
    if not over:
        reason = why_phases_undecided(report)
        assert undecided in reason if undecided else reason is None
