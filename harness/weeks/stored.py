"""Gives a real Prometheus a simulated week as its past."""

import contextlib
import itertools

from harness.real import remote_write
from harness.real.stores import writable_prometheus
from harness.simulators.vllm_metrics import T0
from ttft_exporter.sources import exposition

_RISING = ("_total", "_sum", "_count", "_bucket")


@contextlib.contextmanager
def prometheus_with(folder, week):
    """Yields its URL."""
    with writable_prometheus(folder) as store:
        for replica in range(len(week.rounds[0])):
            target = {"job": "llama", "instance": f"llama-{replica}", "pod": f"llama-{replica}"}
            scrapes = [{"up": 1.0, **scrapes[replica]} for scrapes in week.rounds]
            encoded = {}  # many series, such as a histogram's last buckets, are alike
            for series in dict.fromkeys(itertools.chain(*scrapes)):
                name = series.partition("{")[0]
                (labels,) = exposition.parse(f"{series} 0\n", {name})[name]
                course = name.endswith(_RISING), tuple(scrape.get(series) for scrape in scrapes)
                if course not in encoded:
                    encoded[course] = remote_write.encode_samples(_points(week, *course))
                labelled = {"__name__": name, **dict(labels), **target}
                remote_write.write(store, [remote_write.encode_series(labelled, encoded[course])])
        yield store.url


def _points(week, is_rising, values):
    played = [values[index] for index in week.played]
    if is_rising:
        rises = ((values[index] or 0) - (values[index - 1] or 0) for index in week.played)
        played = itertools.accumulate(rises)
    times = itertools.count(T0 + week.interval, week.interval)
    points = [(at, value) for at, value in zip(times, played, strict=False) if value is not None]
    return remote_write.with_ends(points, week.interval, week.end) if points else ()
