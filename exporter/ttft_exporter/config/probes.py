"""The `probes` section."""

from dataclasses import dataclass

from ttft_exporter.config.yaml_nodes import Node


@dataclass(frozen=True, slots=True)
class Probe:
    name: str


def read_probes(node: Node) -> tuple[Probe, ...]:
    raise node.error("probes are not read yet")
