"""Grafana dashboards. They hold no budget: that is read from the sidecar's metrics."""

from typing import Any

from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import budget, cold_starts, fleet, replica
from ttft_exporter.generate.dashboard.recorded import dashboard_rule_groups

__all__ = ["dashboard_rule_groups", "dashboards"]


def dashboards(monitoring: Monitoring) -> dict[str, dict[str, Any]]:
    """Each dashboard's JSON by its UID."""
    made = (each.build(monitoring) for each in (budget, fleet, replica, cold_starts))
    return {dashboard["uid"]: dashboard for dashboard in made}
