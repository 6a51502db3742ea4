"""The real sidecar's code in simulated time."""

from dataclasses import replace

from ttft_exporter.sidecar.collector import MetricsCollector
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.watcher import Watcher


class OfflineSidecar:
    """It is handed its polls, and has no thread and no socket."""

    def __init__(self, config, started_at, **engine):
        engines = (replace(config.engines[0], **engine),)
        self.monitor = SidecarMonitor(replace(config, engines=engines), started_at)
        watcher = Watcher(engines[0], self.monitor)
        self.take, self.offer = watcher.take, watcher.offer
        self._collector = MetricsCollector(self.monitor)

    def families(self):
        return self._collector.collect()

    def scrape_text(self):
        return self._collector.collect().text().decode()

    def watch_too(self, **engine):
        """Another engine. Returns the function that takes its polls."""
        another = replace(self.monitor.config.engines[0], **engine)
        return Watcher(another, self.monitor).take
