"""Comparisons of simulated engines whose change is known. The benchmark has many more."""

import random
from dataclasses import replace
from functools import cache
from statistics import fmean

import pytest

from harness.rollouts import simulated
from harness.rollouts.simulated import Service, polled, windows_of
from harness.simulators.batching_engine import Tuning
from ttft_exporter.diagnosis.rollouts.comparison import compare_windows
from ttft_exporter.diagnosis.rollouts.findings import judge
from ttft_exporter.diagnosis.rollouts.intervals import Effect, measured, pooled

SCRAPE_SECONDS = 8
TUNING = Tuning(context_seconds=1.5e-7, jitter=0.05, preempts=True, shows_steps=True)
USUAL = Service(TUNING, rate=4, prompt=1600, answer=150, hits=0.5, size_spread=0.3)


@cache
def usual(seed):
    return polled(USUAL, seed, every=SCRAPE_SECONDS)[0]


@cache
def before():
    return windows_of(usual(1))


def compared(after, tolerance=0.1):
    """`after` is a service, or its polls."""
    polls = polled(after, 2, every=SCRAPE_SECONDS)[0] if isinstance(after, Service) else after
    (model,) = compare_windows(before(), windows_of(polls), tolerance).models
    return model, {finding.part: finding for finding in model.findings}


def edited(edit):
    return [replace(poll, body=edit(poll.body, number)) for number, poll in enumerate(usual(2))]


@pytest.mark.parametrize(
    ("change", "slower", "other"),
    [(simulated.slower_prefill, "prefill", "decode"), (simulated.slower_step, "decode", "prefill")],
)
def test_a_slower_engine_is_found_though_it_gets_less_traffic(change, slower, other):
    model, parts = compared(replace(change(USUAL), rate=3))

    assert (model.result, model.phase) == ("worse", slower)
    assert parts[slower].change.low < 0.25 < parts[slower].change.high
    assert parts[other].change.low < 0 < parts[other].change.high


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (simulated.more_traffic, "more requests"),
        (simulated.longer_prompts, "prompts are"),
        (simulated.colder_caches, "cache hits went from 50% to 25%"),
    ],
)
def test_heavier_traffic_is_named_and_the_engine_is_not_blamed(change, words):
    model, parts = compared(change(USUAL), tolerance=0.2)

    assert model.after.whole.ttft > 1.05 * model.before.whole.ttft
    assert model.result == "same"
    assert words in model.headline
    assert abs(parts["prefill"].change.estimate) < 0.1


def test_bursts_between_scrapes_do_not_pass_for_a_slower_prefill():
    service = simulated.draw(522)
    calm = windows_of(polled(service, 52200, every=15)[0])
    wild = windows_of(polled(simulated.burstier(service), 52201, every=15)[0])

    (model,) = compare_windows(calm, wild, 0.1).models

    assert model.after.whole.mean("prefill") > 1.5 * model.before.whole.mean("prefill")
    assert model.result == "undecided"


def test_a_faster_engine_is_better():
    model, _ = compared(simulated.slower_prefill(USUAL, 0.7))

    assert (model.result, model.phase) == ("better", "prefill")


@pytest.mark.parametrize("change", [simulated.too_few_slots, simulated.too_little_kv])
def test_a_lower_limit_is_blamed_on_the_queue(change):
    model, _ = compared(change(USUAL))

    assert (model.result, model.phase) == ("worse", "queue")


def test_a_slower_api_server_is_blamed_on_overhead():
    model, _ = compared(USUAL.tuned(api_seconds=15))

    assert (model.result, model.phase) == ("worse", "overhead")


def test_an_overload_that_the_other_side_never_had_is_undecided():
    model, _ = compared(replace(USUAL, rate=12))

    assert model.result == "undecided"
    assert "overloaded after" in model.headline


def test_a_cache_that_is_switched_off_is_the_engines_doing():
    info = 'vllm:cache_config_info{enable_prefix_caching="False",engine="0"} 1.0\n'
    polls = polled(replace(USUAL, hits=0), 2, every=SCRAPE_SECONDS)[0]
    model, parts = compared([replace(poll, body=poll.body + info) for poll in polls])

    assert (model.result, model.phase) == ("worse", "prefill")
    assert parts["prefill"].change.low < 1 < parts["prefill"].change.high


def test_an_engine_that_is_as_fast_but_fails_requests_is_worse():
    errors = 'vllm:request_success_total{engine="0",model_name="llama",finished_reason="error"}'
    model, parts = compared(edited(lambda body, number: f"{body}{errors} {2 * number}\n"))

    assert (model.result, model.phase, parts["prefill"].result) == ("worse", None, "same")
    assert "of requests failed" in model.headline


def test_an_engine_that_hangs_is_worse_however_fast_it_was_until_then():
    polls = usual(2)
    model, _ = compared([*polls[:20], *(replace(p, body=polls[20].body) for p in polls[20:])])

    assert model.result == "worse"
    assert "stalled" in model.headline


def test_an_engine_that_is_down_for_long_is_not_vouched_for():
    down = [replace(p, status=None, body="", refused=True, error="refused") for p in usual(2)]
    model, _ = compared([*usual(2)[:28], *down[28:]])

    assert model.result == "undecided"
    assert "down or unreadable" in model.headline


def test_a_few_scrapes_give_no_interval():
    model, parts = compared(usual(2)[:4])

    assert (model.result, parts["prefill"].change) == ("undecided", None)


def test_a_renamed_model_is_still_compared():
    model, _ = compared(edited(lambda body, _: body.replace('"llama"', '"llama-2"')))

    assert (model.result, list(model.settings)) == ("same", [("model", "llama", "llama-2")])


@pytest.mark.parametrize(
    ("effect", "result"),
    [
        ((0.12, 0.06, 0.18), "worse"),
        ((0.3, 0.02, 0.6), "undecided"),
        ((0.08, 0.07, 0.09), "same"),
        ((0.0, -0.2, 0.2), "undecided"),
        ((-0.2, -0.4, 0.0), "same"),
        ((-0.2, -0.3, -0.1), "better"),
    ],
)
def test_a_result_takes_both_size_and_certainty(effect, result):
    assert judge(Effect(*effect), 0.1) == result


def test_an_interval_holds_the_truth_95_times_in_100():
    chance = random.Random(1)

    def side(spread):
        blocks = [chance.gauss(0, spread) for _ in range(5)]
        return [fmean(blocks), *(fmean(blocks[:i] + blocks[i + 1 :]) for i in range(5))]

    effects = [measured(lambda old, new: new - old, side(1), side(3)) for _ in range(2000)]

    assert fmean(e.low < 0 < e.high for e in effects) == pytest.approx(0.95, abs=0.015)


def test_measurements_that_agree_narrow_the_interval_and_others_widen_it():
    assert pooled([Effect(0, -1, 1), Effect(0, -1, 1)]).high == pytest.approx(0.5**0.5)
    assert pooled([Effect(0, -1, 1), Effect(4, 3, 5)]) == pytest.approx((2, -1, 5))
