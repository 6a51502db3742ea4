"""Sets what the product predicts from a trial's five minutes against the trial's reruns."""

from typing import NamedTuple

from harness.capacity.estimates import watched_by_the_product
from harness.capacity.peers import Measured
from ttft_exporter.capacity.variants import Variant
from ttft_exporter.diagnosis.planning import Plan, plan


class Score(NamedTuple):
    scenario: object
    error: float | None  # of the top rate, as a share; None if it declined
    is_in_bounds: bool
    p95_errors: list  # at each rate: ours, or None; by utilisation; by M/M/c


def score(trial, *, with_p95=True, **watching):
    scenario = trial.scenario
    window = watched_by_the_product(scenario.deployment, trial.watched, **watching).window()
    (report,) = window.report().models
    (log,) = window.ticks(report.pool).values()
    rate, errors = scenario.traffic.rate, []
    measured = Measured.of(log, scenario.deployment.slots, rate, trial.watched.p95)
    for other, p95 in trial.p95s.items() if with_p95 else ():
        made = plan(window, report, Variant(traffic=other / rate), None)
        ours = made.after.quantiles["p95"] / p95 - 1 if isinstance(made, Plan) else None
        peers = measured.by_utilisation(other), measured.by_mmc(other)
        errors.append((ours, *(predicted / p95 - 1 for predicted in peers)))
    if not (headroom := report.outlook.headroom):
        return Score(scenario, None, False, errors)
    low, high = headroom.bounds
    return Score(scenario, headroom.most / trial.top - 1, low <= trial.top <= high, errors)
