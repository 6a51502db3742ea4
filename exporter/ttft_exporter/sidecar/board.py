"""What the sidecar knows. Pollers post to it, and the web server reads it, under one short lock."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from ttft_exporter.attribution.history import History
from ttft_exporter.attribution.report import Report, now_of, report_model
from ttft_exporter.attribution.starts import ColdStart
from ttft_exporter.attribution.tally import Judged, Tally
from ttft_exporter.attribution.tracker import FORGET_AFTER_SECONDS, Status
from ttft_exporter.config import Config
from ttft_exporter.readings import Poll

HISTORY_SECONDS = 900.0
SLICE_SECONDS = 10.0


@dataclass(slots=True)
class ModelAccount:
    tally: Tally = field(default_factory=Tally)
    # Records can correct an estimate downwards, but a counter must not fall: it waits instead.
    peaks: defaultdict[str, Judged] = field(default_factory=lambda: defaultdict(Judged))
    seen_at: float = 0.0

    def add(self, tally: Tally) -> None:
        self.tally.merge(tally)
        for name, judged in self.tally.budgets.items():
            peak = self.peaks[name]
            self.peaks[name] = Judged(
                max(peak.requests, judged.requests),
                max(peak.breaches, judged.breaches),
                max(peak.certain, judged.certain),
                max(peak.possible, judged.possible),
                judged.slow,
                judged.overruns,
            )


@dataclass(slots=True)
class EngineAccount:
    status: Status | None = None
    kind: str = ""
    serving: frozenset[str] = frozenset()
    models: defaultdict[str, ModelAccount] = field(
        default_factory=lambda: defaultdict(ModelAccount)
    )
    recent_starts: deque[ColdStart] = field(default_factory=lambda: deque(maxlen=10))
    starts: int = 0
    start_seconds: float = 0.0
    good_polls: int = 0
    failed_polls: int = 0
    poll_took: float | None = None
    read_at: float | None = None


class Board:
    def __init__(self, config: Config, started_at: float) -> None:
        self.config, self._started_at = config, started_at
        self.lock = threading.Lock()
        self.engines = {engine.name: EngineAccount() for engine in config.engines}
        self.spans: Counter[str] = Counter()
        self.batches: Counter[str] = Counter()
        self.forwarded: Counter[str] = Counter()
        self._history = History(SLICE_SECONDS, HISTORY_SECONDS)

    def count(self, counter: Counter[str], result: str, amount: int = 1) -> None:
        with self.lock:
            counter[result] += amount

    def post(
        self,
        name: str,
        poll: Poll,
        status: Status,
        cold_starts: Iterable[ColdStart],
        bookings: Iterable[tuple[str, float, Tally]],
    ) -> None:
        """All that one poll brought, at once, so that no scrape sees half of it."""
        with self.lock:
            engine = self.engines[name]
            engine.status, engine.poll_took = status, poll.took
            for start in cold_starts:
                engine.recent_starts.append(start)
                engine.starts += 1
                engine.start_seconds += start.seconds
            for model, at, tally in bookings:
                engine.models[model].add(tally)
                self._history.book(model, at, tally)
            self._history.forget(poll.at)
            if status.reading is None:
                engine.failed_polls += 1
                return
            engine.good_polls += 1
            engine.read_at, engine.kind = poll.at, status.reading.engine
            engine.serving = frozenset(series.model for series in status.reading.series.values())
            for model in engine.serving:
                engine.models[model].seen_at = poll.at
            for model, account in list(engine.models.items()):
                if poll.at - account.seen_at > FORGET_AFTER_SECONDS:
                    del engine.models[model]

    def report(self, now: float, seconds: float) -> Report:
        since = now - seconds
        with self.lock:
            totals, timelines = self._history.totals(since), self._history.timelines(since)
            statuses = {name: e.status for name, e in self.engines.items() if e.status}
            serving = {name: engine.serving for name, engine in self.engines.items()}
            starts = [s for e in self.engines.values() for s in e.recent_starts]
        models = []
        for model, tally in totals.items():
            gauges = now_of(model, (s for name, s in statuses.items() if model in serving[name]))
            models.append(report_model(model, tally, self.config.budgets_for(model), gauges))
        starts = [start for start in starts if start.ready_at > since]
        return Report(models, max(since, self._started_at), now, statuses, starts, timelines)
