"""Opens each file by its kind, and explains them together."""

import contextlib
import heapq
import itertools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.cold_starts.saved import Log, saved_starts
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.diagnosis.verdict import Verdict
from ttft_exporter.explain.dumps import Named, explain_dumps
from ttft_exporter.explain.kinds import Kind, recognise
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.other_formats import refusal_of_line
from ttft_exporter.explain.past import alike_engine
from ttft_exporter.explain.record_files import (
    Content,
    Entries,
    explain_records,
    open_json,
    read_records,
)
from ttft_exporter.explain.replay import Replay
from ttft_exporter.explain.replicas import ReplicaReplays
from ttft_exporter.explain.status_lines import explain_status_lines
from ttft_exporter.model.errors import ConfigError, UnreadableError, naming
from ttft_exporter.model.readings import Interval, Poll, Record
from ttft_exporter.model.text import counted
from ttft_exporter.plumbing.files import read_lines
from ttft_exporter.plumbing.json_lines import Entry
from ttft_exporter.sources import recording
from ttft_exporter.sources.dumps import read_dump
from ttft_exporter.sources.logs.lines import LONGEST_LINE
from ttft_exporter.sources.logs.load import LoadLog
from ttft_exporter.sources.spans.sorting import by_finish

# Less is read before a bar could be noticed.
PROGRESS_FROM_BYTES = 1 << 20
_MIXTURE = (
    "give one or two dumps, or recordings, or spans with or without one recording; "
    "logs go with any of these"
)


@dataclass(slots=True)
class _Files:
    dumps: list[Named] = field(default_factory=list)
    recordings: list[Entries] = field(default_factory=list)
    spans: list[Entries] = field(default_factory=list)
    logs: list[Log] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_iterations: bool = False

    def add(self, name: str, lines: Iterator[str]) -> None:
        kind, lines = recognise(lines)
        if kind is Kind.DUMP:
            self.dumps.append((name, read_dump(lines)))
        elif kind is Kind.LOG:
            self.logs.append((name, lines))
        else:
            content, entries = open_json(lines, name, self.notes)
            self.has_iterations |= content is Content.ITERATIONS
            (self.spans if content is Content.RECORDS else self.recordings).append((name, entries))


class _RestOfLogs(LoadLog):
    """What logs hold besides starts: status lines, or a sign that they are another tool's."""

    _refusal: str | None = None

    def take(self, file: str, container: str, whole: str) -> None:
        super().take(file, container, whole)
        if not (self.loads or self._refusal):
            self._refusal = refusal_of_line(whole[:LONGEST_LINE])

    def refusal(self) -> str | None:
        return self._refusal


def explain_files(paths: Sequence[str], config: Config, *, own_budgets: bool) -> Report:
    return observe_files(paths, config, own_budgets=own_budgets).report


def observe_files(
    paths: Sequence[str],
    config: Config,
    *,
    own_budgets: bool,
    slices: int = MAX_SLICES,
    apart: bool = False,
) -> Observed:
    """`apart`: each recording gets its own report."""
    files, rest = _Files(), _RestOfLogs()
    with _progress_bar(paths) as on_read:
        for path in paths:
            name = "standard input" if path == "-" else path
            with naming(name):
                files.add(name, read_lines(path, on_read))
        intervals: list[Interval] = []
        config = _for_any_engine(config, files)
        if apart or (files.recordings[1:] and not files.has_iterations):
            observed = _of_replicas(files, config, own_budgets, slices, apart)
        else:
            observed = _of_requests(files, intervals, config, own_budgets, slices)
        report = observed.report
        starts, notes = saved_starts(
            report.cold_starts,
            files.logs,
            intervals,
            report.end,
            has_requests=bool(report.models),
            rest=rest,
        )
    if rest.loads and report.models:
        notes.append("The log's status lines are not used, since the other files tell more.")
    elif rest.loads and not (starts and _is_only_a_warm_up(rest)):
        report = explain_status_lines(rest, config)
    observed = replace(observed, report=replace(report, cold_starts=starts))
    return observed.noting(*notes, *files.notes)


def _is_only_a_warm_up(log: LoadLog) -> bool:
    """A start's own test request leaves one status line."""
    return len(log.loads) == 1 and not log.loads[0].line.waiting


