"""The sidecar's probes: their schedules and their series."""

import logging
import threading
import time
from bisect import bisect_left
from dataclasses import dataclass, field

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.history import Subject
from ttft_exporter.accounting.tally import LADDERS, Judged, Ladder, Tally, Total
from ttft_exporter.config.probes import Probe
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import UNKNOWN_MODEL, Pool, Role, Timer
from ttft_exporter.model.status import ProbeStatus
from ttft_exporter.model.text import printable
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.plumbing.notices import log
from ttft_exporter.probe.account import budget_of, status_after, tally_of
from ttft_exporter.probe.attempt import Attempt, ProbeOutcome
from ttft_exporter.probe.prober import Prober, Result
from ttft_exporter.series.export import add_judged
from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.monitor import SidecarMonitor

MAX_MODELS = 10
RELOAD_NOTICED_WITHIN_SECONDS = 4.0
_ALWAYS = {Phase.NETWORK, Phase.UNATTRIBUTED}
_WITH_DIRECT = set(Phase) - {Phase.KV_TRANSFER}


@dataclass(slots=True)
class _Account:
    tally: Tally = field(default_factory=Tally)
    reasoning: Ladder = field(default_factory=Ladder)
    answer: Ladder = field(default_factory=Ladder)


class PeriodicProbe(threading.Thread):
    """One probe at a time, never sooner than its interval, and no catching up after a slow one."""

    def __init__(self, probe: Probe, monitor: Monitor) -> None:
        super().__init__(name=f"probe {probe.name}", daemon=True)
        self.probe, self._monitor = probe, monitor
        self.stop = threading.Event()
        self._lock = threading.Lock()
        self._accounts = {probe.model: _Account()} if probe.model else {}
        self._status = ProbeStatus(probe.location)
        self._last_outcome = ProbeOutcome.OK

    def run(self) -> None:
        prober = Prober(self.probe)
        while True:
            began = time.monotonic()
            result = self._send(prober)
            self.take(result)
            self._log(result.attempt)
            rest = max(began + self.probe.interval - time.monotonic(), result.attempt.retry_after)
            if self.stop.wait(rest):
                return self._monitor.forget_probe(self.probe.name)

    def collect(self, out: Families) -> None:
        probe, config, ladder = self.probe, self._monitor.config, LADDERS[Timer.FIRST_TOKEN]
        with self._lock:
            for model, account in self._accounts.items():
                labels, tally = (probe.name, model, probe.location, probe.location), account.tally
                budget = budget_of(config, model)
                judged = tally.budgets.get(budget.name, Judged())
                seen = {*tally.split.phases, *judged.slow.phases}
                expected = seen | (_WITH_DIRECT if probe.direct else _ALWAYS)
                phases = [phase for phase in Phase if phase in expected]
                first_tokens = tally.timers.get(Timer.FIRST_TOKEN, Ladder())
                out.add_histogram(c.PROBE_FIRST_TOKEN, labels, ladder, first_tokens)
                if account.reasoning.count:
                    out.add_histogram(c.PROBE_FIRST_REASONING, labels, ladder, account.reasoning)
                    out.add_histogram(c.PROBE_FIRST_ANSWER, labels, ladder, account.answer)
                for phase in phases:
                    out.add(
                        c.PROBE_PHASE_SECONDS, [*labels, phase], tally.split.phases.get(phase, 0)
                    )
                for outcome in ProbeOutcome:
                    out.add(c.PROBE_REQUESTS, [*labels, outcome], tally.probes.get(outcome, 0))
                out.add(c.PROBE_BUFFERED, labels, tally.totals.get(Total.BUFFERED_PROBES, 0))
                add_judged(out, (probe.name, model, Role.BOTH), budget, judged, phases, "client")

    def _send(self, prober: Prober) -> Result:
        try:
            return prober.run()
        except ConfigError as error:
            problem = str(error)
        except Exception:  # noqa: BLE001 - one odd answer must not end the probing for good
            log.exception("probe %s failed", printable(self.probe.name))
            problem = "an internal error"
        attempt = Attempt(time.monotonic(), outcome=ProbeOutcome.ERROR, problem=problem)
        return Result(time.time(), self.probe.model or UNKNOWN_MODEL, attempt, {})

    def take(self, result: Result) -> None:
        attempt = result.attempt
        with self._lock:
            # A failure to list the models belongs to the one that was last served.
            is_unknown = result.model == UNKNOWN_MODEL
            model = next(reversed(self._accounts), result.model) if is_unknown else result.model
            account = self._accounts[model] = self._accounts.pop(model, _Account())
            if len(self._accounts) > MAX_MODELS:
                del self._accounts[next(iter(self._accounts))]
            account.tally.merge(tally := tally_of(result, budget_of(self._monitor.config, model)))
            if attempt.reasoning_at:
                _observe(account.reasoning, result.until(attempt.reasoning_at))
                _observe(account.answer, result.until(attempt.answer_at))
        self._status = status_after(result, self._status)
        subject, ended_at = Subject(Pool(model), self.probe.name), result.at + result.waited
        self._monitor.post_probe(subject, ended_at, tally, self._status)

    def _log(self, attempt: Attempt) -> None:
        """When the outcome changes: a server's words can differ with every request."""
        if attempt.outcome is not self._last_outcome:
            level = logging.INFO if attempt.outcome is ProbeOutcome.OK else logging.WARNING
            said = f"probe {self.probe.name}: {attempt.outcome}: {attempt.problem or 'recovered'}"
            log.log(level, "%s", printable(said))
        self._last_outcome = attempt.outcome


def _observe(ladder: Ladder, seconds: float | None) -> None:
    if seconds is not None:
        ladder.counts.add(bisect_left(LADDERS[Timer.FIRST_TOKEN], seconds), 1)
        ladder.total += seconds


class Probes:
    """Runs those that the config names, also after a reload."""

    def __init__(self, monitor: SidecarMonitor) -> None:
        self._monitor = monitor
        self._running: dict[Probe, PeriodicProbe] = {}  # replaced whole, so it needs no lock

    def follow(self, stop: threading.Event) -> None:
        while True:
            self._run_only(self._monitor.config.probes)
            if stop.wait(RELOAD_NOTICED_WITHIN_SECONDS):
                return self._run_only(())

    def collect(self, out: Families) -> None:
        for probe in self._running.values():
            probe.collect(out)

    def _run_only(self, wanted: tuple[Probe, ...]) -> None:
        """One that a reload left as it was keeps its counters and its schedule."""
        if wanted == tuple(self._running):
            return
        earlier = self._running
        self._running = {
            probe: earlier.get(probe) or PeriodicProbe(probe, self._monitor) for probe in wanted
        }
        for probe in earlier.keys() - self._running.keys():
            earlier[probe].stop.set()
        for probe in self._running.keys() - earlier.keys():
            self._running[probe].start()
