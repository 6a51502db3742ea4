"""Reports on a window of history, wherever that came from: polls, spans or a sidecar's series."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from ttft_exporter.accounting.history import Presence, Subject, TimeSlice
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.capacity.fleet import Logs
from ttft_exporter.diagnosis.doubts import Doubt
from ttft_exporter.diagnosis.episodes import Episode, find_episodes, in_order_of_need
from ttft_exporter.diagnosis.incidents import MOST_BREACHES, Reported
from ttft_exporter.diagnosis.moments import Moment, Score
from ttft_exporter.diagnosis.report import ModelReport, Report, report_model
from ttft_exporter.diagnosis.review.backdrop import Backdrop, with_arrivals
from ttft_exporter.diagnosis.review.days import DAY, review
from ttft_exporter.diagnosis.review.replicas import replica_rows
from ttft_exporter.diagnosis.sizing import Assess, with_outlook
from ttft_exporter.diagnosis.stretches import Slice
from ttft_exporter.diagnosis.what_if import WhatIf
from ttft_exporter.diagnosis.whole_path import with_whole_paths
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.readings import Pool, Role
from ttft_exporter.model.status import Gauges, ProbeStatus, Status
from ttft_exporter.model.sums import Sums
from ttft_exporter.model.text import clock, duration

# Requests are split when they finish, so this much of the calm after an incident goes with it.
TRAILING_SECONDS = 60.0
_NO_BUDGETS = "The sidecars' budgets are not among their series, so give one with --budget."


@dataclass(frozen=True, slots=True)
class Window:
    slices: Sequence[TimeSlice]  # those that end before `since` are only for comparison
    since: float = -math.inf
    engines: Mapping[str, Status] = field(default_factory=dict)  # at the end
    probes: Mapping[str, ProbeStatus] = field(default_factory=dict)
    cold_starts: Sequence[ColdStart] = ()  # their `target` is the replica's name
    is_timed: bool = True  # False for saved scrapes, which give totals and no time between them
    reported: Callable[[Pool, float, float], Reported] | None = None  # by pool, from and to
    until: float = math.inf  # for those verdicts
    ticks: Callable[[Pool], Logs] | None = None  # where the engines themselves were polled
    assess: Assess | None = None

    def report(self) -> Report:
        subjects = {s for piece in self.slices if piece.end > self.since for s in piece.packed}
        in_order = sorted(subjects, key=lambda subject: (subject.probe, subject.pool))
        models = [self.sized_model(subject) for subject in in_order]
        models = [model for model in models if not _is_from_before_its_role(model, models)]
        starts = [start for start in self.cold_starts if start.ready_at > self.since]
        return Report(with_whole_paths(models), engines=self.engines, cold_starts=starts)

    def sized_model(self, subject: Subject) -> ModelReport:
        """With its headroom and sized remedies."""
        report = self.model(subject)
        if subject.probe or not (self.assess and report.judged and report.judged.requests):
            return report
        return with_outlook(report, self.assess(report))

    def budgets_of(self, subject: Subject) -> ModelBudgets:
        """The last that were in force."""
        return self._budgets(subject, Tally())[0]

    def model(self, subject: Subject) -> ModelReport:
        pool, probe = subject
        replicas = {} if probe else self._replicas_of(pool)
        whole, compared, served = Tally(), list[Slice](), Sums[str]()
        timeline, earlier, backdrops = list[Moment](), list[Moment](), list[Backdrop]()
        for piece in self.slices:
            tally, is_in_window = piece.tally(subject), piece.end > self.since
            present = {name: p for name, p in piece.replicas.items() if name in replicas}
            if subject in piece.packed or present:
                moment = Moment.of(piece.start, piece.end, tally, list(present.values()))
                (timeline if is_in_window else earlier).append(moment)
                backdrops += [Backdrop.of(tally, present)] if is_in_window else []
            if is_in_window:
                whole.merge(tally)
                served.merge({name: p.watched - p.absent for name, p in present.items()})
            if self.is_timed and (seen := self._slice(piece, tally, replicas)):
                compared.append(seen)
        gauges = Gauges() if probe else gauges_of(pool, self.engines, replicas.values())
        budgets, notes = self._budgets(subject, whole)
        inquiry = _Inquiry(self, subject, budgets, gauges, compared)
        report = inquiry.report(whole, -math.inf, self.since, self.until)
        timeline = with_arrivals(timeline, compared)
        report = replace(report, timeline=timeline, backdrops=backdrops)
        if self.is_timed and report.judged:
            report = inquiry.with_incidents(report)
            days = review(timeline, earlier, report.incidents or (), report.budget)
            report = replace(report, review=days)
        return replace(
            report,
            replicas=replica_rows(whole.replicas, served, self.engines, report.verdict.replicas),
            labels={"probe": probe} if probe else {},
            notes=[*report.notes, *notes],
        )

    def _budgets(self, subject: Subject, tally: Tally) -> tuple[ModelBudgets, list[str]]:
        """A request counts as it was judged at the time, even by a budget that has since gone."""
        noted = [(s.end, budgets) for s in self.slices for budgets in s.budgets.get(subject, ())]
        if not noted:
            return ModelBudgets((), Budget("unknown")), [_NO_BUDGETS]
        present = {budget.name: budget for budget in noted[-1][1]}
        seen = [budget for end, budgets in noted if end > self.since for budget in budgets]
        gone = {b.name: b for b in seen if b.name not in present and tally.budgets[b.name].requests}
        notes = [f"Budget {name!r} no longer applies, but judged some requests." for name in gone]
        for name in (*gone, *present):
            if len(limits := sorted({budget.ttft for budget in seen if budget.name == name})) > 1:
                notes.append(
                    f"Budget {name!r} was {' and '.join(map(duration, limits))} in this window. "
                    "Each request was judged by the one that its sidecar had."
                )
        *sized, unsized = *gone.values(), *present.values()
        return ModelBudgets(tuple(sized), unsized), notes

    def _replicas_of(self, pool: Pool) -> dict[str, str]:
        """Each with its kind of engine. One that is starting may name its model only later."""
        return {
            name: presence.engine
            for piece in self.slices
            for name, presence in piece.replicas.items()
            if pool in presence.pools
        }

    def _slice(self, piece: TimeSlice, tally: Tally, replicas: Collection[str]) -> Slice | None:
        """None if nothing was seen: time with no data is not time with no traffic."""
        whole, serving = tally.workload(), {}
        for name, work in tally.replicas.items():
            presence = piece.replicas.get(name, Presence())
            if presence.absent <= presence.watched / 2:
                seconds = presence.watched - presence.absent or piece.end - piece.start
                serving[name] = Workload({**work, Work.SECONDS: seconds})
                if not presence.watched:  # a first poll's wait of 0 says nothing of the queue
                    serving[name].pop(Work.WAITING_SECONDS, None)
        if not (serving or whole[Work.JUDGED] or whole[Work.REQUESTS] or whole[Work.FINISHED]):
            return None
        # A lone replica's start leaves no other to carry its load.
        starting = self._starting_seconds(piece, replicas) if len(replicas) > 1 else {}
        whole[Work.STARTING_SECONDS] = sum(starting.values())
        seconds = max((p.watched - p.absent for p in piece.replicas.values()), default=0.0)
        watched: Mapping[str, Workload] = tally.ranks if seconds else {}
        ranks = {name: Workload({**work, Work.SECONDS: seconds}) for name, work in watched.items()}
        return Slice(piece.start, piece.end, whole, serving, starting.keys(), ranks)

    def _starting_seconds(self, piece: TimeSlice, replicas: Collection[str]) -> dict[str, float]:
        seconds = {name: presence.starting for name, presence in piece.replicas.items()}
        # An engine that restarts in place is down until it answers; only then is its start known.
        for start in self.cold_starts:
            began = start.ready_at - start.seconds
            overlap = min(piece.end, start.ready_at) - max(piece.start, began)
            seconds[start.target] = max(seconds.get(start.target, 0.0), overlap)
        return {name: seconds[name] for name in replicas if seconds.get(name)}


@dataclass(frozen=True, slots=True)
class _Inquiry:
    """Diagnoses one subject's window, and each of its incidents."""

    window: Window
    subject: Subject
    budgets: ModelBudgets
    gauges: Gauges
    slices: Sequence[Slice]

    def report(self, tally: Tally, calm_from: float, since: float, until: float) -> ModelReport:
        (pool, probe), window = self.subject, self.window
        status = window.probes.get(probe, ProbeStatus()) if probe else None
        earlier = [s for s in self.slices if calm_from <= s.start and s.end <= since]
        during = [s for s in self.slices if since < s.end and s.start < until]
        reported = window.reported(pool, since, until) if window.reported else None
        return report_model(
            pool, tally, self.budgets, self.gauges, status, earlier, during, reported
        )

    def with_incidents(self, whole: ModelReport) -> ModelReport:
        timeline = whole.timeline
        is_stuck = self.gauges.stalled or self.gauges.longest_wait > whole.budget.ttft
        found = find_episodes(timeline, list(self.budgets), is_stuck=is_stuck)
        breaches = Score.sum(moment.score for moment in timeline).breaches
        if len(found) == 1 and found[0].score.breaches >= MOST_BREACHES * breaches:
            # The window's verdict is about this one, so the usual case costs no second diagnosis.
            return replace(whole, incidents=[_diagnosed(found[0], whole)])
        calms = [-math.inf, *(episode.end + TRAILING_SECONDS for episode in found)]
        parts = [self._report_on(*pair) for pair in zip(found, calms, strict=False)]
        episodes = list(map(_diagnosed, found, parts))
        whole = replace(whole, incidents=in_order_of_need(episodes))
        blamed = [(e, p) for e, p in zip(episodes, parts, strict=True) if e.phase or e.cause]
        if not (blamed and (found[1:] or whole.ongoing)) or self.gauges.absent:
            return whole
        return _led_by(whole, *max(blamed, key=lambda b: (b[0].is_ongoing, b[0].score.breaches)))

    def _report_on(self, episode: Episode, calm_from: float) -> ModelReport:
        until = self.window.until if episode.is_ongoing else episode.end + TRAILING_SECONDS
        tally, now = Tally(), self.gauges
        since = max(episode.start, self.window.since)
        own = [s for s in self.window.slices if since < s.end and s.start < until]
        if own[1:] and episode.start > (own[0].start + own[0].end) / 2:
            del own[0]  # it is mostly the calm before
        for piece in own:
            tally.merge(piece.tally(self.subject))
        # The load at the end of the window says nothing of one that is over.
        then = Gauges(role=now.role, engine=now.engine, bucket_advice=now.bucket_advice)
        inquiry = self if episode.is_ongoing else replace(self, gauges=then)
        return inquiry.report(tally, calm_from, own[0].start, until)


