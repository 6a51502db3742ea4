"""Recording and alerting rules. They hold no budget: that is read from the sidecar's metrics."""

from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.rules import backlog, budget, gateways, guilt, kubernetes, overview
from ttft_exporter.generate.rules.alert import CRITICAL, WARNING
from ttft_exporter.generate.rules.paging import paging_alerts
from ttft_exporter.generate.rules.platform_warnings import platform_warnings
from ttft_exporter.generate.rules.promql import (
    CAUSE_SECONDS,
    COUNT_SECONDS,
    FAST_SECONDS,
    SLOW_SECONDS,
    Group,
    Grouping,
    group,
)
from ttft_exporter.generate.rules.service_warnings import service_warnings


def rule_files(monitoring: Monitoring) -> dict[str, list[Group]]:
    """The groups of each file, by its stem."""
    s = Grouping(monitoring)
    # A group runs in order, so that an alert rests on this evaluation's figures, not the last's.
    paging = [
        *backlog.replicas(s),
        *backlog.queue(s),
        *budget.rates(s),
        *budget.burn(),
        *guilt.overrun(s),
        *guilt.guilty_phase(s),
        *(alert.rule(s, CRITICAL) for alert in paging_alerts(s)),
    ]
    warnings = {"service-warnings": service_warnings(s), "platform-warnings": platform_warnings(s)}
    files = {
        "ttft-budget": [
            group("budget", FAST_SECONDS, paging),
            # Evidence over five minutes, which only words an alert, need not be as fresh.
            group("causes", CAUSE_SECONDS, guilt.split(s) + guilt.queue_cause(s)),
        ],
        "ttft-overview": [
            group("counts", COUNT_SECONDS, budget.counts()),
            group("error-budget", SLOW_SECONDS, budget.error_budget(s)),
            group("overview", SLOW_SECONDS, overview.overview(s)),
            group("quantiles", SLOW_SECONDS, overview.quantiles(s)),
        ],
        "ttft-warnings": [
            group(name, SLOW_SECONDS, [alert.rule(s, WARNING) for alert in alerts])
            for name, alerts in warnings.items()
        ],
        "ttft-kubernetes": [
            group("kubernetes", SLOW_SECONDS, kubernetes.pod_starts(s) + kubernetes.workloads(s))
        ],
    }
    if monitoring.gateways:
        rules = gateways.vantage(s) + gateways.phases(s)
        files["ttft-gateways"] = [group("gateways", FAST_SECONDS, rules)]
    return files
