"""The status page's picture over time: phases stacked against the budget, the backlog below."""

from collections.abc import Iterator, Sequence

from ttft_exporter.diagnosis.report import Moment
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import COLOURS, Phase
from ttft_exporter.model.text import clock, duration
from ttft_exporter.outputs import layout

# Heights in pixels. Widths are percentages, so that the text keeps its size on any screen.
PHASES_TOP, PHASES_BASE, BACKLOG_TOP, BACKLOG_BASE, HEIGHT = 16, 136, 164, 200, 218


def timeline(moments: Sequence[Moment], start: float, end: float, budget: Budget) -> str:
    start, end = min(start, moments[0].start), max(end, moments[-1].end)
    totals = [sum(m.split.means().values()) for m in moments if m.split.requests]
    scale = layout.scale(totals, budget) if totals else budget.ttft
    deepest = max(map(_waiting, moments))
    shapes = [
        shape for moment in moments for shape in _column(moment, start, end, scale, max(deepest, 1))
    ]
    if budget.ttft <= scale:
        y = PHASES_BASE - budget.ttft / scale * (PHASES_BASE - PHASES_TOP)
        shapes.append(f'<line class="budget" x2="100%" y1="{y:.1f}" y2="{y:.1f}"/>')
        label = f"budget {duration(budget.ttft)}"
        shapes.append(f'<text x="100%" y="{y - 5:.1f}" text-anchor="end">{label}</text>')
    legend = "".join(
        f'<span><i style="background:{COLOURS[phase]}"></i>{phase}</span>'
        for phase in Phase
        if any(phase in moment.split.phases for moment in moments)
    )
    peak = f"mean TTFT, at most {duration(max(totals))}" if totals else "no request finished"
    is_watched = any(moment.waiting_seconds is not None for moment in moments)
    backlog = f"mean requests waiting, at most {round(deepest, 1):g}" if is_watched else ""
    return f"""<h3>Over time, by when requests finished</h3>
<svg height="{HEIGHT}" role="img" aria-label="Mean TTFT by phase and requests waiting, over time">
<line class="rule" x2="100%" y1="{PHASES_BASE}" y2="{PHASES_BASE}"/>
<line class="rule" x2="100%" y1="{BACKLOG_BASE}" y2="{BACKLOG_BASE}"/>
{"".join(shapes)}
<text y="{PHASES_TOP - 5}">{peak}</text>
<text y="{BACKLOG_TOP - 5}">{backlog}</text>
<text y="{HEIGHT - 2}">{clock(start)}</text>
<text x="100%" y="{HEIGHT - 2}" text-anchor="end">{clock(end)} UTC</text>
</svg><div class="legend">{legend}</div>"""


def _waiting(moment: Moment) -> float:
    return (moment.waiting_seconds or 0) / (moment.end - moment.start)


def _column(
    moment: Moment, start: float, end: float, scale: float, deepest: float
) -> Iterator[str]:
    left = (moment.start - start) / (end - start)
    width = (moment.end - moment.start) / (end - start)

    def box(base: float, height: float, phase: Phase, hint: str) -> str:
        return (
            f'<rect x="{left:.2%}" width="{width * 0.85:.2%}" y="{base - height:.1f}" '
            f'height="{height:.1f}" fill="{COLOURS[phase]}">'
            f"<title>{clock(moment.start)} {hint}</title></rect>"
        )

    base: float = PHASES_BASE
    for phase, seconds in moment.split.means().items():
        height = seconds / scale * (PHASES_BASE - PHASES_TOP)
        yield box(base, height, phase, f"{phase} {duration(seconds)}")
        base -= height
    if waiting := _waiting(moment):
        height = waiting / deepest * (BACKLOG_BASE - BACKLOG_TOP)
        yield box(BACKLOG_BASE, height, Phase.QUEUE, f"{waiting:.1f} waiting")
