"""Pairs the models of two sources, and gives each a result."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ttft_exporter.accounting.history import Subject
from ttft_exporter.accounting.workload import Work
from ttft_exporter.diagnosis.rollouts import wording
from ttft_exporter.diagnosis.rollouts.findings import DECODE, FAILURES, PartResult, Ruling
from ttft_exporter.diagnosis.rollouts.intervals import MIN_BLOCKS
from ttft_exporter.diagnosis.rollouts.settings import SettingChange, differing, settings_of
from ttft_exporter.diagnosis.rollouts.side import Side
from ttft_exporter.diagnosis.rollouts.speed import compare_speeds, is_swamped
from ttft_exporter.diagnosis.rollouts.traffic import TrafficRatio, Trait, TraitPair, compare_traffic
from ttft_exporter.diagnosis.rollouts.waits import compare_failures, compare_wait
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Pool

MIN_FINISHED = 20
# A side that was down for this much more of the time is not vouched for.
MUCH_DOWNTIME = 0.1
_BY_GRAVITY = (Ruling.WORSE, Ruling.UNDECIDED, Ruling.BETTER, Ruling.SAME)

Windows = Mapping[tuple[tuple[str, str], ...], Window]  # by the labels that tell services apart


@dataclass(frozen=True, slots=True)
class ModelComparison:
    result: Ruling
    headline: str
    before: Side | None = None
    after: Side | None = None
    phase: str | None = None  # that is worse, or else better; `decode` counts as one
    findings: Sequence[PartResult] = ()
    traffic: Mapping[Trait, TraitPair] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    settings: Sequence[SettingChange] = ()
    pool: Pool = Pool("")  # noqa: RUF009
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class RolloutReport:
    models: Sequence[ModelComparison]
    tolerance: float
    names: tuple[str, str] = ("", "")  # of the two sides
    periods: Sequence[tuple[float | None, float | None]] = ((None, None),) * 2
    notes: Sequence[str] = ()

    @property
    def result(self) -> Ruling:
        results = [model.result for model in self.models]
        return min(results, key=_BY_GRAVITY.index, default=Ruling.UNDECIDED)


class _Served(NamedTuple):
    labels: tuple[tuple[str, str], ...]
    pool: Pool
    side: Side
    settings: dict[str, str]


def compare_windows(before: Windows, after: Windows, tolerance: float) -> RolloutReport:
    models = []
    for old, new in _paired(_served(before), _served(after)):
        if old and new:
            model = compare_sides(old.side, new.side, tolerance)
            model = replace(model, settings=differing(old.settings, new.settings))
        else:
            headline = wording.one_sided(is_new=old is None)
            sides = (each.side if each else None for each in (old, new))
            model = ModelComparison(Ruling.UNDECIDED, headline, next(sides), next(sides))
        if named := new or old:
            models.append(replace(model, pool=named.pool, labels=dict(named.labels)))
    return RolloutReport(
        sorted(models, key=lambda model: _BY_GRAVITY.index(model.result)), tolerance
    )


def compare_sides(before: Side, after: Side, tolerance: float) -> ModelComparison:
    findings, traffic = _findings(before, after, tolerance), compare_traffic(before, after)
    if lack := _lack(before, after):
        findings = [replace(f, result=Ruling.UNDECIDED, change=None) for f in findings]
    worse, better = ([f for f in findings if f.result is r] for r in (Ruling.WORSE, Ruling.BETTER))
    stalled = [side.whole.work.get(Work.STALLED_SECONDS, 0) for side in (before, after)]
    ratio = TrafficRatio.of(before.whole, after.whole)
    doubts = [lack] if lack else list(_doubts(before, after, findings, tolerance))
    if stalled[1] and not stalled[0]:
        result, headline, lead = Ruling.WORSE, wording.stalled(stalled[1]), []
    elif worse:
        result, headline, lead = Ruling.WORSE, wording.changed(_by_blame(worse)), worse
    elif doubts:
        result, headline, lead = Ruling.UNDECIDED, wording.undecided(doubts), []
    elif better:
        result, headline, lead = Ruling.BETTER, wording.changed(_by_blame(better)), better
    else:
        result, headline, lead = Ruling.SAME, wording.same(traffic, tolerance), []
    phase = next((f.part for f in _by_blame(lead) if f.part != FAILURES), None)
    remarks = [] if lack else list(wording.remarks(result, findings, traffic, ratio))
    return ModelComparison(result, headline, before, after, phase, findings, traffic, remarks)


def _findings(before: Side, after: Side, tolerance: float) -> list[PartResult]:
    found = compare_speeds(before, after, tolerance)
    results = {finding.result for finding in found}
    speed = next((r for r in (Ruling.WORSE, Ruling.BETTER) if r in results), Ruling.SAME)
    for phase in Phase:
        if phase is not Phase.PREFILL and None not in (
            s.whole.mean(phase) for s in (before, after)
        ):
            found.append(compare_wait(phase, before, after, tolerance, speed))
    found += filter(None, [compare_failures(before, after)])
    return sorted(found, key=lambda finding: [*Phase, DECODE, FAILURES].index(finding.part))


def _by_blame(findings: Sequence[PartResult]) -> list[PartResult]:
    """Slower steps lengthen the waits, so they come first."""
    first = {Phase.PREFILL.value: 0, DECODE: 1, FAILURES: 3}
    return sorted(findings, key=lambda f: (first.get(f.part, 2), -abs(f.after - f.before)))


def _lack(before: Side, after: Side) -> str:
    """Why no interval can be given."""
    for name, side in (("before", before), ("after", after)):
        if not side.is_timed:
            return wording.SAVED_SCRAPE
        if (finished := side.whole.work.get(Work.FINISHED, 0)) < MIN_FINISHED:
            return wording.too_few_requests(name, finished, MIN_FINISHED)
        if len(side.samples) <= MIN_BLOCKS:
            return wording.too_few_scrapes(name, MIN_BLOCKS)
    return ""


def _doubts(
    before: Side, after: Side, findings: Sequence[PartResult], tolerance: float
) -> Iterator[str]:
    """What keeps the second side from being called the same, or better."""
    if after.downtime > before.downtime + MUCH_DOWNTIME:
        yield wording.down(after.downtime)
    # Time may have gone to a phase that only one side has.
    are_unlike = before.whole.phases.keys() != after.whole.phases.keys()
    if not findings or (are_unlike and after.whole.ttft > (1 + tolerance) * before.whole.ttft):
        yield wording.OTHER_PHASES
    if is_swamped(before, after):
        yield wording.swamped("after" if after.whole.is_overloaded else "before")
    elif suspects := [finding for finding in findings if finding.is_suspect]:
        is_heavier = TrafficRatio.of(before.whole, after.whole).is_heavier
        yield wording.open_questions(suspects, tolerance, is_heavier=is_heavier)


def _served(windows: Windows) -> list[_Served]:
    served = []
    for labels, window in windows.items():
        pools = {s.pool for piece in window.slices for s in piece.packed if not s.probe}
        for pool in sorted(pools):
            work = (side := Side.of(window, Subject(pool))).whole.work
            if any(
                map(
                    work.get,
                    (Work.REQUESTS, Work.FINISHED, Work.WAITING_SECONDS, Work.STALLED_SECONDS),
                )
            ):
                served.append(_Served(labels, pool, side, settings_of(window, pool)))
    return served


def _paired(
    before: list[_Served], after: list[_Served]
) -> Iterator[tuple[_Served | None, _Served | None]]:
    """A canary may be in another namespace, and a rollout may rename its model."""
    keys: list[Callable[[_Served], Hashable]] = [lambda s: (s.labels, s.pool), lambda s: s.pool]
    if all(len({each.pool.model for each in side}) == 1 for side in (before, after)):
        keys.append(lambda s: s.pool.role)
    for key in keys:
        for value in dict.fromkeys(map(key, before)):
            old, new = ([each for each in side if key(each) == value] for side in (before, after))
            if len(old) == len(new) == 1:
                yield old[0], new[0]
                before = [each for each in before if each is not old[0]]
                after = [each for each in after if each is not new[0]]
    yield from ((each, None) for each in before)
    yield from ((None, each) for each in after)
