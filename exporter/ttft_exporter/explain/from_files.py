"""Tells what each file is from its content, and explains them together."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ttft_exporter.attribution.report import Report
from ttft_exporter.config import Config
from ttft_exporter.errors import ConfigError, UnreadableError, naming
from ttft_exporter.explain.dumps import Named, explain_dumps
from ttft_exporter.explain.record_files import (
    LOOK_AHEAD,
    Entries,
    explain_records,
    open_json,
    read_records,
)
from ttft_exporter.explain.replay import Replay
from ttft_exporter.readings import Poll, Record
from ttft_exporter.sources import recording
from ttft_exporter.sources.files import Dump, read_dump, read_lines
from ttft_exporter.sources.json_lines import Entry
from ttft_exporter.text import counted


def explain_files(paths: Sequence[str], config: Config, *, own_budgets: bool) -> Report:
    notes: list[str] = []
    dumps: list[Named] = []
    recordings: list[Entries] = []
    span_files: list[Entries] = []
    for path in paths:
        name = "standard input" if path == "-" else path
        with naming(name):
            opened = _open(path, name, notes)
            if not isinstance(opened, tuple):
                dumps.append((name, opened))
            else:
                (recordings if opened[0] else span_files).append((name, opened[1]))
    if (dumps and (recordings or span_files)) or dumps[2:] or recordings[1:]:
        raise ConfigError("give one or two dumps, or one recording, or spans with or without one")
    records = read_records(span_files, notes, [])
    if dumps:
        report = explain_dumps(dumps, config, own_budgets=own_budgets)
    elif recordings:
        report = _of_recording(*recordings[0], records, config, own_budgets)
    else:
        report = explain_records(records, config)
    return replace(report, notes=[*report.notes, *notes])


def _open(path: str, name: str, notes: list[str]) -> Dump | tuple[bool, Iterator[Entry]]:
    """A dump, or whether it is a recording and its entries."""
    lines, head, filled = read_lines(path), [], []
    for line in itertools.islice(lines, LOOK_AHEAD):
        head.append(line)
        filled += line.split()[:1]
        # The second line too, since `tail -c` or log rotation may have cut the first.
        if len(filled) == 2 or (filled and filled[0].startswith(("{", "["))):
            break
    lines = itertools.chain(head, lines)
    if not filled:
        raise UnreadableError("it is empty")
    if not (filled[0].startswith(("{", "[")) or filled[-1].startswith('{"')):
        return read_dump(lines)
    return open_json(lines, name, notes)


def _polls(found: Iterator[Entry]) -> Iterator[Poll]:
    for line, entry in found:
        try:
            yield recording.poll_from(entry)
        except ValueError as error:
            raise UnreadableError(str(error), line) from None


def _of_recording(
    name: str, found: Iterator[Entry], records: Iterable[Record], config: Config, own_budgets: bool
) -> Report:
    to_come = sorted(records, key=lambda record: -record.finished_at)
    engine = replace(config.engines[0], name=name)
    replay = Replay(engine, config, own_budgets=own_budgets, expects_records=bool(to_come))
    outside, first_poll_at = 0, None
    with naming(name):
        for poll in _polls(found):
            due = []
            while to_come and to_come[-1].finished_at - poll.clock_offset <= poll.at + poll.took:
                due.append(to_come.pop())
            if first_poll_at is None:
                first_poll_at, outside, due = poll.at, len(due), []
            replay.take(poll, due)
        report = replay.finish()
    if outside := outside + len(to_come):
        note = f"Left out {counted(outside, 'span')} from before or after the recording."
        report = replace(report, notes=[*report.notes, note])
    return report
