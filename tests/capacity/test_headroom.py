"""Headroom against reruns of a simulated engine whose costs have another form than the model's."""

import random
import re
from dataclasses import replace

import pytest

from harness.capacity import gpu_runs
from harness.capacity.estimates import report_of, watched_by_the_product
from harness.capacity.examples import BOUND_BY, poisson, true_top_rate, watched_at
from harness.capacity.runs import Ran, simulated
from harness.simulators.vllm_metrics import drop
from ttft_exporter.capacity.outlook import assess
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.readings import Pool, Role

SLOTS = BOUND_BY["slots"]


def report_on(deployment, ran, **watching):
    return report_of(watched_by_the_product(deployment, ran, **watching))


def with_scrapes(ran, change):
    return ran._replace(polls=[[replace(p, body=change(p.body)) for p in ran.polls[0]]])


@pytest.mark.parametrize(
    ("limit", "has_spans"), [*((limit, False) for limit in BOUND_BY), ("slots", True)]
)
def test_the_top_rate_and_its_limit_are_found_from_a_moderate_load(limit, has_spans):
    traffic, ran = watched_at(limit, 0.65)

    report = report_on(BOUND_BY[limit], ran, has_spans=has_spans)

    headroom = report.outlook.headroom
    assert headroom.most == pytest.approx(true_top_rate(limit), rel=0.1)
    assert headroom.bounds[0] < true_top_rate(limit) < headroom.bounds[1]
    assert headroom.offered == pytest.approx(traffic.rate, rel=0.03)
    assert (headroom.limit, report.outlook.remedies) == (limit, ())
    assert "nothing to do" in report.verdict.advice


def test_low_headroom_is_told_before_the_breach_with_what_would_give_room():
    report = report_on(SLOTS, watched_at("slots", 0.92)[1])

    assert report.verdict.within_budget
    assert "nothing to do" not in report.verdict.advice
    assert re.search(r"headroom.*--max-num-seqs from 12 to 1\d.*2 replicas", report.verdict.advice)


def test_an_unknown_limit_on_slots_is_named_and_widens_the_bounds():
    deployment = BOUND_BY["kv_cache"]

    outlook = report_on(deployment, watched_at("kv_cache", 0.65)[1], knows_slots=False).outlook
    known = report_on(deployment, watched_at("kv_cache", 0.65)[1]).outlook

    assert "Set engines[].slots" in " ".join(outlook.assumptions)
    assert "slots" not in " ".join(known.assumptions)
    assert outlook.headroom.bounds[0] < known.headroom.bounds[0]


def test_slots_that_the_config_understates_are_not_believed():
    outlook = report_on(replace(SLOTS, slots=4), watched_at("slots", 0.92)[1]).outlook

    assert outlook.headroom.most == pytest.approx(true_top_rate("slots"), rel=0.1)


def test_after_the_load_falls_the_capacity_stays_and_the_offered_load_is_the_present_one():
    top = true_top_rate("slots")
    ran = simulated(SLOTS, poisson("slots", (0.8 * top, 110), (0.3 * top, 90)), is_watched=True)

    headroom = report_on(SLOTS, ran).outlook.headroom

    assert headroom.offered == pytest.approx(0.3 * top, rel=0.2)
    assert headroom.most == pytest.approx(top, rel=0.15)


def test_the_end_of_a_burst_among_few_requests_is_not_taken_for_a_fall():
    top = true_top_rate("slots")
    ran = simulated(SLOTS, poisson("slots", (0.8 * top, 45), (0.1 * top, 120)), is_watched=True)

    headroom = report_on(SLOTS, ran).outlook.headroom

    assert headroom.ratio < 0.4


def test_at_a_tenth_of_the_load_it_gives_no_number():
    ran = simulated(SLOTS, poisson("slots", (true_top_rate("slots") / 10, 200)), is_watched=True)

    outlook = report_on(SLOTS, ran).outlook

    assert outlook.headroom is None
    assert "needs a busier time" in outlook.declined


def test_an_engine_that_has_just_slowed_fails_the_check_and_keeps_its_verdict():
    traffic, fast = watched_at("slots", 0.65)
    slow = simulated(replace(SLOTS, speed=0.7), traffic, is_watched=True)
    window = watched_by_the_product(SLOTS, fast).window()
    ((name, log),) = window.ticks(Pool("llama")).items()
    (slower,) = watched_by_the_product(SLOTS, slow).window().ticks(Pool("llama")).values()
    last = len(log.values) // len(log.ends) * 25
    log.values[-last:] = slower.values[-last:]

    outlook = assess(Pool("llama"), {name: log}, ModelBudgets((), Budget()), None)

    assert outlook.headroom is None
    assert "for recent traffic that it had not seen" in outlook.declined


@pytest.mark.parametrize(
    ("missing", "needed"),
    [("num_requests_running", "gauges of running and waiting"), ("prompt_tokens", "prompt tokens")],
)
def test_it_says_which_metric_it_lacks(missing, needed):
    ran = watched_at("slots", 0.92)[1]
    ran = with_scrapes(
        ran._replace(polls=[ran.polls[0][:30]]), lambda s: drop(s, missing, "prefix")
    )

    report = report_on(SLOTS, ran)

    assert needed in report.outlook.declined
    assert report.verdict.within_budget is not None


def test_separate_pools_are_declined_by_name():
    outlook = assess(Pool("llama", Role.DECODE), {}, ModelBudgets((), Budget()), None)

    assert "separate prefill and decode pools" in outlook.declined


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_counters_say_it_answers_with_sound_figures_or_declines(seed):
    chance, ran = random.Random(seed), watched_at("slots", 0.92)[1]
    short = Ran(ran.ttfts, ran.budget, [ran.polls[0][:25]])
    ((name, log),) = watched_by_the_product(SLOTS, short).window().ticks(Pool("llama")).items()
    for _ in range(chance.choice([1, 3, 30])):
        log.values[chance.randrange(len(log.values))] = chance.choice([0, 1e-9, 1e3, 1e9, 1e30])

    outlook = assess(Pool("llama"), {name: log}, ModelBudgets((), Budget()), None)

    headroom = outlook.headroom
    assert outlook.declined or 0 < headroom.bounds[0] <= headroom.most <= headroom.bounds[1] < 1e4


@pytest.mark.skipif(not gpu_runs.RUNS.exists(), reason="needs ../shared/data/gpu-runs")
@pytest.mark.parametrize("name", gpu_runs.SINGLE_ENGINE)
def test_half_a_minute_on_a_real_gpu_predicts_the_whole_run(name):
    made, early = gpu_runs.forecast(name, 30), gpu_runs.forecast(name, 12)

    assert made.predicted == pytest.approx(made.true, rel=0.15)  # docs/figures.md has each error
    assert early.declined or early.predicted == pytest.approx(early.true, rel=0.15)
