"""Changes of level in traffic, drawn at random."""

import math
import random

import pytest

from ttft_exporter.diagnosis.marks.shifts import Portion, find_shifts


def shifts_in(levels, seed):
    """Slices of 8 s, at 0.5 to 200 requests a second, and from steady to very bursty."""
    chance = random.Random(seed)
    usual, spread = 8 * 2 ** chance.uniform(-1, 7.6), chance.choice([0.01, 0.1, 0.3])
    portions = []
    for index, level in enumerate(levels):
        mean = usual * level * chance.lognormvariate(0, spread)
        count = max(round(chance.gauss(mean, math.sqrt(mean))), 0)
        portions.append(Portion(8 * index, 8 * index + 8, count, 8))
    return find_shifts(portions, lambda a, b: max(a, b) >= 1.5 * min(a, b), is_count=True)


@pytest.mark.parametrize(
    "levels",
    [[1] * 112, [1] * 8, [1] * 50 + [10] + [1] * 61, [1] * 56 + [1.15] * 56],
    ids=["steady", "short", "a burst", "a slight rise"],
)
def test_chance_is_not_taken_for_a_change(levels):
    assert sum(bool(shifts_in(levels, seed)) for seed in range(100)) <= 1


def test_a_surge_is_found_at_both_ends():
    found = [shifts_in([1] * 40 + [3] * 30 + [1] * 42, seed) for seed in range(100)]

    right = [s for s in found if [shift.at for shift in s] == pytest.approx([320, 560], abs=16)]
    assert len(right) >= 90
    assert all(2 < rise.after / rise.before < 4.5 for rise, _ in right)
