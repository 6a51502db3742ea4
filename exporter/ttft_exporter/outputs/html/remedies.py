"""Gives sized remedies and low headroom their place at the top of a card."""

from dataclasses import replace

from ttft_exporter.capacity.outlook import SPARE
from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.diagnosis.sizing import wording
from ttft_exporter.outputs.html.situation import TO_DO, Situation, Urgency


def unsized(report: ModelReport) -> ModelReport:
    """The advice ends with a summary of the remedies, which a page lists in full."""
    outlook, verdict, engine = report.outlook, report.verdict, report.gauges.engine
    if not outlook.remedies:
        return report
    advice = verdict.advice.removesuffix(wording.first_remedies(outlook, engine))
    return replace(report, verdict=replace(verdict, advice=advice.strip()))


def with_remedies(now: Situation, report: ModelReport) -> Situation:
    if now.urgency is Urgency.NOT_SERVING or report.gauges.absent:
        return now
    outlook, headroom = report.outlook, report.outlook.headroom
    if headroom and headroom.ratio < SPARE and now.mood == "good":
        rest = [(label, text) for label, text in now.said if label]
        now = Situation(
            Urgency.AT_RISK,
            "Low headroom",
            f"{now.headline} {wording.warning(headroom)}",
            [*rest, ("Load", wording.load(headroom))],
        )
    if not outlook.remedies:
        return now
    if outlook.is_precaution:
        aim = "leave more room"
    else:
        aim = "be enough" if now.mood == "bad" and not report.has_recovered else "have been enough"
        if report.has_recovered and (report.incidents or ())[1:]:
            aim += " in the largest incident"
    lead = f"By an estimate, {'any one of these' if outlook.remedies[1:] else 'this'} would {aim}:"
    action = " ".join([*(text for label, text in now.said if label == TO_DO), lead])
    return replace(
        now,
        said=[(TO_DO, action), *(said for said in now.said if said[0] != TO_DO)],
        remedies=[wording.remedy_text(each, report.gauges.engine) for each in outlook.remedies],
    )
