"""A simulated week through the real sidecar: a restart and a new model's name every hour.

Polls and scrapes cross real sockets, as fast as they can. The sidecar's clock moves a
minute at each poll.
"""

import os
import threading
import time
from pathlib import Path
from unittest.mock import patch

from benchmarks.tables import head, row
from benchmarks.usage import resident_mib
from harness.real.processes import get, wait_for
from harness.real.servers import Scrape, Scripted
from harness.simulators.metrics_endpoint import metrics_endpoint
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.config import Config
from ttft_exporter.sidecar.app import sidecar

DAYS, POLL_SECONDS = 7, 60


class Week:
    def __init__(self):
        self.start = self.now = time.time()
        self.last_hour, self._hour, self._rank = 0, None, Rank()

    def scrape(self):
        if self.now - self.start < self.last_hour * 3600:
            self.now += POLL_SECONDS
        hour = int(self.now - self.start) // 3600
        if hour != self._hour:
            self._hour, self._rank = hour, Rank(f"model-{hour}")
            return None  # it went away
        self._rank.serve(3, queue=int(self.now) % 7)
        return scrape_text(self._rank, started_at=self.start + hour * 3600)


def main():
    week = Week()
    head("Day", "MiB resident", "Threads", "Descriptors", "Series", "Models")
    with (
        Scripted(metrics_endpoint(week.scrape, keeps_alive=False)) as engine,
        patch("time.time", lambda: week.now),
        sidecar(Config().with_engines([engine.url]), ("127.0.0.1", 0), 0.001) as running,
    ):
        url = f"http://127.0.0.1:{running.port}"
        for hour in range(1, DAYS * 24 + 1):
            week.last_hour = hour
            wait_for(lambda hour=hour: week.now - week.start >= hour * 3600, 120)
            engine.seen.clear()
            get(url)
            seen = Scrape(get(f"{url}/metrics"))
            if hour % 24 == 0:
                models = len(seen.by("ttft_attributed_requests_total", "model_name"))
                threads, descriptors = (
                    threading.active_count(),
                    len(list(Path("/proc/self/fd").iterdir())),
                )
                memory = resident_mib(os.getpid())
                row(hour // 24, f"{memory:.1f}", threads, descriptors, len(seen.samples), models)


if __name__ == "__main__":
    main()
