"""One saved scrape covers the engine's life; two cover the time between them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ttft_exporter.accounting.accountant import Accountant
from ttft_exporter.accounting.history import History, Presence, Subject, TimeSlice
from ttft_exporter.accounting.polls.backlog import is_frozen
from ttft_exporter.accounting.polls.deltas import CounterDeltas
from ttft_exporter.accounting.polls.departures import mark_between
from ttft_exporter.accounting.polls.identity import Identity
from ttft_exporter.accounting.polls.restarts import continues
from ttft_exporter.accounting.polls.split import unsplit
from ttft_exporter.accounting.polls.tracker import Progress, status_of
from ttft_exporter.accounting.steps import Load, Step
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import ModelReport, Report, report_model
from ttft_exporter.diagnosis.window import Window, gauges_of
from ttft_exporter.explain.observed import Observed
from ttft_exporter.model.errors import TtftError, UnreadableError, naming
from ttft_exporter.model.readings import Pool, Reading, Role, Series, SeriesKey
from ttft_exporter.model.text import duration
from ttft_exporter.series.scrapes import SidecarScrapes, is_sidecar_scrape, last_read
from ttft_exporter.sources.dumps import Dump
from ttft_exporter.sources.engines import read_scrape
from ttft_exporter.sources.engines.bucket_advice import with_bucket_advice

Named = tuple[str, Dump]


def explain_dumps(dumps: Sequence[Named], config: Config, *, own_budgets: bool) -> Observed:
    if all(is_sidecar_scrape(dump.text) for _, dump in dumps):
        return _of_sidecar(dumps, config if own_budgets else None)
    readings = []
    for name, dump in dumps:
        with naming(name):
            readings.append(read_scrape(dump.text))
    times = [dump.at for _, dump in dumps]
    earlier, later, notes = _in_order(readings, [name for name, _ in dumps])
    if len(readings) == 2 and later is readings[0]:
        times.reverse()
    later = Identity(config.engines[0].model, config.engines[0].serving_role).of(later)
    if earlier is None:
        notes.append("This covers the engine's whole life; two dumps cover the time between.")
    notes += [f"Left out: {flaw}." for reading in readings for flaw in reading.flaws]

    tallies: defaultdict[Pool, Tally] = defaultdict(Tally)
    accountant = Accountant(config.budgets_for, lambda pool, _, tally: tallies[pool].merge(tally))
    steps = [_step(key, series, earlier) for key, series in later.series.items()]
    accountant.advance(0, Progress(mark_between(steps, earlier, later)))
    frozen = _frozen(earlier, later)
    gap = times[1] - times[0] if earlier and times[0] and times[1] else None
    quiet_for = max(series.quiet_for for series in later.series.values())
    patience = max(config.engines[0].stall_after, quiet_for)
    stalled = frozen if gap and gap >= patience else frozenset()
    if frozen and gap is None:
        notes.append(
            "Requests are in the engine and no token came between the dumps. If they were taken "
            f"over {duration(patience)} apart, it is stalled."
        )
    status = with_bucket_advice(status_of(later, stalled, {}), config.budgets_for)
    models = [
        report_model(
            pool,
            tally,
            config.budgets_for(pool.model),
            gauges_of(pool, {"": status}, [later.engine]),
        )
        for pool, tally in sorted(tallies.items())
    ]
    if earlier is None:
        models = [_with_lifetime_hit_ratio(model, later.series) for model in models]
    start = times[0] if earlier else later.started_at
    whole = TimeSlice(start or 0.0, times[-1] or start or 0.0)
    for pool, tally in tallies.items():
        whole.add(Subject(pool), tally)
        whole.note_budgets(Subject(pool), list(config.budgets_for(pool.model)))
    whole.note("", Presence(frozenset(tallies), later.engine))
    window = Window([whole], engines={"": status}, is_timed=False)
    return Observed(Report(models, start, times[-1], notes=notes), {(): window})


def _in_order(
    readings: Sequence[Reading], names: Sequence[str]
) -> tuple[Reading | None, Reading, list[str]]:
    if len(readings) == 1:
        return None, readings[0], []
    first, second = readings
    if continues(second, first):
        return first, second, []
    if first.started_at is not None and second.started_at is not None:
        if first.started_at < second.started_at:
            note = f"{names[1]} is from a newer process, after a restart or on another replica"
            return None, second, [f"{note}, so {names[0]} is not subtracted."]
        if continues(first, second):
            return second, first, [f"{names[1]} is the earlier dump; they were read in that order."]
    raise TtftError(
        f"{names[1]} does not follow on from {names[0]}: they are in the wrong order, from "
        "different engines, or have a restart between them. Give the earlier first, or one alone."
    )


def _frozen(earlier: Reading | None, later: Reading) -> frozenset[SeriesKey]:
    before = earlier.series if earlier else {}
    return frozenset(k for k, s in later.series.items() if k in before and is_frozen(s, before[k]))


def _step(key: SeriesKey, series: Series, earlier: Reading | None) -> Step:
    deltas = CounterDeltas(key, 0, earlier.series.get(key) if earlier else None)
    step = deltas.step(series, 0, Load(series.waiting, series.running, series.kv_usage), last=True)
    if step.finished is None and step.first_tokens and step.first_tokens.count:
        # No later scrape can mend this split, but the TTFT itself is still known.
        return replace(step, finished=unsplit(step.first_tokens, 0))
    return step


def _with_lifetime_hit_ratio(
    report: ModelReport, series: Mapping[SeriesKey, Series]
) -> ModelReport:
    """V0 keeps only a ratio of blocks since its start, which suits a single dump alone."""
    ratios = [s.lifetime_hit_ratio for s in series.values() if s.pool == report.pool]
    if report.hit_ratio is not None or not report.split.requests or len(ratios) != 1:
        return report
    if report.pool.role is Role.DECODE or ratios[0] is None:
        return report
    estimated = [*report.estimated, "prefix_cache_hit_ratio"]
    return replace(report, hit_ratio=ratios[0], estimated=estimated)


def _of_sidecar(dumps: Sequence[Named], config: Config | None) -> Observed:
    scrapes = SidecarScrapes(config, History())
    if len(dumps) == 1:
        scrapes.count_from_zero()
    for name, dump in sorted(dumps, key=lambda named: last_read(named[1].text)):
        with naming(name):
            if not scrapes.take(dump.text, 0):
                raise UnreadableError("the scrape is cut off")
    notes = ["This covers the sidecar's whole life."] if len(dumps) == 1 else []
    if scrapes.restarted:
        notes.append("The later dump is from another sidecar or a restarted one; it is read whole.")
    window = scrapes.window(is_timed=False)
    return Observed(replace(window.report(), notes=notes), {(): window})
