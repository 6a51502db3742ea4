"""A report as text. It carries colour codes, which click strips unless it prints to a terminal."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

import click

from ttft_exporter.cold_starts import wording
from ttft_exporter.diagnosis.marks import MarkKind, find_marks
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.phases import COLOURS, Phase
from ttft_exporter.model.readings import Record
from ttft_exporter.model.status import State
from ttft_exporter.model.text import clock, duration, percent, printable
from ttft_exporter.outputs import layout
from ttft_exporter.outputs.html import story
from ttft_exporter.outputs.layout import Waterfall
from ttft_exporter.outputs.review import incidents, tables

SLOWEST_SHOWN, INCIDENTS_SHOWN, REPLICAS_SHOWN = 5, 10, 12
_LABEL, _AMOUNT = 14, 10


@dataclass(frozen=True, slots=True)
class Terminal:
    columns: int = 80
    unicode: bool = True

    def render(self, report: Report) -> str:
        head = [layout.window(report)] if layout.window(report) else []
        for name, status in report.engines.items():
            if status.state is not State.READY or status.problem:
                problem = f": {status.problem}" if status.problem else ""
                head += self.wrap(f"Engine {name} is {status.state}{problem}")
        cold_starts, left_out = wording.shown(report.cold_starts)
        for line in (*report.notes, *left_out):
            head += self.wrap(line)
        blocks = [head, *(list(self._model(model, report)) for model in report.models)]
        blocks += [list(self._start(start)) for start in cold_starts]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _model(self, report: ModelReport, whole: Report) -> Iterator[str]:
        verdict, colour = report.verdict, {"bad": "red", "good": "green"}.get(report.verdict.mood)
        yield click.style(printable(report.title), bold=True)
        state = self.wrap(incidents.state_now(report))
        if report.ongoing:
            yield from (click.style(line, fg="red", bold=True) for line in state)
        yield from (click.style(line, fg=colour, bold=True) for line in self.wrap(verdict.headline))
        yield from () if report.ongoing else state
        yield from self.wrap(
            verdict.advice_beside_incidents if report.incidents else verdict.advice
        )
        if doubt := verdict.in_doubt:
            yield from (click.style(line, fg="yellow") for line in self.wrap(doubt.text))
            if doubt.flag:  # never wrapped, so that it can be pasted
                yield f"  {printable(doubt.flag)}"
        yield from self._incidents(report)
        yield from self._events(report, whole)
        yield from self._review(report)
        if replicas := tables.replica_table(report):
            yield from self._table(replace(replicas, rows=replicas.rows[:REPLICAS_SHOWN]))
            yield from _more(len(replicas.rows) - REPLICAS_SHOWN, "more")
        waterfalls = layout.waterfalls(report)
        scale = layout.scale([waterfall.total for waterfall in waterfalls], report.budget)
        for waterfall in waterfalls:
            yield ""
            yield from self._waterfall(waterfall, report, scale)
        yield ""
        for label, text in layout.facts(report):
            yield from self.wrap(text, f"  {label:<{_LABEL}}")
        if report.slowest:
            yield "\nSlowest requests"
            for record in report.slowest[:SLOWEST_SHOWN]:
                yield from self._request(record, report)
        for note in report.notes:
            yield from self.wrap(note, "Note: ")

    def _incidents(self, report: ModelReport) -> Iterator[str]:
        if not (found := report.incidents):
            return
        largest = sorted(found, key=lambda e: (e.is_ongoing, e.score.breaches), reverse=True)
        yield "\nIncidents, latest first" if found[1:] else "\nIncident"
        for episode in found:
            if episode in largest[:INCIDENTS_SHOWN]:
                yield f"  {incidents.when(episode, report)}"
                yield from self.wrap(incidents.what_happened(episode, report), "    ")
        yield from _more(len(found) - INCIDENTS_SHOWN, "smaller")

    def _events(self, report: ModelReport, whole: Report) -> Iterator[str]:
        """Starts have a block of their own, and a review of days has its tables."""
        marks = [] if report.review else find_marks(report, whole.cold_starts)
        marks = [mark for mark in marks if mark.kind is not MarkKind.START][-INCIDENTS_SHOWN:]
        if marks:
            yield "\nEvents"
        for entry in (story.of_mark(mark, report) for mark in marks):
            yield f"  {entry.when}"
            yield from self.wrap(f"{entry.title}. {entry.text}", "    ")

    def _review(self, report: ModelReport) -> Iterator[str]:
        if report.review:
            yield ""
        for label, text in tables.review_facts(report):
            yield from self.wrap(text, f"  {label:<{_LABEL}}")
        for table in filter(None, (tables.day_table(report), tables.spending_table(report))):
            yield from self._table(table)

    def _table(self, table: tables.TextTable) -> Iterator[str]:
        lines = [[printable(cell) for cell in row] for row in (table.head, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        yield f"\n{table.title}"
        for name, *figures in lines:
            cells = (cell.rjust(width) for cell, width in zip(figures, widths[1:], strict=True))
            yield f"  {name:<{widths[0]}}  {'  '.join(cells)}".rstrip()

    def _start(self, start: ColdStart) -> Iterator[str]:
        yield from (click.style(line, bold=True) for line in self.wrap(wording.headline(start)))
        width = self._bar_width()
        for bar in wording.bars(start):
            first = min(round(bar.start * width), width - 1)
            cells = round((bar.start + bar.width) * width) - first
            drawn = self._paint(Phase.COLD_START, "█#" if cells > 0 else "▏|") * max(cells, 1)
            amount = f"{duration(bar.seconds):>{_AMOUNT}} {percent(bar.width):>6}"
            yield f"  {bar.step:<{_LABEL}}{amount}  {' ' * first}{drawn}"
        for line in (*wording.advice(start), *wording.remarks(start)):
            yield from self.wrap(line)

    def _waterfall(self, waterfall: Waterfall, report: ModelReport, scale: float) -> Iterator[str]:
        width = self._bar_width()
        budget_at = round(report.budget.ttft / scale * width)
        yield waterfall.title
        for bar in waterfall.bars:
            cells = [" "] * (width + 1)
            if budget_at <= width:
                cells[budget_at] = "┊" if self.unicode else ":"
            first = min(round(bar.start / scale * width), width - 1)
            last = round((bar.start + bar.seconds) / scale * width)
            for index in range(first, last):
                cells[index] = self._paint(bar.phase, "▓#" if index == budget_at else "█#")
            if last <= first and bar.seconds >= 0.0005:
                cells[first] = self._paint(bar.phase, "▏|")
            amount = duration(bar.seconds).rjust(_AMOUNT)
            yield f"  {bar.phase:<{_LABEL}}{amount}  {''.join(cells)} {bar.remark}".rstrip()
        total = f"  {'= TTFT':<{_LABEL}}{duration(waterfall.total):>{_AMOUNT}}"
        yield f"{click.style(total, bold=True)}  {waterfall.against(report.budget)}"

    def _request(self, record: Record, report: ModelReport) -> Iterator[str]:
        waterfall = Waterfall.of("", record.phases, report.budget)
        cells = self._bar_width() / max(report.slowest[0].ttft, 1e-6)
        strip = "".join(
            # Letters keep the phases apart without colour.
            self._paint(bar.phase, bar.phase[0] * 2)
            * (round((bar.start + bar.seconds) * cells) - round(bar.start * cells))
            for bar in waterfall.bars
        )
        yield f"  {clock(record.arrived_at):<{_LABEL}}{duration(record.ttft):>{_AMOUNT}}  {strip}"
        yield from self.wrap(layout.request_details(record), "    ")

    def _bar_width(self) -> int:
        return max(min(self.columns, 110) - _LABEL - _AMOUNT - 22, 16)

    def _paint(self, phase: Phase, glyphs: str) -> str:
        red, green, blue = bytes.fromhex(COLOURS[phase][1:])
        return click.style(glyphs[0 if self.unicode else 1], fg=(red, green, blue))

    def wrap(self, text: str, lead: str = "") -> list[str]:
        return textwrap.wrap(
            printable(text),
            max(min(self.columns, 110), 40),
            initial_indent=lead,
            subsequent_indent=" " * len(lead),
            break_on_hyphens=False,
            break_long_words=False,
        )


def _more(count: int, kind: str) -> list[str]:
    return [f"  and {count:,} {kind}; --json has them all."] if count > 0 else []
