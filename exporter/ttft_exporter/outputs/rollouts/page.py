"""A comparison as one HTML file."""

from ttft_exporter.diagnosis.rollouts.comparison import RolloutReport
from ttft_exporter.diagnosis.rollouts.findings import Ruling
from ttft_exporter.outputs.html.axes import Axis
from ttft_exporter.outputs.html.templating import render
from ttft_exporter.outputs.rollouts import tables

_MOODS = {Ruling.WORSE: "bad", Ruling.UNDECIDED: "warn", Ruling.BETTER: "good", Ruling.SAME: "good"}
# Intervals are drawn out to this many tolerances on either side of no change.
_REACH = 6


def render_comparison(comparison: RolloutReport) -> str:
    reach = _REACH * comparison.tolerance
    axis = Axis(-reach, reach, ())
    return render("comparison.html", comparison=comparison, tables=tables, moods=_MOODS, axis=axis)
