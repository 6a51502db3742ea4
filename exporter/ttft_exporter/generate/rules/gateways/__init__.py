"""The gateway's vantage, from its own TTFT histogram."""

from ttft_exporter.generate.rules.gateways import breaches, joins, phases
from ttft_exporter.generate.rules.gateways.histograms import HISTOGRAMS
from ttft_exporter.generate.rules.gateways.series import MINUTE, NOW
from ttft_exporter.generate.rules.promql import Group, Grouping, group

__all__ = ["HISTOGRAMS", "groups"]


def groups(s: Grouping) -> list[Group]:
    """A window's rates are in one group, so that all are of the same moment."""
    rules = {
        "joins": joins.rules(s),
        "breaches": breaches.rules(s, MINUTE),
        "breaches-now": breaches.rules(s, NOW),
        "phases": phases.rules(s),
    }
    return [group(f"gateway-{name}", s.monitoring.interval, each) for name, each in rules.items()]
