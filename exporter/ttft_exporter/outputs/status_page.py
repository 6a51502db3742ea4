"""The status page and the HTML report: one document, with no script and nothing to fetch."""

from collections.abc import Iterator, Mapping
from html import escape
from importlib.resources import files

from ttft_exporter.cold_starts import wording
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.model.cold_start import ColdStart
from ttft_exporter.model.phases import COLOURS, Phase
from ttft_exporter.model.status import State
from ttft_exporter.model.text import clock, duration, percent, printable
from ttft_exporter.outputs import layout
from ttft_exporter.outputs.gate import is_surely_bad
from ttft_exporter.outputs.layout import Bar, Waterfall
from ttft_exporter.outputs.timeline import timeline

REFRESH_SECONDS = 5
_MOODS = {State.READY: "good", State.STARTING: "", State.SLEEPING: ""}
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def render_status_page(report: Report, links: Mapping[str, str | None] | None = None) -> str:
    """With links (label to address; None for the present view) it is live and reloads."""
    style = files(__package__).joinpath("status_page.css").read_text()
    refresh = f'<meta http-equiv="refresh" content="{REFRESH_SECONDS}">' if links else ""
    navigation = "".join(
        f'<a href="{escape(to)}">{label}</a>' if to else f'<a aria-current="page">{label}</a>'
        for label, to in (links or {}).items()
    )
    probably = "Probably over budget: " if any(m.verdict.is_bad for m in report.models) else ""
    state = "Over budget: " if is_surely_bad(report) else probably
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">{refresh}
<link rel="icon" href="data:,">
<title>{state}TTFT budget</title><style>{style}</style></head>
<body><header><h1>TTFT budget</h1><span class="faint">{layout.window(report)}</span>
<nav>{navigation}</nav></header>
{"".join(_engines(report))}
{"".join(line for model in report.models for line in _model(model, report))}
{"".join(line for start in wording.shown(report.cold_starts)[0] for line in _start(start))}
</body></html>
"""


def _text(text: str) -> str:
    return escape(printable(text))


def _engines(report: Report) -> Iterator[str]:
    for name, status in report.engines.items():
        mood = _MOODS.get(status.state, "bad")
        problem = f": {_text(status.problem)}" if status.problem else ""
        yield f'<p>Engine {_text(name)} is <b class="{mood}">{status.state}</b>{problem}</p>'
    for line in (*report.notes, *wording.shown(report.cold_starts)[1]):
        yield f'<p class="faint">{_text(line)}</p>'


def _model(report: ModelReport, whole: Report) -> Iterator[str]:
    verdict, mood = report.verdict, report.verdict.mood
    yield f"<section><h2>{_text(report.title)}</h2>"
    yield f'<p class="headline {mood}">{_text(verdict.headline)}</p><p>{_text(verdict.advice)}</p>'
    if doubt := verdict.in_doubt:
        flag = f"<code>{_text(doubt.flag)}</code>" if doubt.flag else ""
        yield f'<p class="doubt">{_text(doubt.text)}{flag}</p>'
    waterfalls = layout.waterfalls(report)
    scale = layout.scale([waterfall.total for waterfall in waterfalls], report.budget)
    for waterfall in waterfalls:
        yield from _waterfall(waterfall, report, scale)
    has_any = any(m.split.requests or m.waiting_seconds is not None for m in report.timeline)
    if has_any and whole.start is not None and whole.end is not None:
        yield timeline(report.timeline, whole.start, whole.end, report.budget)
    yield "<dl>"
    yield from (f"<dt>{label}</dt><dd>{_text(text)}</dd>" for label, text in layout.facts(report))
    yield "</dl>"
    if report.slowest:
        yield from _slowest(report)
    yield from (f'<p class="faint">{_text(note)}</p>' for note in report.notes)
    yield "</section>"


def _start(start: ColdStart) -> Iterator[str]:
    yield f'<section><h2>{_text(wording.headline(start))}</h2><table class="steps">'
    for bar in wording.bars(start):
        drawn = _bar(f"{bar.step}: {percent(bar.width)}", bar.start, bar.width, Phase.COLD_START)
        yield _row(bar.step, bar.seconds, f'<div class="track">{drawn}</div>')
    yield "</table>"
    yield from (f"<p>{_text(line)}</p>" for line in wording.advice(start))
    yield from (f'<p class="faint">{_text(line)}</p>' for line in wording.remarks(start))
    yield "</section>"


def _waterfall(waterfall: Waterfall, report: ModelReport, scale: float) -> Iterator[str]:
    yield f'<h3>{waterfall.title}</h3><table class="waterfall">'
    for bar in waterfall.bars:
        yield _row(bar.phase, bar.seconds, _track((bar,), report, scale))
    remarks = [f"{bar.phase} is {bar.remark}" for bar in waterfall.bars if bar.remark]
    summary = "; ".join([waterfall.against(report.budget), *remarks])
    yield _row("TTFT", waterfall.total, f'<span class="faint">{escape(summary)}</span>', "total")
    yield "</table>"


def _slowest(report: ModelReport) -> Iterator[str]:
    scale = layout.scale([record.ttft for record in report.slowest], report.budget)
    yield '<h3>Slowest requests</h3><table class="slowest">'
    for record in report.slowest:
        bars = Waterfall.of("", record.phases, report.budget).bars
        details = f'<div class="details faint">{_text(layout.request_details(record))}</div>'
        track = _track(bars, report, scale)
        yield _row(clock(record.arrived_at), record.ttft, track + details)
    yield "</table>"


def _row(label: str, seconds: float, content: str, kind: str = "") -> str:
    return (
        f'<tr class="{kind}"><th scope="row">{label}</th>'
        f'<td class="amount">{duration(seconds)}</td><td>{content}</td></tr>'
    )


def _track(bars: tuple[Bar, ...], report: ModelReport, scale: float) -> str:
    drawn = "".join(_bar(b.phase, b.start / scale, b.seconds / scale, b.phase) for b in bars)
    if report.budget.ttft <= scale:
        left = report.budget.ttft / scale
        drawn += f'<div class="limit" title="budget" style="left:{left:.2%}"></div>'
    return f'<div class="track">{drawn}</div>'


def _bar(title: str, left: float, width: float, phase: Phase) -> str:
    return (
        f'<div class="bar" title="{escape(title)}" style="left:{left:.2%};'
        f'width:{width:.2%};background:{COLOURS[phase]}"></div>'
    )
