import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.exposition import generate_latest
from prometheus_client.openmetrics.exposition import generate_latest as generate_openmetrics

from tests.support.pages import Rank, page
from ttft_exporter.errors import UnreadableError
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines import read_page

texts = st.text(st.characters(codec="utf-8"), max_size=12) | st.text('\\"n\n{}, =#', max_size=8)


@pytest.mark.parametrize("write", [generate_latest, generate_openmetrics])
@given(st.dictionaries(st.tuples(texts, texts), st.floats(allow_nan=False), min_size=1, max_size=4))
def test_it_reads_what_prometheus_client_writes(write, series):
    registry = CollectorRegistry()
    gauge = Gauge("wanted", "help", ["a", "b"], registry=registry)
    for labels, value in series.items():
        gauge.labels(*labels).set(value)

    parsed = exposition.parse(write(registry).decode(), {"wanted"})

    assert parsed == {"wanted": {(("a", a), ("b", b)): v for (a, b), v in series.items()}}


@pytest.mark.parametrize(
    "line",
    [
        'x{a="1"} 2 1700000000000',
        'x{a="1",} 2',
        '  x { a = "1" }\t2e0\r',
        'x{a="1"} 2 # {trace_id="abc"} 0.5 1700000000.1',
    ],
)
def test_spacing_timestamps_and_exemplars_change_nothing(line):
    assert exposition.parse(line, {"x"}) == {"x": {(("a", "1"),): 2}}


@pytest.mark.parametrize("line", ['x{a="1"', 'x{a="1"}', "x{a=1} 2", 'x{a="1"} two', "x"])
def test_a_malformed_line_is_named(line):
    with pytest.raises(UnreadableError, match="line 2: a line of x is cut off or malformed"):
        exposition.parse(f"other 1\n{line}\n", {"x"})


def test_two_pages_in_one_file_are_refused():
    with pytest.raises(UnreadableError, match="two pages were joined"):
        read_page(page(Rank()) * 2)


@pytest.mark.parametrize("decode", [0.1234, 12345.678], ids=["small sum", "sum with an exponent"])
def test_no_cut_through_a_page_gives_a_wrong_number(decode):
    def ranks(text):
        return [series for series in read_page(text).series.values() if series.timers]

    text = page(Rank().serve(123, queue=1.234, decode=decode)).replace("1518518.", "1.518518")
    text = text.rstrip() + ("e+06\n" if decode > 1 else "\n")
    (whole,), readable = ranks(text), 0
    for length in (*range(0, len(text), 11), *range(len(text) - 40, len(text))):
        with contextlib.suppress(UnreadableError):
            for series in ranks(text[:length]):
                readable += 1
                for timer, histogram in series.timers.items():
                    assert histogram.counts == whole.timers[timer].counts
                    # Only lost decimals can go unnoticed.
                    assert histogram.total == pytest.approx(whole.timers[timer].total, abs=0.1)
    assert readable > 0


def test_limits_are_named():
    with pytest.raises(UnreadableError, match="over 100 models"):
        read_page(page(*(Rank(f"m{number}") for number in range(101))))
    with pytest.raises(UnreadableError, match="over 1024 characters"):
        read_page(page(Rank("m" * 1025)))
