"""The `monitoring` section: how `ttft generate` fits its rules and dashboards to a Prometheus."""

from dataclasses import dataclass

from ttft_exporter.config.yaml_nodes import Node


@dataclass(frozen=True, slots=True)
class Monitoring:
    group_by: tuple[str, ...] = ("cluster", "namespace")
    selector: str = ""  # label matchers, without braces
    period_days: int = 28


def read_monitoring(node: Node) -> Monitoring:
    raise node.error("monitoring is not read yet")
