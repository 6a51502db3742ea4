"""The text of a scrape, read back."""

import itertools
import math
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import (
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
    parser,
)
from prometheus_client.openmetrics import parser as openmetrics_parser

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.tally import Exemplar, Ladder
from ttft_exporter.series.families import Families

BOUNDS = (0.0005, 1, 2.5, math.inf)


def samples(out, openmetrics):
    read = (openmetrics_parser if openmetrics else parser).text_string_to_metric_families
    return [s for f in read(out.text(openmetrics).decode()) for s in f.samples]


@given(st.text(st.sampled_from('a"\\\n{},=# é模'), max_size=8), st.floats(), st.booleans())
def test_any_label_and_value_are_read_back(label, value, openmetrics):
    out = Families()
    out.add(c.POLL_DURATION, [label], value)
    out.add(c.LAST_READ, [label], None)

    (sample,) = samples(out, openmetrics)

    assert (sample.labels, repr(float(sample.value))) == ({"target": label}, repr(value))


def test_a_histogram_is_written_as_prometheus_client_writes_it():
    metric, registry, labels, out = c.FIRST_TOKEN, CollectorRegistry(), ["a", "b", "c"], Families()
    theirs = Histogram(metric.name, metric.help, metric.labels, registry=registry, buckets=BOUNDS)
    for seconds in (0.5, 0.75, 9):
        theirs.labels(*labels).observe(seconds)
    ladder = Ladder({1: 2, 3: 1}, 10.25, {3: Exemplar(1798180000.5, 9, "ab" * 16)})
    out.add_histogram(metric, labels, BOUNDS, ladder)
    ladder.counts[0] = 99  # a later poll

    expected = next(parser.text_string_to_metric_families(generate_latest(registry).decode()))

    assert samples(out, openmetrics=False) == expected.samples
    assert [s.exemplar.labels for s in samples(out, True) if s.exemplar] == [
        {"trace_id": "ab" * 16}
    ]


def test_labels_that_are_no_longer_used_are_forgotten():
    for target in "abc":
        out = Families()
        out.add(c.LAST_READ, [target], 1)
        seen = samples(out, openmetrics=False)

    assert [sample.labels for sample in seen] == [{"target": "c"}]


@pytest.mark.parametrize("openmetrics", [False, True])
def test_a_lone_surrogate_does_not_cost_the_scrape(openmetrics):
    out, labels = Families(), ["a", "model\ud800", "both"]
    out.add(c.WAITING, labels, 1)
    out.add_histogram(c.FIRST_TOKEN, labels, BOUNDS, Ladder())

    assert {sample.labels["model_name"] for sample in samples(out, openmetrics)} == {"model?"}


@pytest.mark.parametrize("openmetrics", [False, True])
def test_every_metric_is_written_under_its_name_in_the_catalogue(openmetrics):
    out, expected = Families(), set()
    for metric in itertools.chain(*c.SECTIONS.values()):
        if metric.kind == "histogram":
            out.add_histogram(metric, metric.labels, BOUNDS, Ladder())
            expected |= {f"{metric}_{suffix}" for suffix in ("bucket", "count", "sum")}
        else:
            out.add(metric, metric.labels, 1)
            expected.add(metric.name)

    lines = [line for line in out.text(openmetrics).decode().splitlines() if line[0] != "#"]
    bounds = {sample.labels.get("le") for sample in samples(out, openmetrics)}

    assert {line.split()[0].partition("{")[0] for line in lines} == expected
    assert bounds == {None, "0.0005", "1.0", "2.5", "+Inf"}


def test_the_process_metrics_are_prometheus_clients():
    out = Families()
    out.add_process()
    ours = {s.name: s.value for family in out for s in family.samples}
    theirs = {s.name: s.value for f in ProcessCollector(registry=None).collect() for s in f.samples}

    assert ours.keys() == theirs.keys()
    assert ours.pop("process_start_time_seconds") < time.time()
    assert abs(ours.pop("process_open_fds") - len(os.listdir("/proc/self/fd"))) < 9  # noqa: PTH208
    for name, value in ours.items():
        assert math.isclose(value, theirs[name], rel_tol=0.2)
