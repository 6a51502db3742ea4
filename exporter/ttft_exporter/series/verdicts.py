"""A report's verdict as series that add up over replicas, and such series read back."""

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.incidents import Reported
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Pool
from ttft_exporter.series.view import View

WINDOW_SECONDS = 300  # of each verdict, and of the alert
Row = tuple[list[str], float]


def verdict_rows(report: ModelReport) -> list[Row]:
    """Every phase that overran is there, since another may lead once replicas are added up."""
    verdict = report.verdict
    if verdict.stalled or report.judged is None:
        return []
    guilty = verdict.phase or Phase.UNATTRIBUTED
    lost = dict(report.judged.overruns)
    if verdict.early:  # the slow requests have not finished, so they have no overrun yet
        lost = {guilty: sum(moment.waiting_seconds or 0 for moment in report.timeline)}
    rows = []
    for phase, seconds in lost.items():
        labels = {
            "target": report.labels.get("probe", ""),
            "model_name": report.pool.model,
            "serving_role": report.pool.role,
            "budget": report.budget.name,
            "vantage": report.vantage,
            "phase": phase,
            "cause": verdict.cause or "" if phase is guilty else "",
            "advice": verdict.remedy if phase is guilty else "",
            "basis": "backlog" if verdict.early else "overrun",
            "doubt": ",".join(verdict.doubts),
        }
        if seconds > 0:
            rows.append(([labels[name] for name in c.VERDICT.labels], seconds))
    return rows


def leading_causes(verdicts: View) -> dict[Pool, Reported]:
    """For each phase that some sidecar found guilty, the cause that lost the most time."""
    causes = {str(cause): cause for cause in Cause}  # a newer sidecar may know more
    return {
        pool: {
            phase: causes.get(max(seconds, key=seconds.__getitem__))
            for phase in Phase
            if (seconds := of_pool.where(phase=phase).by(c.VERDICT, "cause"))
        }
        for pool, of_pool in verdicts.by_pool().items()
    }
