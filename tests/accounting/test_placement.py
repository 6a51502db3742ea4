from bisect import bisect_left

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.simulators.vllm_metrics import TTFT_BOUNDS
from ttft_exporter.accounting.estimates.placement import count_over, envelope, likely_over, place
from ttft_exporter.model.readings import Histogram

seconds = st.floats(0.002, 12) | st.floats(0.002, 4000)
values = st.lists(seconds, min_size=1, max_size=40)


def histogram_of(times):
    counts = [0] * len(TTFT_BOUNDS)
    for time in times:
        counts[bisect_left(TTFT_BOUNDS, time)] += 1
    return Histogram(tuple(TTFT_BOUNDS), tuple(counts), sum(times))


def test_a_lone_request_is_placed_exactly_inside_a_coarse_bucket():
    assert place(histogram_of([2.1])) == ((2.1, 1),)
    assert count_over(histogram_of([2.1]), 2) == (1, 1)
    assert count_over(histogram_of([1.9]), 2) == (0, 0)


def test_a_sum_proves_what_buckets_cannot():
    assert count_over(histogram_of([2.4, 2.3, 2.45]), 2) == (3, 3)
    assert count_over(histogram_of([1.1, 1.2, 1.3]), 2) == (0, 0)
    assert count_over(histogram_of([1.5, 2.3]), 2) == (0, 1)


@given(values)
def test_placing_keeps_the_count_the_sum_and_the_buckets(times):
    histogram = histogram_of(times)
    points = place(histogram)

    assert sum(requests for _, requests in points) == len(times)
    assert sum(v * requests for v, requests in points) == pytest.approx(sum(times), rel=1e-4)
    placed = [value for value, requests in points for _ in range(requests)]
    for value, time in zip(placed, sorted(times), strict=True):
        low, high = histogram.edges(bisect_left(TTFT_BOUNDS, time))
        assert low <= value <= high * (1 + 1e-9)


@given(values, seconds)
def test_the_true_number_of_breaches_is_within_its_bounds(times, budget):
    histogram = histogram_of(times)
    fewest, most = count_over(histogram, budget)

    assert fewest <= sum(time > budget for time in times)
    assert most >= sum(time > budget + 1e-5 for time in times)
    assert fewest <= likely_over(histogram, budget) <= most


@given(values)
def test_every_value_is_within_its_envelope(times):
    ranges = [(low, high) for low, high, n in envelope(histogram_of(times)) for _ in range(n)]

    for time, (low, high) in zip(sorted(times), ranges, strict=True):
        assert low - 1e-6 <= time <= high + 1e-6
