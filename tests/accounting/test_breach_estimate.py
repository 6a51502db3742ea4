"""The estimate of requests over a budget that lies inside one of the engine's buckets."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.simulators.vllm_metrics import T0, Request, polls_of, record_of
from harness.ttft_shapes import (
    BOUNDS,
    arrivals,
    drawn_case,
    estimated_share,
    histogram_of,
    peaks,
    polled,
)
from ttft_exporter.accounting.estimates.breaches import BreachEstimator, Rounding
from ttft_exporter.accounting.estimates.placement import count_over, likely_over
from ttft_exporter.accounting.estimates.shapes import share_over
from ttft_exporter.config import Config
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.readings import Histogram


def shares(polls, budget, estimator=None):
    """The true one and the estimated one."""
    times = [time for poll in polls for time in poll]
    true = sum(time > budget for time in times) / len(times)
    return true, estimated_share(list(map(histogram_of, polls)), budget, estimator)


@pytest.mark.parametrize(("rate", "interval"), [(1, 1), (10, 1), (50, 1), (50, 5), (200, 1)])
@pytest.mark.parametrize(
    ("budget", "shape"),
    [
        pytest.param(0.3, (0.12, 0.22), id="0.5% over, just below the budget's bucket"),
        pytest.param(0.3, (0.1, 0.15, 0.4, 0.15), id="15% queue for 0.25 s"),
        pytest.param(2.0, (0.12, 0.3, 2.2, 0.32), id="32% miss the cache"),
        pytest.param(2.0, (0.05, 1.8), id="narrow, and all in the budget's bucket"),
    ],
)
def test_steady_traffic_is_within_3_points(budget, shape, rate, interval):
    chance = random.Random(rate)
    polls = polled(chance, peaks(chance, *shape), rate, 200, interval)

    true, estimated = shares(polls, budget)

    assert estimated == pytest.approx(true, abs=0.03)


@pytest.mark.parametrize("budget", [0.3, 1.5, 2.0])
def test_requests_that_delay_each_other_are_not_taken_for_a_wide_spread(budget):
    case = drawn_case(7, "Batching engine", 50, budget, seconds=120)

    estimated = estimated_share(case.histograms, budget)

    alone = sum(likely_over(histogram, budget) for histogram in case.histograms)
    error = abs(estimated - case.breaches / case.requests)
    assert error < abs(alone - case.breaches) / case.requests + 0.015


@pytest.mark.parametrize(
    ("budget", "calm", "slow"),
    [
        pytest.param(2.0, (0.05, 1.5), (0.05, 2.03), id="within one bucket"),
        pytest.param(2.0, (0.05, 0.3, 1.4, 0.6), (0.05, 0.3, 2.2, 0.6), id="one of two peaks"),
        pytest.param(0.3, (0.1, 0.2), (0.1, 0.308), id="into the bucket"),
    ],
)
def test_a_jump_to_60_percent_shows_in_10_seconds_and_so_does_its_end(budget, calm, slow):
    chance, estimator = random.Random(1), BreachEstimator()

    def share(shape, seconds):
        return shares(polled(chance, peaks(chance, *shape), 50, seconds), budget, estimator)[1]

    share(calm, 200)
    assert 0.45 < share(slow, 10) < 0.75
    share(slow, 60)
    assert share(calm, 10) < 0.05


def test_a_bound_at_the_budget_gives_the_exact_count():
    estimator = BreachEstimator()
    estimator.expected_over(histogram_of([1.2, 1.9, 2.1]), 2)

    assert estimator.expected_over(histogram_of([1.9, 2.1, 2.2], (1, 2, 2.5, math.inf)), 2) == 2


def test_a_torn_sum_is_not_learned_from():
    chance = random.Random(2)
    before, after = (polled(chance, peaks(chance, 0.05, 1.8), 50, 40) for _ in range(2))
    torn, whole = BreachEstimator(), BreachEstimator()
    for estimator in (torn, whole):
        shares(before, 2, estimator)
    torn.expected_over(Histogram(BOUNDS, histogram_of(before[0]).counts, 1e4), 2)

    assert shares(after[:3], 2, torn) == pytest.approx(shares(after[:3], 2, whole), abs=0.001)


seconds = st.floats(0, 3) | st.floats(0, 4000) | st.sampled_from([0.25, 1.0, 1.0000001, 2.5])
ladders = st.sampled_from([BOUNDS, (math.inf,), (0.0, 1.0, 1.001, 3.0, math.inf)])


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.lists(seconds, max_size=6), st.sampled_from([1, 500])), max_size=12),
    st.sampled_from([0.0005, 0.3, 1.0005, 2, 2.5, 3000]),
    ladders,
)
def test_it_stays_between_the_certain_and_the_possible_count(polls, budget, bounds):
    estimator = BreachEstimator()
    for times, copies in polls:
        histogram = histogram_of(times * copies, bounds)
        certain, possible = count_over(histogram, budget)

        assert certain <= estimator.expected_over(histogram, budget) <= possible


def test_the_share_of_a_bucket_matches_known_distributions():
    assert share_over(1.3, 1, 2, mean=1.5, variance=1 / 12) == pytest.approx(0.7, abs=1e-4)
    assert share_over(1.5, 1, 2, mean=4 / 3, variance=1 / 18) == pytest.approx(0.25, abs=1e-4)
    assert share_over(1.52, 1, 2, mean=1.5, variance=0.02**2) == pytest.approx(0.159, abs=0.002)


def test_parts_of_a_request_add_up_to_whole_ones():
    rounding = Rounding()

    assert [rounding.whole(n) for n in (0.25, 0.25, 3, 0.25, 0.25, 1.75)] == [0, 1, 3, 0, 0, 2]


@pytest.mark.parametrize(("recorded", "allowed"), [(0, 0.03), (0.3, 0.03), (1, 0)])
def test_records_replace_their_own_part_of_the_estimate(recorded, allowed):
    chance = random.Random(3)
    draw = peaks(chance, 0.04, 1.8)
    requests = [Request(T0 + at, prefill=draw(at)) for at in arrivals(chance, 20, 40)]
    records = [record_of(r, n) for n, r in enumerate(requests) if chance.random() < recorded]
    replay = Replay(Config().engines[0], Config(), expects_records=True)

    for poll in polls_of(requests, linger=6):
        replay.take(poll, [r for r in records if poll.at - 3 < r.finished_at <= poll.at - 2])

    (model,) = replay.finish().models
    true = sum(request.ttft > 2 for request in requests)
    assert model.judged.breaches == pytest.approx(true, abs=allowed * len(requests))
