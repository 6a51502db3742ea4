"""Tells what each file is from its content, and explains them together."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from ttft_exporter.attribution import exact_entries
from ttft_exporter.attribution.history import History
from ttft_exporter.attribution.report import Report, report_model
from ttft_exporter.attribution.tally import Tally
from ttft_exporter.attribution.verdict import Now
from ttft_exporter.config import Config
from ttft_exporter.errors import ConfigError, TtftError, UnreadableError, naming
from ttft_exporter.explain.dumps import Named, explain_dumps
from ttft_exporter.explain.replay import SLICE_SECONDS, Replay
from ttft_exporter.readings import Interval, Poll, Pool, Record
from ttft_exporter.sources import json_lines, recording
from ttft_exporter.sources.files import Dump, read_dump, read_lines
from ttft_exporter.sources.json_lines import Entry
from ttft_exporter.sources.spans import Seen, Skipped, json_forms
from ttft_exporter.text import counted

UNKNOWN_MODEL = "unknown"
LOOK_AHEAD = 1000
_Entries = tuple[str, Iterator[Entry]]


def explain_files(paths: Sequence[str], config: Config, *, own_budgets: bool) -> Report:
    notes: list[str] = []
    dumps: list[Named] = []
    recordings: list[_Entries] = []
    span_files: list[_Entries] = []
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
    records = _records(span_files, notes)
    if dumps:
        report = explain_dumps(dumps, config, own_budgets=own_budgets)
    elif recordings:
        report = _of_recording(*recordings[0], records, config, own_budgets)
    else:
        report = _of_records(records, config)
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
    found = json_lines.entries(lines, lambda warning: notes.append(f"{name}: {warning}."))
    for first in itertools.islice(found, LOOK_AHEAD):  # a collector's file may hold metrics too
        if recording.is_poll(first[1]) or json_forms.holds_spans(first[1]):
            return recording.is_poll(first[1]), itertools.chain([first], found)
    raise UnreadableError("it is JSON, but neither a recording nor spans")


def _polls(found: Iterator[Entry]) -> Iterator[Poll]:
    for line, entry in found:
        try:
            yield recording.poll_from(entry)
        except ValueError as error:
            raise UnreadableError(str(error), line) from None


def _records(files: Sequence[_Entries], notes: list[str]) -> Iterator[Record]:
    seen, skipped, count = Seen(), Counter[Skipped](), 0
    for name, found in files:
        with naming(name):
            for span in (span for _, entry in found for span in json_forms.spans_in(entry)):
                if isinstance(span, Interval):
                    continue
                if isinstance(span, Skipped) or seen.is_repeat(span):
                    skipped[span if isinstance(span, Skipped) else Skipped.DUPLICATE] += 1
                else:
                    count += 1
                    yield span
    if files and not count:
        names = ", ".join(name for name, _ in files)
        raise TtftError(f"{names}: no span has a request's valid gen_ai.latency.* attributes")
    if invalid := skipped[Skipped.INVALID]:
        notes.append(f"Left out {counted(invalid, 'span')} with impossible times.")
    if repeats := skipped[Skipped.DUPLICATE]:
        notes.append(f"Left out {counted(repeats, 'repeated span')}.")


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


def _of_records(records: Iterable[Record], config: Config) -> Report:
    history, start, end = History(SLICE_SECONDS), math.inf, -math.inf
    for second, together in itertools.groupby(records, lambda r: math.floor(r.finished_at)):
        by_model = defaultdict(list)
        for record in together:
            by_model[record.model or UNKNOWN_MODEL].append(record)
            start, end = min(start, record.arrived_at), max(end, record.finished_at)
        for model, of_model in by_model.items():
            tally = Tally()
            exact_entries.enter_unpolled(tally, of_model, config.budgets_for(model))
            exact_entries.enter_details(tally, of_model)
            history.book(Pool(model), second, tally)
    totals = history.totals()
    models = [
        report_model(p, tally, config.budgets_for(p.model), Now()) for p, tally in totals.items()
    ]
    notes = []
    if Pool(UNKNOWN_MODEL) in totals and any(budget.model != "*" for budget in config.budgets):
        notes.append("These spans name no model, so budgets for particular models cannot apply.")
    return Report(models, start, end, timelines=history.timelines(), notes=notes)
