"""Explains several URLs or recordings as the replicas of one service, or each on its own."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.config import Config, Engine
from ttft_exporter.config.monitoring import EACH_REPLICA
from ttft_exporter.explain.observed import Observed, side_by_side
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.errors import TtftError, naming

# A recording that ends this long before the last one says nothing of the end.
GONE_AFTER_SECONDS = 30.0


class ReplicaReplays:
    def __init__(
        self,
        engines: Sequence[Engine],
        config: Config,
        *,
        own_budgets: bool,
        apart: bool,
        horizon: float = math.inf,
        slices: int = MAX_SLICES,
    ) -> None:
        self._names, self._apart = [engine.name for engine in engines], apart
        self.each: list[Replay] = []
        for engine in engines:
            replay = Replay(
                engine,
                config,
                own_budgets=own_budgets,
                expects_records=engine.keeps_records,
                horizon=horizon,
                slices=slices,
                beside=self.each[0] if self.each and not apart else None,
                instance=engine.name if engines[1:] and not apart else "",
            )
            self.each.append(replay)

    def conclude(self, shown: Sequence[str]) -> Observed:
        """`shown`: what to call each in an error."""
        for name, replay in zip(shown, self.each, strict=True):
            with naming(name):
                replay.close()
        return self.observed()

    def observed(self) -> Observed:
        named = dict(zip(self._names, self.each, strict=True))
        if self._apart:
            parts = side_by_side({((EACH_REPLICA, n),): r.observed() for n, r in named.items()})
            worst_first = sorted(parts.report.models, key=lambda model: not model.verdict.is_bad)
            return replace(parts, report=replace(parts.report, models=worst_first))
        if len(named) == 1:
            return self.each[0].observed()
        read = [replay for replay in self.each if replay.readings] or self.each
        if len({replay.is_sidecar for replay in read}) > 1:
            raise TtftError(
                "some of these are sidecars and some are engines, so a request could be counted "
                "twice; give only one kind, or --by replica"
            )
        start, end = min(r.times[0] for r in read), max(r.times[1] for r in read)
        # They share their history, and engines share all the rest too.
        windows = [replay.window() for replay in (read if read[0].is_sidecar else read[:1])]
        gone = [n for n, r in named.items() if r.readings and end - r.times[1] > GONE_AFTER_SECONDS]
        statuses = ((name, status) for w in windows for name, status in w.engines.items())
        window = replace(
            windows[0],
            engines={
                n: s for n, s in statuses if not any(f"{n}/".startswith(f"{g}/") for g in gone)
            },
            probes={name: status for w in windows for name, status in w.probes.items()},
            cold_starts=[start for w in windows for start in w.cold_starts],
        )
        notes = [f"{name}: {note}" for name, replay in named.items() for note in replay.notes()]
        return Observed(replace(window.report(), start=start, end=end, notes=notes), {(): window})
