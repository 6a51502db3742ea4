"""Cheap queries that show, minute by minute, when a fleet's requests were slow."""

import contextlib
import math
from collections.abc import Iterable

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.series.promql import one_of, selecting
from ttft_exporter.series.resolution import Signal
from ttft_exporter.sources.prometheus import Grid, Prometheus

SLOWEST_SCRAPE = 60


def breach_signal(monitoring: Monitoring) -> Signal:
    """As the sidecars judged them."""
    by = (*monitoring.group_by, "model_name", "budget", "vantage")
    slow, every = (selecting(m, monitoring.selector) for m in (c.BREACHES, c.BUDGET_REQUESTS))
    return Signal(_a_minute(slow, by, SLOWEST_SCRAPE), _a_minute(every, by, SLOWEST_SCRAPE))


def histogram_signal(
    prometheus: Prometheus,
    monitoring: Monitoring,
    survey: Grid,
    histogram: str,
    budgets: Iterable[float],
    interval: int = SLOWEST_SCRAPE,
) -> Signal:
    """By the bucket bounds on either side of each budget, which is in the histogram's unit."""
    buckets, bounds = f"{histogram}_bucket", dict[str, float]()
    series = selecting(buckets, monitoring.selector)
    # The second reads every sample, so it is only for series that fall between the instants.
    found = prometheus.series(f"count by (le) ({series})", survey) or prometheus.series(
        f"count by (le) (last_over_time({series}[{survey.step_ms}ms]))", survey
    )
    for labels, _ in found:
        with contextlib.suppress(ValueError):
            bounds[labels.get("le", "")] = float(labels.get("le", ""))
    near = set[float]()
    for budget in budgets:
        near.add(max((b for b in bounds.values() if b <= budget), default=math.inf))
        near.add(min((b for b in bounds.values() if b >= budget), default=math.inf))
    wanted = one_of("le", (text for text, bound in bounds.items() if bound in near))
    by = (*monitoring.group_by, "model_name")
    every = _a_minute(selecting(f"{histogram}_count", monitoring.selector), by, interval)
    quick = _a_minute(selecting(buckets, wanted, monitoring.selector), (*by, "le"), interval)
    return Signal(f"{every} - ignoring (le) group_right () {quick}", every)


def silence_signal(
    monitoring: Monitoring, histogram: str, interval: int = SLOWEST_SCRAPE
) -> Signal:
    """The first tokens that silent replicas would have given: a stall among others that serve."""
    by = (*monitoring.group_by, "model_name")
    counts = selecting(f"{histogram}_count", monitoring.selector)
    rate, per = _rate(counts, interval), f"by ({', '.join(by)})"
    missing = f"60 * count {per} ({rate} == 0) * avg {per} ({rate} > 0)"
    return Signal(missing, _a_minute(counts, by, interval))


def _a_minute(series: str, by: Iterable[str], interval: int) -> str:
    return f"(60 * sum by ({', '.join(by)}) ({_rate(series, interval)}))"


def _rate(series: str, interval: int) -> str:
    return f"rate({series}[{max(60, math.ceil(2.2 * interval))}s])"