def _diagnosed(episode: Episode, report: ModelReport) -> Episode:
    verdict = report.verdict
    if episode.outage_seconds and not (round(episode.score.breaches) or episode.stalled_seconds):
        return episode  # the requests that it cost reached no engine
    return replace(
        episode,
        phase=verdict.phase,
        cause=verdict.cause,
        replicas=verdict.replicas,
        evidence=verdict.evidence,
        remedy=verdict.remedy,
    )


def _led_by(report: ModelReport, chosen: Episode, part: ModelReport) -> ModelReport:
    """Unlike incidents must not be blended into one that never happened."""
    now, whole = part.verdict, report.verdict
    which = "is still going on" if chosen.is_ongoing else "was the largest"
    day = f" on {datetime.fromtimestamp(chosen.start, UTC):%A %Y-%m-%d}"
    is_long = report.timeline[-1].end - report.timeline[0].start > DAY / 2
    when = (
        "The window has several incidents; this is of the one that began at "
        f"{clock(chosen.start)} UTC{day if is_long else ''} and {which}."
    )
    verdict = replace(
        now,
        within_budget=whole.within_budget,
        headline=whole.headline,
        advice=f"{when} {now.advice}" if (report.incidents or ())[1:] else now.advice,
        in_doubt=whole.in_doubt if Doubt.PHASE not in whole.doubts else now.in_doubt,
    )
    what_if = report.what_if if now.phase is whole.phase else WhatIf()
    worst = part.worst_stretch or (chosen.start, chosen.end)
    worst_stretch = report.worst_stretch if chosen.is_ongoing else worst
    return replace(
        report,
        verdict=verdict,
        what_if=what_if,
        worst_stretch=worst_stretch,
        baseline=part.baseline,
    )


def gauges_of(pool: Pool, statuses: Mapping[str, Status], kinds: Iterable[str]) -> Gauges:
    """Over those of the engines that serve the pool, or last served it."""
    named = {name: status for name, status in statuses.items() if pool in status.pools}
    own = list(named.values())
    is_served, known = any(status.state.is_serving for status in own), set(kinds) - {""}
    return replace(
        Gauges.sum([status.pools[pool] for status in own]),
        absent=own[0].state if own and not is_served else None,
        role=pool.role,
        engine=known.pop() if len(known) == 1 else None,
        stalled_replicas=sorted(n for n in named if n and named[n].pools[pool].stalled),
    )


def _is_from_before_its_role(model: ModelReport, models: Sequence[ModelReport]) -> bool:
    """A worker counts as `both` until its first request tells its role."""
    is_empty = not (model.split.requests or model.quantiles or model.budgets)
    has_twin = any(m.pool.model == model.pool.model and m.pool != model.pool for m in models)
    return model.vantage == "engine" and model.pool.role is Role.BOTH and is_empty and has_twin
