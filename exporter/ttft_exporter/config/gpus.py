"""The `gpus` section, and the keys that say which GPUs are an engine's."""

from dataclasses import dataclass

from ttft_exporter.config import units
from ttft_exporter.config.yaml_nodes import Node
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.gpu_uuids import uuids_in


@dataclass(frozen=True, slots=True)
class EngineGpus:
    uuids: tuple[str, ...] = ()
    file: str | None = None


def read_gpus(node: Node) -> bool:
    enabled = node.fields(["enabled"]).get("enabled")
    return enabled is None or enabled.scalar(units.parse_switch)


def read_engine_gpus(node: Node) -> EngineGpus:
    fields = node.fields(["uuids", "file"])
    items = fields["uuids"].items() if "uuids" in fields else []
    return EngineGpus(
        tuple(dict.fromkeys(item.scalar(_parse_uuid) for item in items)),
        fields["file"].path() if "file" in fields else None,
    )


def _parse_uuid(text: str) -> str:
    typed = units.parse_text(text)
    if typed.isdecimal():
        raise ConfigError("an index can change at a reboot; give the UUID from `nvidia-smi -L`")
    found = uuids_in(typed)
    if not found or found[0].lower() != typed.lower():
        raise ConfigError(
            f"{text!r} is not one whole UUID; `nvidia-smi -L` prints them, from GPU- or MIG- on"
        )
    return found[0]
