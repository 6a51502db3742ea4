"""Real Prometheus and VictoriaMetrics on loopback, and the API that both answer."""

import contextlib
import json
from dataclasses import dataclass
from urllib.parse import urlencode

import yaml

from harness.real import promtool
from harness.real.processes import get, listening, post, wait_for
from harness.real.programs import debian_program, prometheus_program


@dataclass
class PrometheusApi:
    url: str
    pid: int | None = None

    def query(self, expression, **parameters):
        return self.api("query", query=expression, **parameters)["result"]

    def api(self, path, **parameters):
        return json.loads(self.reply(path, **parameters))["data"]

    def reply(self, path, **parameters):
        """A query may be too long for a URL, and the other paths take no POST."""
        url, form = f"{self.url}/api/v1/{path}", urlencode(parameters, doseq=True)
        return post(url, form.encode()) if path.startswith("query") else get(f"{url}?{form}")


class VictoriaMetrics(PrometheusApi):
    def import_lines(self, lines):
        """Each ends with its time in Unix milliseconds."""
        post(f"{self.url}/api/v1/import/prometheus", "".join(lines).encode())

    def flush(self):
        """It answers a write before it has stored it."""
        get(f"{self.url}/internal/force_flush")


@contextlib.contextmanager
def prometheus(folder, config=None, *flags, program=None):
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config or {}))
    command = [
        program or prometheus_program("prometheus"),
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        "--storage.tsdb.retention.time=100y",
        "--enable-feature=exemplar-storage",
        *flags,
    ]
    with listening(command, "--web.listen-address", "/-/ready", folder / "prometheus.log") as up:
        yield PrometheusApi(*up)


def writable_prometheus(folder):
    # A sample is refused if it is over half of a block older than the newest.
    flags = ("--web.enable-remote-write-receiver", "--storage.tsdb.min-block-duration=64d")
    return prometheus(folder, None, *flags)


@contextlib.contextmanager
def prometheus_scraping(folder, sidecar, rule_files=(), alertmanager=None, other_jobs=()):
    target = {"targets": [sidecar.url.removeprefix("http://")]}
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(path) for path in rule_files],
        "scrape_configs": [{"job_name": "ttft", "static_configs": [target]}, *other_jobs],
    }
    if alertmanager:
        listeners = [{"targets": [alertmanager.removeprefix("http://")]}]
        config["alerting"] = {"alertmanagers": [{"static_configs": listeners}]}
    with prometheus(folder, config) as store:
        wait_for(lambda: store.query('up{job="ttft"} == 1'), 60, "Prometheus to scrape the sidecar")
        yield store


@contextlib.contextmanager
def prometheus_holding(folder, scrapes):
    """Yields its URL."""
    promtool.create_blocks(folder, scrapes.lines())
    with prometheus(folder) as store:
        yield store.url


@contextlib.contextmanager
def victoria_metrics(folder, *flags):
    command = [
        debian_program("victoria-metrics", "victoria-metrics"),
        f"-storageDataPath={folder / 'victoria'}",
        "-retentionPeriod=100y",
        "-search.disableCache",
        "-search.latencyOffset=0",
        *flags,
    ]
    with listening(command, "-httpListenAddr", "/health", folder / "victoria.log") as up:
        yield VictoriaMetrics(*up)


@contextlib.contextmanager
def victoria_metrics_holding(folder, scrapes):
    """Yields its URL."""
    lines = list(scrapes.lines(unit=1000))
    times = [int(line.rpartition(" ")[2]) // 1000 for line in lines]
    stored = f'sum(count_over_time({{__name__!=""}}[{max(times) - min(times) + 1}s]))'

    def has_all():
        store.flush()
        found = store.query(stored, time=max(times))
        return found and float(found[0]["value"][1]) == len(lines)

    with victoria_metrics(folder) as store:
        store.import_lines(lines)
        wait_for(has_all, 60, "VictoriaMetrics to store the samples")
        yield store.url
