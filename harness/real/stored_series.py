"""Scrapes, put into a real time-series server."""

import contextlib
import json
import subprocess
import urllib.request
from collections import defaultdict
from urllib.parse import urlencode

from harness.real.processes import free_port, get, running, wait_for
from harness.real.programs import debian_program, prometheus_program


class Scrapes:
    """Samples as a scraper would keep them: by series, then by whole Unix second."""

    def __init__(self):
        self._targets = defaultdict(lambda: defaultdict(dict))

    def add(self, at, page, **labels):
        target = self._targets[",".join(f"{k}={json.dumps(v)}" for k, v in labels.items())]
        for line in page.splitlines():
            if line[0] != "#":
                series, _, value = line.rpartition(" ")
                target[series][round(at)] = value

    def __iter__(self):
        for labels, target in self._targets.items():
            for series, samples in target.items():
                name, _, own = series.partition("{")
                yield name, f"{name}{{{labels}{',' if own else '}'}{own}", samples

    def lines(self, since=0, unit=1):
        for _, series, samples in self:
            yield from (f"{series} {v} {at * unit}\n" for at, v in samples.items() if at >= since)


@contextlib.contextmanager
def prometheus_holding(folder, scrapes, since=0):
    """Yields its URL."""
    with (folder / "series.om").open("w") as file:
        file.writelines([*scrapes.lines(since), "# EOF\n"])
    backfill = ("tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=240h")
    command = [prometheus_program("promtool"), *backfill, folder / "series.om", folder / "tsdb"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    (folder / "prometheus.yml").write_text("{}")
    address = f"127.0.0.1:{free_port()}"
    command = [
        prometheus_program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        "--storage.tsdb.retention.time=100y",
        f"--web.listen-address={address}",
    ]
    with running(command, folder / "prometheus.log"):
        wait_for(lambda: get(f"http://{address}/-/ready"), 60, "Prometheus")
        yield f"http://{address}"


@contextlib.contextmanager
def victoria_metrics_holding(folder, scrapes):
    address = f"127.0.0.1:{free_port()}"
    command = [
        debian_program("victoria-metrics", "victoria-metrics"),
        f"-storageDataPath={folder / 'victoria'}",
        "-retentionPeriod=100y",
        f"-httpListenAddr={address}",
    ]
    url, lines = f"http://{address}", list(scrapes.lines(unit=1000))
    times = [int(line.rpartition(" ")[2]) // 1000 for line in lines]
    stored = f'sum(count_over_time({{__name__!=""}}[{max(times) - min(times) + 1}s]))'
    query = urlencode({"query": stored, "time": max(times), "nocache": 1})

    def has_all():
        get(f"{url}/internal/force_flush")
        result = json.loads(get(f"{url}/api/v1/query?{query}"))["data"]["result"]
        return result and float(result[0]["value"][1]) == len(lines)

    with running(command, folder / "victoria.log"):
        wait_for(lambda: get(f"{url}/health"), 60, "VictoriaMetrics")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"{url}/api/v1/import/prometheus", "".join(lines).encode(), 60).close()
        wait_for(has_all, 60, "VictoriaMetrics to store the samples")
        yield url
