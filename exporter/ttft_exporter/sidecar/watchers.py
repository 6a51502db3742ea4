"""Keeps one watcher for each engine that the config and DNS name, and no stale value standing."""

import threading
import time
from collections.abc import Callable, Sequence

from ttft_exporter import catalogue as c
from ttft_exporter.config import Config, Engine
from ttft_exporter.model.text import duration, printable
from ttft_exporter.plumbing.notices import log
from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.dns import Service
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.served_models import ServedModels
from ttft_exporter.sidecar.watcher import Watcher
from ttft_exporter.sidecar.workers import Worker
from ttft_exporter.sources.discovery import pods_of

# Beyond the poll interval. Even an engine that hangs gives a failed poll sooner.
STALE_AFTER_SECONDS = 15.0
LOOK_UP_EVERY_SECONDS = 5.0
_STAGGER_SECONDS = 0.01


class _Watched:
    def __init__(self, engine: Engine, monitor: SidecarMonitor, interval: float) -> None:
        self.engine, self._monitor, self._interval = engine, monitor, interval
        self.worker = Worker(f"the watcher of {engine.name}", self._run, self._open)
        self.watcher: Watcher | None = None
        self._polls, self.polled_at = 0, time.monotonic()

    def withdraw_if_stale(self, now: float) -> None:
        """Its counters stay. Its state and gauges are unknown until it next posts a poll."""
        if self.watcher is None:
            return
        account = self.watcher.account
        with self._monitor.lock:
            if (polls := account.good_polls + account.failed_polls) != self._polls:
                self._polls, self.polled_at = polls, now
            is_late = now - self.polled_at > self._interval + STALE_AFTER_SECONDS
            if account.status is None or (self.worker.is_alive and not is_late):
                return
            account.status, account.sources_up, account.poll_took = None, {}, None
        if is_late:
            name, silence = printable(self.engine.name), duration(now - self.polled_at)
            log.error("%s: no poll has ended for %s, so its state is withheld", name, silence)

    def close(self) -> None:
        self.worker.stop()
        if self.watcher:  # now, not when its last poll ends
            self._monitor.close_account(self.watcher.account)

    def _open(self) -> None:
        self.watcher = Watcher(self.engine, self._monitor)
        self._polls, self.polled_at = 0, time.monotonic()

    def _run(self, stop: threading.Event) -> None:
        assert self.watcher is not None
        self.watcher.run(self._interval, stop)


class Watchers:
    """One thread calls `tend`. What the others read is replaced whole, never changed."""

    def __init__(
        self, monitor: SidecarMonitor, interval: float, on_change: Callable[[], None]
    ) -> None:
        self._monitor, self._interval, self._on_change = monitor, interval, on_change
        self._watched: dict[str, _Watched] = {}
        self._services: dict[str, tuple[Service, Worker]] = {}
        self._behind: dict[str, list[str]] = {}  # the pods' names, by their `dns` entry's
        self._served: dict[str, ServedModels] = {}  # by the same
        self._followed: tuple[Sequence[Engine], list[list[str]]] | None = None

    def watchers(self) -> list[Watcher]:
        return [each.watcher for each in self._watched.values() if each.watcher]

    def workers(self) -> list[Worker]:
        look_ups = [worker for _, worker in self._services.values()]
        return look_ups + [each.worker for each in self._watched.values()]

    def longest_silence(self) -> float:
        now = time.monotonic()
        return max((now - each.polled_at for each in self._watched.values()), default=0.0)

    def collect(self, out: Families) -> None:
        for engine in self._monitor.config.engines:
            if engine.dns and (found := self._services.get(engine.address.host)):
                out.add(c.SOURCE_UP, [engine.name, "dns"], int(found[0].is_up))

    def tend(self, stop: threading.Event) -> None:
        config, now = self._monitor.config, time.monotonic()
        for each in self._watched.values():
            each.withdraw_if_stale(now)
        self._follow_services({engine.address.host for engine in config.engines if engine.dns})
        wanted = config.engines, [service.addresses for service, _ in self._services.values()]
        if wanted != self._followed:
            self._followed = wanted
            self._follow_engines(self._engines(config), stop)
        self._name_new_pods(now)

    def _name_new_pods(self, now: float) -> None:
        self._served = {entry: self._served.get(entry) or ServedModels() for entry in self._behind}
        for entry, pods in self._behind.items():
            watchers = (self._watched[pod].watcher for pod in pods)
            with self._monitor.lock:
                self._served[entry].share([each.account for each in watchers if each], now)

    def _follow_services(self, hosts: set[str]) -> None:
        services = {}
        for host, (service, worker) in self._services.items():
            if host in hosts:
                services[host] = service, worker
            else:
                worker.stop()
        period = min(LOOK_UP_EVERY_SECONDS, 5 * self._interval)
        for host in hosts - services.keys():
            service, name = Service(host, period, self._on_change), f"the look-up of {host}"
            services[host] = service, Worker(name, service.follow)
        self._services = services

    def _engines(self, config: Config) -> dict[str, Engine]:
        """Each server once, though it be listed and found, or found under two names."""
        wanted = {engine.name: engine for engine in config.engines if not engine.dns}
        servers = {engine.address.server for engine in wanted.values()}
        self._behind = {engine.name: [] for engine in config.engines if engine.dns}
        for engine in (engine for engine in config.engines if engine.dns):
            for pod in pods_of(engine, self._services[engine.address.host][0].addresses):
                if pod.address.server not in servers:
                    servers.add(pod.address.server)
                    wanted[pod.name] = pod
                    self._behind[engine.name].append(pod.name)
        return wanted

    def _follow_engines(self, wanted: dict[str, Engine], stop: threading.Event) -> None:
        kept = {n: each for n, each in self._watched.items() if each.engine == wanted.get(n)}
        for name in self._watched.keys() - kept.keys():
            self._watched[name].close()
            if name not in wanted:
                log.info("no longer watching %s", printable(name))
        new = {
            n: _Watched(e, self._monitor, self._interval)
            for n, e in wanted.items()
            if n not in kept
        }
        self._watched = kept | new
        # Started together, they would poll together for ever, and a scrape would wait for them all.
        for index, each in enumerate(new.values()):
            if index and stop.wait(min(_STAGGER_SECONDS, self._interval / len(new))):
                return
            each.worker.keep_running()
