"""Starts the sidecar's parts, keeps them running, and stops them."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from ttft_exporter import catalogue as c
from ttft_exporter.config import Config, Records
from ttft_exporter.model.errors import TtftError
from ttft_exporter.plumbing.http_server import MAX_CONNECTIONS, Server
from ttft_exporter.plumbing.notices import log
from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.access import AccessControl
from ttft_exporter.sidecar.capacities import Capacities
from ttft_exporter.sidecar.gpus.watch import GpuWatch
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.probes import Probes
from ttft_exporter.sidecar.verdicts import Verdicts
from ttft_exporter.sidecar.watchers import Watchers
from ttft_exporter.sidecar.web import Site, WebHandler
from ttft_exporter.sidecar.workers import Run, Worker, stop_all

# Long, since a restart of the container is a harsh cure.
UNHEALTHY_AFTER_SECONDS = 600.0
_TEND_EVERY_POLLS, _TEND_WITHIN_SECONDS = 4, 4.0  # merely waking costs a tenth of a poll
_BEGIN_SECONDS, _STOP_SECONDS = 0.2, 0.3


class Sidecar:
    port: int  # once it runs

    def __init__(self, interval: float) -> None:
        self.monitor, self._interval = SidecarMonitor(Config(engines=()), time.time()), interval
        self._stop, self._wake = threading.Event(), threading.Event()
        self._has_begun = threading.Event()
        self._watchers = Watchers(self.monitor, interval, self._wake.set)
        self._supervisor = threading.Thread(target=self._supervise, name="supervise", daemon=True)
        self._workers: list[Worker] = []
        self._restarts = 0
        self._receivers = contextlib.ExitStack()
        self.monitor.collectors += [self._collect, self._watchers.collect, Families.add_process]
        gpus, probes = GpuWatch(self.monitor, interval), Probes(self.monitor)
        self.keep("the GPU reader", gpus.run, gpus.collect)
        self.keep("the prober", probes.follow, probes.collect)
        verdicts = Verdicts(self.monitor)
        self.keep("the diagnosis", verdicts.run, verdicts.collect)
        capacities = Capacities(self.monitor)
        self.keep("the capacity model", capacities.run, capacities.collect)

    def keep(self, name: str, run: Run, collect: Callable[[Families], None]) -> None:
        self._workers.append(Worker(name, run))
        self.monitor.collectors.append(collect)

    def apply(self, config: Config) -> None:
        """Puts a config in force; or raises TtftError, and the old one stays."""
        old = self.monitor.config
        if config == old:
            return
        if config.records != old.records:
            try:
                self._receive(config.records)
            except TtftError:
                self._receive(old.records)
                raise
        self.monitor.config = config
        self._wake.set()
        for warning in config.warnings():
            log.warning("%s", warning)

    @contextlib.contextmanager
    def running(
        self, listen: tuple[str, int], access: AccessControl | None = None
    ) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.callback(self._receivers.close)
            site = Site(self.monitor, self._trouble)
            web = Server(listen, partial(WebHandler, site, access), MAX_CONNECTIONS)
            stack.callback(web.stop)
            self.port = web.port
            log.info("listening on %s:%d", listen[0], web.port)
            self._supervisor.start()
            stack.callback(self._stop_workers)
            self._has_begun.wait(_BEGIN_SECONDS)  # so that the first scrape has every part
            web.start()
            yield

    def _receive(self, records: Records) -> None:
        self._receivers.close()
        if records.enabled:
            from ttft_exporter.sidecar.otlp import receivers  # protobuf loads only when used

            self._receivers.enter_context(receivers(records, self.monitor, self._watchers.watchers))

    def _supervise(self) -> None:
        while not self._stop.is_set():
            self._watchers.tend(self._stop)
            for worker in (*self._watchers.workers(), *self._workers):
                if not self._stop.is_set():
                    self._restarts += worker.keep_running()
            self._has_begun.set()
            self._wake.wait(min(_TEND_EVERY_POLLS * self._interval, _TEND_WITHIN_SECONDS))
            self._wake.clear()

    def _stop_workers(self) -> None:
        self._stop.set()
        self._wake.set()
        self._supervisor.join(_STOP_SECONDS)
        stop_all([*self._watchers.workers(), *self._workers], _STOP_SECONDS)

    def _trouble(self) -> str | None:
        if not self._supervisor.is_alive():
            return "the thread that restarts the others has died"
        if self._watchers.longest_silence() > UNHEALTHY_AFTER_SECONDS:
            return "a poller is stuck"
        return None

    def _collect(self, out: Families) -> None:
        out.add(c.WORKER_RESTARTS, [], self._restarts)


@contextlib.contextmanager
def sidecar(config: Config, listen: tuple[str, int], interval: float) -> Iterator[Sidecar]:
    """One with a fixed config."""
    running = Sidecar(interval)
    running.apply(config)
    with running.running(listen):
        yield running
