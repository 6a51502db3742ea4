"""How a series or a column looks, as Grafana's field properties."""

from collections.abc import Mapping
from typing import Any

from ttft_exporter.model.phases import COLOURS
from ttft_exporter.model.status import State

Style = Mapping[str, Any]

# Good is blue rather than green, which many cannot tell from red. Words go with each.
GOOD, DOUBTFUL, BAD, NEUTRAL = "blue", "orange", "red", "text"
GREY = "#8E8E8E"
PLAIN = ("blue", GREY, "purple")  # for series that are no phase


def coloured(colour: str) -> Style:
    return {"color": {"mode": "fixed", "fixedColor": colour}}


def steps(below: str, *rises: tuple[float, str]) -> Style:
    """One colour, and then each of the others from its value up."""
    levels = [{"value": value, "color": colour} for value, colour in ((None, below), *rises)]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": levels}}


def worded(words: Mapping[Any, tuple[str, str]]) -> Style:
    """Shows each of these values as a text, in its own colour if it is given one."""
    shown = {
        str(value): {"text": text, "index": index} | ({"color": colour} if colour else {})
        for index, (value, (text, colour)) in enumerate(words.items())
    }
    return {"mappings": [{"type": "value", "options": shown}]}


def linked(title: str, url: str) -> Style:
    return {"links": [{"title": title, "url": url}]}


def wide(pixels: int) -> Style:
    return {"custom.width": pixels}


LIMIT: Style = {
    **coloured(NEUTRAL),
    "custom.fillOpacity": 0,
    "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
    "custom.stacking": {"mode": "none"},
}
TOTAL = coloured(NEUTRAL)
COLOURED_TEXT: Style = {"custom.cellOptions": {"type": "color-text"}}
# Grafana 12 renamed the first to the second.
HIDDEN: Style = {"custom.hidden": True, "custom.hideFrom.viz": True}
FILLED_CELL: Style = {"custom.cellOptions": {"type": "color-background", "mode": "basic"}}

PHASES: Mapping[str, Style] = {phase.value: coloured(colour) for phase, colour in COLOURS.items()}
STATE_COLOURS = {
    State.READY: GOOD,
    State.STARTING: DOUBTFUL,
    State.SLEEPING: GREY,
    State.STALLED: BAD,
    State.DOWN: "dark-red",
    State.UNREADABLE: "purple",
}
STATES: Mapping[str, Style] = {state.value: coloured(c) for state, c in STATE_COLOURS.items()}
STATE_CELL: Style = {
    **worded({state: (state.value, colour) for state, colour in STATE_COLOURS.items()}),
    **COLOURED_TEXT,
}
QUANTILES: Mapping[str, Style] = {
    "p50": coloured(GREY),
    "p95": coloured(GOOD),
    "p99": coloured("purple"),
}
