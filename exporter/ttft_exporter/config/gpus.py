"""The `gpus` section, and the keys that say which GPUs are an engine's."""

from dataclasses import dataclass

from ttft_exporter.config.yaml_nodes import Node


@dataclass(frozen=True, slots=True)
class Gpus:
    enabled: bool = True


@dataclass(frozen=True, slots=True)
class EngineGpus:
    uuids: tuple[str, ...] = ()
    file: str | None = None


def read_gpus(node: Node) -> Gpus:
    raise node.error("gpus is not read yet")


def read_engine_gpus(node: Node) -> EngineGpus:
    raise node.error("gpus is not read yet")
