"""Explains the status lines of saved logs. They give the backlog and its cause, but no TTFT."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ttft_exporter.config import Config, Engine
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.verdict import Verdict
from ttft_exporter.explain.logged_queues import calm_meanwhile, ends_without_tokens, with_backlog
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.readings import Poll, Pool, Reading
from ttft_exporter.model.text import clock, counted, duration
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.monitor.pipeline import Pipeline
from ttft_exporter.sources.engines import MAX_MODELS, MAX_SERIES
from ttft_exporter.sources.logs.load import LoadLog, Writer
from ttft_exporter.sources.logs.readings import Timed, in_time_order, readings

Names = dict[Writer, str]

# A replica that wrote nothing for this long before its pool's last line is idle, or gone.
GONE_AFTER_SECONDS = 30.0
NO_TTFT = "A log has no TTFT, so the budget cannot be judged."
_FOR_TTFT = "To see the TTFT and its phases, run `ttft explain` on the engine's URL."
_MAY_BE_STALLED = (
    "The last status line shows requests in the engine and no tokens. vLLM writes no more such "
    "lines until tokens come, so if the log really ends there, check whether it is stalled."
)


def explain_status_lines(log: LoadLog, config: Config) -> Report:
    lines, engine, monitor = in_time_order(log.loads), config.engines[0], Monitor(config)
    pools = defaultdict[Pool, list[Timed]](list)
    for at, load in lines:
        model, role = engine.model or load.settings.model, engine.serving_role or load.line.role
        pools[Pool(model, role)].append((at, load))
    schedulers = {(load.writer, load.line.rank) for _, load in lines}
    if len(pools) > MAX_MODELS or len(schedulers) > MAX_SERIES:
        raise TtftError(f"the status lines are of over {MAX_MODELS} models or {MAX_SERIES} ranks")
    names = _names({writer for writer, _ in schedulers})
    for of_pool in pools.values():
        _replay(of_pool, names, engine, monitor)

    start, end = lines[0][0], lines[-1][0]
    report = monitor.report(start - GONE_AFTER_SECONDS, end)
    models = [_without_ttft(model, pools[model.pool], names) for model in report.models]
    notes = []
    if (written := log.lines_in.total()) > len(log.loads):
        notes.append(f"Only the last {len(log.loads):,} of {written:,} status lines were read.")
    # The engines' own stamps name no zone, and vLLM's no year.
    if log.is_zoned and lines[0][1].at is not None:
        return Report(models, start, end, notes=notes)
    return Report(models, notes=notes)


def _names(writers: set[Writer]) -> Names:
    """By what tells them apart. Pods are named without their processes where that is enough."""
    has_files = len({writer.file for writer in writers}) > 1
    names = {}
    for writer in writers:
        has_twin = any(other != writer and other[:2] == writer[:2] for other in writers)
        parts = (has_files and writer.file, writer.container, has_twin and writer.process)
        names[writer] = " ".join(part for part in parts if part) or writer.file
    return names


def _replay(lines: Sequence[Timed], names: Names, engine: Engine, monitor: Monitor) -> None:
    replicas = defaultdict[str, list[Timed]](list)
    for at, load in lines:
        replicas[names[load.writer]].append((at, load))
    for replica, own in replicas.items():
        is_taken = replica in monitor.engines  # it also served another model
        name = f"{replica} ({own[0][1].settings.model})" if is_taken else replica
        pipeline = _fed(readings(own), replace(engine, name=name, log=None), monitor)
        if own[0][1].at is not None and lines[-1][0] - own[-1][0] > GONE_AFTER_SECONDS:
            monitor.close_account(pipeline.account)


def _fed(timed: Iterable[tuple[float, Reading]], engine: Engine, monitor: Monitor) -> Pipeline:
    """Its polls have no scrape to parse, so each is read as the reading that it was made for."""
    due: list[Reading] = []
    pipeline = Pipeline(
        engine, monitor, in_sidecar=False, expects_records=False, read=lambda _: due.pop()
    )
    for at, reading in timed:
        due.append(reading)
        pipeline.take(Poll(at, 200))
    pipeline.finish()
    return pipeline


def _without_ttft(model: ModelReport, lines: Sequence[Timed], names: Names) -> ModelReport:
    """Takes out all that rests on first tokens, and says what the lines do show."""
    verdict = model.verdict
    if not verdict.stalled:
        verdict = _of_backlog(model, lines, names)
        if ends_without_tokens(lines):  # a hung engine looks full, so no cause is named
            verdict = Verdict(None, verdict.headline, f"{NO_TTFT} {_MAY_BE_STALLED}", verdict.phase)
    return replace(
        model,
        verdict=verdict,
        judged=None,
        gauges=replace(model.gauges, longest_wait=0.0),  # it is worked out from first tokens
        estimated=[figure for figure in model.estimated if figure == "prefix_cache_hit_ratio"],
        timeline=(),
        notes=[*model.notes, _when(lines), _FOR_TTFT],
    )


def _when(lines: Sequence[Timed]) -> str:
    (start, first), end = lines[0], lines[-1][0]
    if first.at is None:
        return "The status lines have no times. The Backlog figures are the last ones."
    if end == start:
        return f"This is the engine's load at {clock(end)} by the log's clock."
    return (
        f"The status lines run from {clock(start)} to {clock(end)} by the log's clock "
        f"({duration(end - start)}). The Backlog figures are the last ones."
    )


def _of_backlog(model: ModelReport, lines: Sequence[Timed], names: Names) -> Verdict:
    queues = [load.line.waiting for _, load in lines if load.line.waiting]
    if not queues:
        on = f"any of the {len(lines):,} status lines" if lines[1:] else "the one status line"
        return Verdict(None, f"No request was waiting on {on}.", NO_TTFT)
    seen = f"{counted(max(queues), 'request')} waiting on the one status line."
    if lines[1:]:
        seen = (
            f"requests were waiting on {len(queues):,} of {len(lines):,} status lines, up to "
            f"{round(max(queues)):,} on one."
        )
    verdict, behind = model.verdict, with_backlog(lines, model.budget.ttft)
    if not (verdict.phase and behind):
        return Verdict(None, f"No lasting backlog: {seen}", NO_TTFT)
    ended = "" if model.gauges.waiting else "The queue was empty by the end. While it lasted: "
    advice = f"{NO_TTFT} {ended}{verdict.remedy}"
    if calm := calm_meanwhile(lines):
        where = sorted(
            f"{names[writer] if len(names) > 1 else ''} {rank and 'rank '}{rank}".strip()
            for writer, rank in behind
        )
        verdict = replace(verdict, replicas=where)
        advice += (
            f" The backlog was on {', '.join(where)}, and no request waited on "
            f"{counted(len(calm), 'other')}. Check how requests are routed before you add replicas."
        )
    return replace(verdict, headline=f"Backlog: {seen}", advice=advice, idle=False)
