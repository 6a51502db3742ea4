"""The real sidecar's code in simulated time."""

from dataclasses import replace

from ttft_exporter.sidecar.capacities import Capacities
from ttft_exporter.sidecar.collector import MetricsCollector
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.verdicts import Verdicts
from ttft_exporter.sidecar.watcher import Watcher


class OfflineSidecar:
    """It is handed its polls, and has no thread and no socket."""

    def __init__(self, config, started_at, **engine):
        self.gives_verdicts = True  # they word an alert and do not decide it, so can be skipped
        engines = (replace(config.engines[0], **engine),)
        self.monitor = SidecarMonitor(replace(config, engines=engines), started_at)
        watcher = Watcher(engines[0], self.monitor)
        self.take, self.offer = watcher.take, watcher.offer
        self._collector, self._verdicts = MetricsCollector(self.monitor), Verdicts(self.monitor)
        self._capacities = Capacities(self.monitor)
        self.monitor.collectors += [self._verdicts.collect, self._capacities.collect]

    def estimate_capacity(self):
        """As its own thread does every few seconds. It is slow, so it is done only when asked."""
        self._capacities.refresh(max(each.polled_at for each in self.monitor.engines.values()))

    def families(self, now=None):
        """`now` is the last poll's time, unless it is given."""
        polled = [account.polled_at for account in self.monitor.engines.values()]
        if self.gives_verdicts and (now or polled):
            self._verdicts.refresh(now or max(polled))
        return self._collector.collect()

    def scrape_text(self, now=None):
        return self.families(now).text().decode()

    def watch_too(self, **engine):
        """Another engine. Returns the function that takes its polls."""
        another = replace(self.monitor.config.engines[0], **engine)
        return Watcher(another, self.monitor).take
