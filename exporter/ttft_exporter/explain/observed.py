"""What a source showed: its report, and the windows of history that the report is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ttft_exporter.diagnosis.report import Report
from ttft_exporter.diagnosis.window import Window

LabelSet = tuple[tuple[str, str], ...]  # as `ModelReport.labels` has them; () if there is one set


@dataclass(frozen=True, slots=True)
class Observed:
    report: Report
    windows: Mapping[LabelSet, Window] = field(default_factory=dict)

    def noting(self, *notes: str) -> "Observed":
        return replace(self, report=replace(self.report, notes=[*self.report.notes, *notes]))
