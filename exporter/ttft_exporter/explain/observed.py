"""What a source showed: its report, and the windows of history that the report is made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.text import percent
from ttft_exporter.series.grouping import LabelSet as LabelSet

LOW_COVERAGE = 0.9


@dataclass(frozen=True, slots=True)
class Observed:
    report: Report
    windows: Mapping[LabelSet, Window] = field(default_factory=dict)

    def noting(self, *notes: str) -> "Observed":
        return replace(self, report=replace(self.report, notes=[*self.report.notes, *notes]))


def side_by_side(parts: Mapping[LabelSet, Observed]) -> Observed:
    """Each part keeps its own models, under its labels."""
    return joined([_labelled(part, labels) for labels, part in parts.items()])


def joined(parts: Sequence[Observed]) -> Observed:
    reports = [part.report for part in parts]
    report = Report(
        [model for report in reports for model in report.models],
        min((report.start for report in reports if report.start is not None), default=None),
        max((report.end for report in reports if report.end is not None), default=None),
        {name: status for report in reports for name, status in report.engines.items()},
        sorted((s for report in reports for s in report.cold_starts), key=lambda s: s.ready_at),
        list(dict.fromkeys(note for report in reports for note in report.notes)),
    )
    return Observed(report, {k: window for part in parts for k, window in part.windows.items()})


def with_coverage(model: ModelReport, share: float) -> ModelReport:
    note = (
        f"There is no data for {percent(1 - share)} of the window: nothing was running, "
        "read or scraped. These figures are of the rest."
        if share < LOW_COVERAGE
        else None
    )
    notes = [*model.notes, note] if note else model.notes
    return replace(model, coverage=min(round(share, 6), 1.0), notes=notes)


def _labelled(part: Observed, labels: LabelSet) -> Observed:
    def named(replica: str) -> str:
        values = [value for _, value in labels]
        return "/".join(values if replica in ("", *values[-1:]) else [*values, replica])

    report = replace(
        part.report,
        models=[replace(m, labels={**dict(labels), **m.labels}) for m in part.report.models],
        engines={named(name): status for name, status in part.report.engines.items()},
        cold_starts=[replace(s, target=named(s.target)) for s in part.report.cold_starts],
    )
    return Observed(report, dict.fromkeys([labels], part.windows[()]) if report.models else {})
