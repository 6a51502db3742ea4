"""A report's verdict as series that add up over replicas, and such series read back."""

from collections.abc import Mapping

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.advice import SLOW_RANKS, Cause
from ttft_exporter.diagnosis.incidents import Reported
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.sizing.wording import own_remedy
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
    sized = "" if report.outlook.is_precaution else own_remedy(report.outlook, report.gauges.engine)
    remedy, rows = f"{verdict.remedy} {sized}".rstrip(), []
    for phase, seconds in lost.items():
        labels = {
            "target": report.labels.get("probe", ""),
            "model_name": report.pool.model,
            "serving_role": report.pool.role,
            "budget": report.budget.name,
            "vantage": report.vantage,
            "phase": phase,
            "cause": verdict.cause or "" if phase is guilty else "",
            "advice": remedy if phase is guilty else "",
            "basis": "backlog" if verdict.early else "overrun",
            "doubt": ",".join(verdict.doubts),
        }
        if seconds > 0:
            rows.append(([labels[name] for name in c.VERDICT.labels], seconds))
    return rows


def leading_causes(
    verdicts: Mapping[float, View], pool: Pool, since: float, until: float
) -> Reported:
    """For each phase that some sidecar found guilty, the cause that lost the most time.

    `verdicts` are by the time at which they were given.
    """
    given = (view for at, view in verdicts.items() if since < at <= until + WINDOW_SECONDS)
    rows = [row for view in given for row in view.rows(c.VERDICT)]
    of_pool = View({c.VERDICT.name: rows}).by_pool().get(pool, View())
    return {phase: found for phase in Phase if (found := _leading(of_pool.where(phase=phase)))}


def verdicts_on_ranks(gauges: View) -> View:
    """All else that a sidecar's verdict rests on is in its series."""
    given = gauges.only(c.VERDICT).where(vantage="engine").rows(c.VERDICT)
    rows = [row for row in given if row[0].get("advice", "").startswith(SLOW_RANKS)]
    return View({c.VERDICT.name: rows})


def _leading(verdicts: View) -> tuple[Cause | None, str] | None:
    if not (by_cause := verdicts.by(c.VERDICT, "cause")):
        return None
    name = max(by_cause, key=by_cause.__getitem__)
    by_advice = verdicts.grouped("cause")[name,].by(c.VERDICT, "advice")
    causes = {str(cause): cause for cause in Cause}  # a newer sidecar may know more
    return causes.get(name), max(by_advice, key=by_advice.__getitem__)
