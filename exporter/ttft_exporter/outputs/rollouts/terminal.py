"""A comparison as text, with colour codes that click strips unless it prints to a terminal."""

import textwrap
from collections.abc import Iterator, Sequence

import click

from ttft_exporter.diagnosis.rollouts.comparison import ModelComparison, RolloutReport
from ttft_exporter.diagnosis.rollouts.findings import Ruling
from ttft_exporter.model.text import printable
from ttft_exporter.outputs.rollouts import tables

_COLOURS = {Ruling.WORSE: "red", Ruling.UNDECIDED: "yellow", Ruling.BETTER: "green"}


def comparison_text(comparison: RolloutReport, columns: int) -> str:
    width = max(min(columns, 110), 40)
    head = [f"{side + ':':<8}{printable(name)}" for side, name in tables.sides(comparison)]
    head += [line for note in comparison.notes for line in _wrapped(note, width)]
    blocks = [head, *(list(_model(model, width)) for model in comparison.models)]
    return "\n\n".join("\n".join(block) for block in blocks)


def _model(model: ModelComparison, width: int) -> Iterator[str]:
    yield click.style(printable(tables.title(model)), bold=True)
    for line in _wrapped(model.headline, width):
        yield click.style(line, fg=_COLOURS.get(model.result), bold=True)
    for remark in model.remarks:
        yield from _wrapped(remark, width)
    if model.findings:
        rows = [("  " + name, *rest) for name, *rest in map(tables.cells, model.findings)]
        titles, *lines = _aligned([tables.FINDING_TITLES, *rows])
        yield from ("", titles)
        for line, finding in zip(lines, model.findings, strict=True):
            yield click.style(line, fg=_COLOURS.get(finding.result))
    rows = []
    for heading, pairs in tables.pairs(model).items():
        rows += [("", "", ""), (heading, "Before", "After")]
        rows += [("  " + name, before, after) for name, before, after in pairs]
    yield from _aligned(rows)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    shown = [list(map(printable, row)) for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*shown, strict=True))
    for name, *cells in shown:
        yield "  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip()


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, break_on_hyphens=False, break_long_words=False)
