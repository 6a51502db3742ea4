"""The JSON form of a comparison. Its keys are public; one whose value is unknown is left out."""

from typing import Any

from ttft_exporter.diagnosis.rollouts.comparison import ModelComparison, RolloutReport
from ttft_exporter.diagnosis.rollouts.findings import PartResult
from ttft_exporter.model.sums import known
from ttft_exporter.outputs.as_json import VERSION
from ttft_exporter.outputs.rollouts.tables import totals


def comparison_json(comparison: RolloutReport) -> dict[str, Any]:
    before, after = (
        known({"source": name, "from": start, "to": end})
        for name, (start, end) in zip(comparison.names, comparison.periods, strict=True)
    )
    document = {
        "version": VERSION,
        "result": comparison.result,
        "tolerance": comparison.tolerance,
        "before": before,
        "after": after,
        "models": [_model(model) for model in comparison.models],
        "notes": list(comparison.notes) or None,
    }
    return known(document)


def _model(model: ModelComparison) -> dict[str, Any]:
    before, after = totals(model.before), totals(model.after)
    for trait, shift in model.traffic.items():
        before[trait], after[trait] = shift.before, shift.after
    fields = {
        "model": model.pool.model,
        "serving_role": model.pool.role,
        "labels": dict(model.labels) or None,
        "result": model.result,
        "phase": model.phase,
        "text": " ".join([model.headline, *model.remarks]),
        "phases": {finding.part: _finding(finding) for finding in model.findings} or None,
        "before": before or None,
        "after": after or None,
        "traffic_differs": [trait for trait, s in model.traffic.items() if s.differs] or None,
        "settings": {name: {"before": a, "after": b} for name, a, b in model.settings} or None,
    }
    return known(fields)


def _finding(finding: PartResult) -> dict[str, Any]:
    shown: dict[str, Any] = {
        "result": finding.result,
        "before": finding.before,
        "after": finding.after,
    }
    if change := finding.change:
        shown |= {
            "change": change.estimate,
            "interval": [change.low, change.high],
            "basis": finding.basis,
        }
    return shown
