"""The plan in the terminal: the answer, the chart, and the report for the changed case."""

from collections.abc import Sequence

import click

from ttft_exporter.diagnosis.planning import NoPlan, Plan
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.model.text import printable
from ttft_exporter.outputs.plan import answer, refusal
from ttft_exporter.outputs.plan.chart import chart
from ttft_exporter.outputs.terminal import Terminal


def render_text(plans: Sequence[Plan | NoPlan], watched: Report, terminal: Terminal) -> str:
    notes = [*watched.notes, *(refusal(plan) for plan in plans if isinstance(plan, NoPlan))]
    blocks = [terminal.render(Report((), watched.start, watched.end, notes=notes))]
    for plan in plans:
        if isinstance(plan, Plan):
            title = click.style(printable(plan.after.title), bold=True)
            blocks.append("\n".join([title, *terminal.wrap(" ".join(answer(plan)))]))
            blocks.append("\n".join(chart(plan, terminal.columns, unicode=terminal.unicode)))
            blocks.append(terminal.render(Report([plan.after])).partition("\n")[2])
    return "\n\n".join(filter(None, blocks))
