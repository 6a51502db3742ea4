"""What every HTML page shares."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttft_exporter.outputs.html.axes import Axis
from ttft_exporter.outputs.html.templating import prose


@given(st.floats(1e-6, 1e9), st.integers(1, 6))
def test_an_axis_holds_its_largest_value_and_wastes_little(largest, steps):
    axis = Axis.up_to(largest, steps=steps)

    assert largest * (1 - 1e-6) <= axis.high <= 2.5 * largest
    assert 2 <= len(axis.ticks) <= steps + 1
    assert [axis.at(axis.ticks[end][0]) for end in (0, -1)] == [0, 100]


@given(st.floats(0, 2e9), st.floats(2, 4e7))
def test_a_time_axis_has_a_few_ticks_and_all_lie_within_it(start, seconds):
    ticks = Axis.of_time(start, start + seconds).ticks

    assert 2 <= len(ticks) <= 9
    assert all(start <= at <= start + seconds for at, _ in ticks)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("Raise --max-num-seqs.", "Raise <code>--max-num-seqs</code>."),
        ("Run `ttft check --all`", "Run <code>ttft check --all</code>"),
        ("`<b>` a--b\x1b", "<code>&lt;b&gt;</code> a--b\\x1b"),
    ],
)
def test_commands_and_flags_are_set_as_code_and_the_rest_stays_text(text, html):
    assert prose(text) == html