def _for_any_engine(config: Config, files: _Files) -> Config:
    """A file does not say which engine it is from, so only what holds for them all is used."""
    settings = {(each.model, each.serving_role) for each in config.engines}
    if len(settings) > 1 and (files.dumps or files.recordings or files.spans):
        files.notes.append(
            "The config's engines differ in `model` or `serving_role`, so what differs is not "
            "used. To use one's, give a config with that engine alone."
        )
    return replace(config, engines=(alike_engine(config),))


@contextlib.contextmanager
def _progress_bar(paths: Sequence[str]) -> Iterator[Callable[[int], None] | None]:
    size = 0
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            size += Path(path).stat().st_size
    if size < PROGRESS_FROM_BYTES or not sys.stderr.isatty():
        yield None
        return
    with click.progressbar(length=size, label="Reading", file=sys.stderr) as bar:
        yield bar.update


def _of_requests(
    files: _Files, intervals: list[Interval], config: Config, own_budgets: bool, slices: int
) -> Observed:
    dumps, recordings = files.dumps, files.recordings
    if files.has_iterations and (dumps or files.spans or recordings[1:]):
        raise ConfigError(
            "give iteration statistics alone: they cannot be laid beside other files' times. "
            "`ttft record --config` keeps them together with the scrapes and the records"
        )
    if (dumps and (recordings or files.spans)) or dumps[2:]:
        raise ConfigError(_MIXTURE)
    if dumps:
        return explain_dumps(dumps, config, own_budgets=own_budgets)
    records = by_finish(read_records(files.spans, files.notes, intervals))
    if recordings:
        observed = _of_recording(*recordings[0], records, config, own_budgets, slices)
        return Observed(_of_iterations(observed.report)) if files.has_iterations else observed
    if (first := next(records, None)) is None:
        return Observed(Report(()))
    return explain_records(itertools.chain([first], records), config, slices)


def _of_replicas(
    files: _Files, config: Config, own_budgets: bool, slices: int, apart: bool
) -> Observed:
    if files.dumps or files.spans or files.has_iterations or not files.recordings:
        raise ConfigError("--by takes recordings, URLs or --prometheus" if apart else _MIXTURE)
    paths = [path for path, _ in files.recordings]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise ConfigError("a recording is given twice, so its requests would count twice")
    short = [re.sub(r"(\.jsonl?)?(\.gz)?$", "", Path(path).name) for path in paths]
    names = short if len(set(filter(None, short))) == len(paths) else paths
    alike = replace(config.engines[0], drain=frozenset(), records_path=None)
    engines = [replace(alike, name=name) for name in names]
    replays = ReplicaReplays(engines, config, own_budgets=own_budgets, apart=apart, slices=slices)

    def numbered(index: int) -> Iterator[tuple[int, Poll]]:
        with naming(paths[index]):
            yield from ((index, poll) for poll in _polls(files.recordings[index][1]))

    for index, poll in heapq.merge(*map(numbered, range(len(paths))), key=lambda pair: pair[1].at):
        replays.each[index].take(poll)
    return replays.conclude(paths)


def _of_iterations(report: Report) -> Report:
    """They were replayed at made-up times, and do not say whether requests finished."""
    verdict = Verdict(
        None,
        "The budget cannot be judged.",
        "Iteration statistics give load and cache hits but no TTFT. The backlog is the last one's.",
    )
    return Report([replace(model, verdict=verdict) for model in report.models])


def _polls(found: Iterator[Entry]) -> Iterator[Poll]:
    for line, entry in found:
        try:
            yield recording.poll_from(entry)
        except ValueError as error:
            raise UnreadableError(str(error), line) from None


def _of_recording(
    name: str,
    found: Iterator[Entry],
    to_come: Iterator[Record],
    config: Config,
    own_budgets: bool,
    slices: int,
) -> Observed:
    record = next(to_come, None)
    engine = replace(config.engines[0], name=name)
    replay = Replay(
        engine, config, own_budgets=own_budgets, expects_records=record is not None, slices=slices
    )
    outside = 0
    with naming(name):
        for index, poll in enumerate(_polls(found)):
            due = []
            while record and record.finished_at - poll.clock_offset <= poll.at + poll.took:
                if index:
                    due.append(record)
                else:
                    outside += 1
                record = next(to_come, None)
            replay.take(poll, due)
        replay.close()
        observed = replay.observed()
    if outside := outside + (record is not None) + sum(1 for _ in to_come):
        note = f"Left out {counted(outside, 'span')} from before or after the recording."
        return observed.noting(note)
    return observed
