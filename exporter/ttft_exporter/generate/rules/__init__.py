"""Recording and alerting rules. They hold no budget: that is read from the sidecar's metrics."""

from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.rules import (
    backlog,
    budget,
    capacity,
    gateways,
    kubernetes,
    outages,
    overview,
    paging,
    peers,
    verdicts,
)
from ttft_exporter.generate.rules.alert import CRITICAL, WARNING
from ttft_exporter.generate.rules.platform_warnings import platform_warnings
from ttft_exporter.generate.rules.promql import COUNT_SECONDS, SLOW_SECONDS, Group, Grouping, group
from ttft_exporter.generate.rules.service_warnings import (
    phase_limits,
    replica_means,
    service_warnings,
)


def rule_files(monitoring: Monitoring) -> dict[str, list[Group]]:
    """The groups of each file, by its stem. Mimir takes at most 20 rules in a group."""
    s, fast = Grouping(monitoring), monitoring.interval
    # A group runs in order, so that an alert rests on this evaluation's figures, not the last's.
    to_a_page = [
        *backlog.queue(s),
        *paging.shares_now(s),
        *paging.reasons(s),
        paging.burn(s).rule(s, CRITICAL),
    ]
    to_a_verdict = [
        *verdicts.overrun(s),
        *verdicts.verdict(s),
    ]
    warnings = {
        "service-warnings": [
            *phase_limits(s),
            *replica_means(s),
            *(alert.rule(s, WARNING) for alert in service_warnings(s)),
            capacity.headroom_low(s).rule(s, WARNING),
        ],
        "platform-warnings": [alert.rule(s, WARNING) for alert in platform_warnings(s)],
    }
    files = {
        "ttft-budget": [
            *outages.groups(s),
            group("budget", fast, budget.limits(s) + budget.shares(s) + budget.bounds(s)),
            group("peers", fast, peers.replicas(s) + peers.work(s) + peers.fleet_causes(s)),
            group("capacity", fast, capacity.headroom(s)),
            group("verdicts", fast, to_a_verdict),
            group("paging", fast, to_a_page),
            group("split", SLOW_SECONDS, overview.split(s)),
        ],
        "ttft-overview": [
            group("counts", COUNT_SECONDS, budget.counts()),
            group("error-budget", SLOW_SECONDS, budget.error_budget(s)),
            group("overview", SLOW_SECONDS, overview.overview(s)),
            group("quantiles", SLOW_SECONDS, overview.quantiles(s)),
        ],
        "ttft-warnings": [group(name, SLOW_SECONDS, rules) for name, rules in warnings.items()],
        "ttft-kubernetes": kubernetes.groups(s),
    }
    if monitoring.gateways:
        files["ttft-gateways"] = gateways.groups(s)
    return files
