"""At 50 requests a second, with vLLM's default buckets and no spans, what pages and what not."""

import random

import pytest

from harness.paging import judging, traffic
from harness.paging.evaluation import firings, names_read
from harness.paging.fleet import Fleet
from harness.paging.incidents import Play
from harness.paging.pages import pages
from harness.paging.traffic import Traffic

RATE, BUDGET, LASTS = 50, 2.0, 1200


@pytest.fixture(scope="module")
def runs():
    """Each follows 20 healthy minutes."""
    chance = random.Random(0)

    def mix(*peaks):
        ttfts = [t for *shape, count in peaks for t in traffic.lognormal(*shape, chance, count)]
        return traffic.mix_of(ttfts, "prefill", chance)

    healthy = mix((0.13, 0.1, 2000))
    faults = {
        "narrow": (mix((2.2, 0.15, 2000)), 45),
        "two-peaked": (mix((2.2, 0.1, 640), (0.3, 0.1, 1360)), 45),
        "low-priority": (traffic.with_low_priority(healthy, 0.02, (120, 120), chance), 150),
    }
    found, series = {}, []
    for name, (faulty, settling) in faults.items():
        play = Play(Fleet(1, BUDGET, False, names_read(all_warnings=False), chance))
        play.steady(Traffic(RATE, healthy), 1200)
        play.fault(Traffic(RATE, healthy), Traffic(RATE, faulty), LASTS, chance, settling)
        found[name] = play.run(None, name, None)
        series += play.fleet.tape.input_series(namespace=name)
    seconds = min(run.seconds for run in found.values())
    for name, some in firings(series, seconds, all_warnings=False).items():
        found[name].firings = some
    return found


def test_three_quarters_just_over_budget_page_within_three_minutes(runs):
    assert runs["narrow"].counts.true_share == pytest.approx(0.75, abs=0.03)
    assert judging.delay(runs["narrow"]) <= 180


def test_a_slow_peak_of_a_quarter_pages(runs):
    assert runs["two-peaked"].counts.true_share == pytest.approx(0.26, abs=0.03)
    assert judging.delay(runs["two-peaked"]) <= LASTS


def test_two_percent_waiting_two_minutes_do_not_page(runs):
    assert runs["low-priority"].counts.true_share == pytest.approx(0.02, abs=0.01)
    assert not pages(runs["low-priority"].firings)
