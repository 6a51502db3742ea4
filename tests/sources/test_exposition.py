import contextlib
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.exposition import generate_latest
from prometheus_client.openmetrics.exposition import generate_latest as generate_openmetrics
from prometheus_client.parser import text_string_to_metric_families

from harness.captures import DATA
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines import read_scrape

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


def test_two_scrapes_in_one_file_are_refused():
    with pytest.raises(UnreadableError, match="two scrapes were joined"):
        read_scrape(scrape_text(Rank()) * 2)


@pytest.mark.parametrize("decode", [0.1234, 12345.678], ids=["small sum", "sum with an exponent"])
def test_no_cut_through_a_scrape_gives_a_wrong_number(decode):
    def ranks(text):
        return [series for series in read_scrape(text).series.values() if series.timers]

    text = scrape_text(Rank().serve(123, queue=1.234, decode=decode)).replace(
        "1518518.", "1.518518"
    )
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
        read_scrape(scrape_text(*(Rank(f"m{number}") for number in range(101))))
    with pytest.raises(UnreadableError, match="over 1024 characters"):
        read_scrape(scrape_text(Rank("m" * 1025)))


def as_prometheus_client_reads(text):
    samples = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            labels = tuple(sorted(sample.labels.items()))
            samples.setdefault(sample.name, {})[labels] = sample.value
    return samples


@given(
    st.lists(
        st.dictionaries(st.tuples(texts, texts), st.floats(allow_nan=False), max_size=3), max_size=4
    ),
    st.floats(allow_nan=False),
)
def test_scrape_after_scrape_it_agrees_with_prometheus_clients_parser(scrapes, other_value):
    parser = exposition.Parser({"wanted"})
    for series in scrapes:
        registry = CollectorRegistry()
        gauge = Gauge("wanted", "help", ["a", "b"], registry=registry)
        for values in (series.values(), [other_value] * len(series)):
            for labels, value in zip(series, values, strict=True):
                gauge.labels(*labels).set(value)
            text = generate_latest(registry).decode()

            assert parser.parse(text) == as_prometheus_client_reads(text)


def test_a_real_scrape_reads_as_in_prometheus_client():
    path = DATA / "engine-samples" / "vllm" / "v1-queue-heavy.prom"
    if not path.exists():
        pytest.skip("needs the real engine samples")
    text = path.read_text()
    parser = exposition.Parser(exposition.names_in(text))

    assert parser.parse(text) == parser.parse(text) == as_prometheus_client_reads(text)


SCRAPE = '# HELP x\nx{a="1"} 2\nx_y 3\n\nxx 4\nx 5\n'


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(SCRAPE)), st.integers(0, 3), st.text('x_y{}"= #1e\n\r', max_size=4)
        ),
        max_size=3,
    )
)
@settings(max_examples=500)
def test_a_remembered_scrape_never_changes_what_a_damaged_one_reads_as(edits):
    def outcome(parse, text):
        try:
            return repr(parse(text))
        except UnreadableError as error:
            return str(error)

    parser, text = exposition.Parser({"x", "xxx"}), SCRAPE
    for at, length, new in [(0, 0, ""), *edits]:
        text = text[:at] + new + text[at + length :]

        assert outcome(parser.parse, text) == outcome(
            lambda t: exposition.parse(t, {"x", "xxx"}), text
        )


def test_scrapes_that_no_longer_come_are_forgotten():
    parser, held = exposition.Parser({"a"}), []
    tracemalloc.start()
    for name in range(60):
        text = "".join(f'a{{model="{name}",le="{n}"}} 1\n' for n in range(40))
        for _ in range(exposition.FORGET_AFTER_SCRAPES // 10):
            parser.parse(text)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()

    assert held[-1] < 1.15 * held[34]
