"""Recognises JSON files, and reads and explains the request records in them."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ttft_exporter.attribution import exact_entries
from ttft_exporter.attribution.history import History
from ttft_exporter.attribution.report import Report, report_model
from ttft_exporter.attribution.tally import Tally
from ttft_exporter.attribution.verdict import Now
from ttft_exporter.config import Config
from ttft_exporter.errors import TtftError, UnreadableError, naming
from ttft_exporter.explain.replay import SLICE_SECONDS
from ttft_exporter.readings import Interval, Pool, Record
from ttft_exporter.sources import json_lines, recording
from ttft_exporter.sources.json_lines import Entry
from ttft_exporter.sources.spans import Seen, Skipped, json_forms
from ttft_exporter.text import counted

UNKNOWN_MODEL = "unknown"
LOOK_AHEAD = 1000
Entries = tuple[str, Iterator[Entry]]  # a file's name, and what it holds


def open_json(lines: Iterator[str], name: str, notes: list[str]) -> tuple[bool, Iterator[Entry]]:
    """Whether it is a recording rather than records, and its entries."""
    found = json_lines.entries(lines, lambda warning: notes.append(f"{name}: {warning}."))
    for first in itertools.islice(found, LOOK_AHEAD):  # a collector's file may hold metrics too
        if recording.is_poll(first[1]) or json_forms.holds_spans(first[1]):
            return recording.is_poll(first[1]), itertools.chain([first], found)
    raise UnreadableError("it is JSON, but neither a recording nor spans")


def read_records(
    files: Sequence[Entries], notes: list[str], intervals: list[Interval]
) -> Iterator[Record]:
    """In the files' order and in constant memory. Start-up spans are added to `intervals`."""
    seen, skipped, count = Seen(), Counter[Skipped](), 0
    for name, found in files:
        with naming(name):
            for span in (span for _, entry in found for span in json_forms.spans_in(entry)):
                if isinstance(span, Interval):
                    intervals.append(span)
                elif isinstance(span, Skipped) or seen.is_repeat(span):
                    skipped[span if isinstance(span, Skipped) else Skipped.DUPLICATE] += 1
                else:
                    count += 1
                    yield span
    if files and not count and not intervals:
        names = ", ".join(name for name, _ in files)
        raise TtftError(f"{names}: no span has a request's valid gen_ai.latency.* attributes")
    if invalid := skipped[Skipped.INVALID]:
        notes.append(f"Left out {counted(invalid, 'span')} with impossible times.")
    if repeats := skipped[Skipped.DUPLICATE]:
        notes.append(f"Left out {counted(repeats, 'repeated span')}.")


def explain_records(records: Iterable[Record], config: Config) -> Report:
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
