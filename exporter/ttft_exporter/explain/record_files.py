"""Recognises JSON files, and reads and explains the request records in them."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import Any

from ttft_exporter.accounting.history import History, Subject
from ttft_exporter.accounting.records import exact_entries
from ttft_exporter.accounting.steps import Recast
from ttft_exporter.accounting.tally import Caveat, Tally
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.other_formats import refusal_of_json
from ttft_exporter.model.errors import TtftError, UnreadableError, naming
from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.readings import UNKNOWN_MODEL, Count, Interval, Pool, Record, Role
from ttft_exporter.model.text import counted
from ttft_exporter.plumbing import json_lines
from ttft_exporter.plumbing.json_lines import Entry
from ttft_exporter.sources import recording
from ttft_exporter.sources.engines import MAX_MODELS
from ttft_exporter.sources.engines.tensorrt_llm import KIND
from ttft_exporter.sources.spans import STAGES, Seen, Skipped, Span, json_forms
from ttft_exporter.sources.spans.stages import StageJoiner
from ttft_exporter.sources.trtllm.entries import iteration_of, records_in
from ttft_exporter.sources.trtllm.steps import Steps, is_step

# A time before this, in 2001, is on a monotonic clock.
EARLIEST_UNIX_TIME = 1e9
LOOK_AHEAD = 1000
Entries = tuple[str, Iterator[Entry]]  # a file's name, and what it holds


class Content(Enum):
    RECORDING = auto()
    RECORDS = auto()
    ITERATIONS = auto()


def open_json(lines: Iterator[str], name: str, notes: list[str]) -> tuple[Content, Iterator[Entry]]:
    first = None
    found = json_lines.entries(lines, lambda warning: notes.append(f"{name}: {warning}."))
    for first in itertools.islice(found, LOOK_AHEAD):  # a collector's file may hold metrics too
        entry = first[1]
        if recording.is_poll(entry):
            return Content.RECORDING, itertools.chain([first], found)
        if json_forms.holds_spans(entry) or any(records_in(entry)):
            return Content.RECORDS, itertools.chain([first], found)
        if iteration_of(entry):
            return Content.ITERATIONS, _as_recording(first[0], itertools.chain([first], found))
        if refusal := refusal_of_json(entry):
            raise UnreadableError(refusal)
    if first is None:
        raise UnreadableError(
            "it is JSON with no entries, as trtllm-serve's /metrics and /perf_metrics are when "
            "they are off or were just read; its Prometheus metrics are at /prometheus/metrics"
        )
    raise UnreadableError(
        "it is JSON, but neither a recording nor spans, nor TensorRT-LLM's records or iterations"
    )


def _as_recording(line: int, found: Iterator[Entry]) -> Iterator[Entry]:
    """TensorRT-LLM's iteration statistics, as two polls of an engine that has finished nothing."""
    steps, first = Steps(), None
    entries = (entry for _, entry in found if is_step(entry))
    # A step has an entry for each rank, and the first poll needs them all.
    for _, of_step in itertools.groupby(entries, lambda entry: entry["iter"]):
        steps.add(of_step)
        first = first or steps.last
    for at, iteration in enumerate(filter(None, (first, steps.last))):
        yield line, {"t": at, "status": 200, "kind": KIND, "iteration": iteration._asdict()}


def read_records(
    files: Sequence[Entries], notes: list[str], intervals: list[Interval]
) -> Iterator[Record]:
    """In the files' order and in constant memory. Start-up spans are added to `intervals`."""
    seen, skipped, count = Seen(), Counter[Skipped](), 0
    stages = StageJoiner()
    for name, found in files:
        with naming(name):
            for span in (span for _, entry in found for span in _spans_in(entry)):
                if isinstance(span, Interval):
                    stages.add(span) if span.name in STAGES else intervals.append(span)
                elif isinstance(span, Skipped) or seen.is_repeat(span):
                    skipped[span if isinstance(span, Skipped) else Skipped.DUPLICATE] += 1
                else:
                    count += 1
                    yield from stages.join([span], now=None)
    yield from stages.join([], now=math.inf)
    if files and not count and not intervals:
        names = ", ".join(name for name, _ in files)
        raise TtftError(
            f"{names}: no span has a request's valid gen_ai.latency.* attributes or times"
        )
    if invalid := skipped[Skipped.INVALID]:
        notes.append(f"Left out {counted(invalid, 'span')} with impossible times.")
    if repeats := skipped[Skipped.DUPLICATE]:
        notes.append(f"Left out {counted(repeats, 'repeated span')}.")


def _spans_in(entry: Mapping[str, Any]) -> Iterator[Span]:
    return json_forms.spans_in(entry) if json_forms.holds_spans(entry) else records_in(entry)


def explain_records(records: Iterable[Record], config: Config, slices: int) -> Observed:
    """They come in order of finish."""
    history, start, end = History(slices=slices), math.inf, -math.inf
    engine, models = config.engines[0], set[str]()
    for second, together in itertools.groupby(records, lambda r: math.floor(r.finished_at)):
        by_pool = defaultdict(list)
        for record in together:
            model = engine.model or record.model or UNKNOWN_MODEL
            pool = Pool(model, record.role or engine.serving_role or Role.BOTH)
            is_untold = pool.role is Role.DECODE and not record.role
            by_pool[pool].append(_without_a_queue(record) if is_untold else record)
            start, end = min(start, record.arrived_at), max(end, record.finished_at)
        models |= {pool.model for pool in by_pool}
        if len(models) > MAX_MODELS:
            raise TtftError(f"the spans name over {MAX_MODELS} models; give those of fewer")
        history.advance(second)
        for pool, of_pool in by_pool.items():
            history.note_budgets(Subject(pool), second, config.budgets_for(pool.model))
            history.book(Subject(pool), second, _tally(of_pool, pool, config))

    window = Window(history.slices())
    models_seen, notes = window.report().models, []
    if UNKNOWN_MODEL in models and any(budget.model != "*" for budget in config.budgets):
        notes.append("These spans name no model, so budgets for particular models cannot apply.")
    if end < EARLIEST_UNIX_TIME:
        notes.append("Times of day count from the boot of the engine's host.")
        timeless = [replace(model, worst_stretch=None) for model in models_seen]
        return Observed(Report(timeless, notes=notes), {(): window})
    return Observed(Report(models_seen, start, end, notes=notes), {(): window})


def _without_a_queue(record: Record) -> Record:
    """A decode worker's queue holds its wait for KV, and this record does not say how much."""
    recast = Recast(Phase.UNATTRIBUTED, math.inf, math.inf, only_decodes=record.polled is not None)
    return record._replace(phases=in_order(recast.of_request(record.phases)))


def _tally(records: list[Record], pool: Pool, config: Config) -> Tally:
    tally = Tally()
    exact_entries.enter_unpolled(tally, records, config.budgets_for(pool.model))
    exact_entries.enter_details(tally, records)
    for reused, missed in filter(None, (record.cache_blocks for record in records)):
        if pool.role is not Role.DECODE:  # blocks stand in for tokens, as only the ratio is shown
            tally.counts.merge({Count.LOCAL_CACHE: reused, Count.COMPUTED: missed})
            tally.caveats.add(Caveat.CACHE_ESTIMATED)
    return tally
