"""What a read of the GPUs gives: immutable values in base units."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntFlag, StrEnum, auto
from typing import NamedTuple

from ttft_exporter.model.text import counted

# Shares of the maximum SM clock. Small cards run far below it at their stock power limit.
MARKEDLY_SLOW = 0.8
MARKEDLY_SLOW_AT_STOCK_POWER = 0.5
LOWERED_POWER_LIMIT = 0.95


class GpuError(Exception):
    """Why NVML, or one GPU, cannot be read."""


class NoLibraryError(GpuError):
    """The usual state of a machine without GPUs."""


class UnexplainedError(GpuError):
    """NVML's "unknown error". From every GPU at once, it is about us and not about them."""


class Gauge(StrEnum):
    UTILISATION = auto()
    MEMORY_USED = auto()
    MEMORY_TOTAL = auto()
    POWER = auto()
    POWER_LIMIT = auto()
    STOCK_POWER_LIMIT = auto()
    TEMPERATURE = auto()
    CLOCK = auto()
    MAX_CLOCK = auto()
    PCIE_WIDTH = auto()
    PCIE_MAX_WIDTH = auto()
    PCIE_GENERATION = auto()
    PCIE_MAX_GENERATION = auto()


class Held(IntFlag):
    """NVML's reasons for a low clock."""

    IDLE = 0x1
    POWER_CAP = 0x4
    HW_SLOWDOWN = 0x8
    SYNC_BOOST = 0x10
    SW_THERMAL = 0x20
    HW_THERMAL = 0x40
    POWER_BRAKE = 0x80


class Clocks(NamedTuple):
    """One instant."""

    held: Held
    hertz: float | None


class GpuIdentity(NamedTuple):
    uuid: str
    name: str
    minor: int | None = None  # the N of /dev/nvidiaN
    parent: str | None = None  # of a MIG instance


class Xid(NamedTuple):
    number: int
    gpu: str
    # The GPU, or those of its MIG instances that it came from: none, if they are hidden from us.
    struck: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Gpu:
    identity: GpuIdentity
    up: bool = True
    gauges: Mapping[Gauge, float] = field(default_factory=dict)
    throttled: Mapping[str, float] = field(default_factory=dict)  # seconds, by reason
    ecc_errors: Mapping[str, int] = field(default_factory=dict)
    xid_errors: Mapping[str, int] = field(default_factory=dict)
    gaps: Mapping[str, str] = field(default_factory=dict)  # what could not be read, and why

    def is_slowed(self, clocks: Clocks) -> bool | None:
        """Whether throttling is costing enough to explain slow requests. None if unknown."""
        held, gauges = clocks.held, self.gauges
        if held & Held.IDLE:
            return False
        # The hardware's brakes halve the clock or worse, whatever NVML says that it is.
        if held & (Held.HW_SLOWDOWN | Held.HW_THERMAL | Held.POWER_BRAKE):
            return True
        if not held & (Held.POWER_CAP | Held.SW_THERMAL | Held.SYNC_BOOST):
            return False
        if clocks.hertz is None or not gauges.get(Gauge.MAX_CLOCK):
            return None
        stock, limit = gauges.get(Gauge.STOCK_POWER_LIMIT), gauges.get(Gauge.POWER_LIMIT)
        is_lowered = bool(stock and limit and limit < LOWERED_POWER_LIMIT * stock)
        is_abnormal = is_lowered or held & (Held.SW_THERMAL | Held.SYNC_BOOST)
        share = MARKEDLY_SLOW if is_abnormal else MARKEDLY_SLOW_AT_STOCK_POWER
        return clocks.hertz <= share * gauges[Gauge.MAX_CLOCK]


@dataclass(frozen=True, slots=True)
class Snapshot:
    failure: GpuError | None = None  # of NVML as a whole
    driver: str = ""
    gpus: Mapping[str, Gpu] = field(default_factory=dict)
    problems: tuple[str, ...] = ()  # of single GPUs

    def __str__(self) -> str:
        if self.failure:
            return f"no GPU metrics, as NVML cannot be read: {self.failure}"
        whole = sum(gpu.up and not gpu.identity.parent for gpu in self.gpus.values())
        instances = sum(gpu.up for gpu in self.gpus.values()) - whole
        text = f"NVML reads {counted(whole, 'GPU')}"
        text += f" and {counted(instances, 'MIG instance')}" if instances else ""
        return text + (f", with driver {self.driver}" if self.driver else "")

    @property
    def has_values(self) -> bool:
        return any(gpu.up for gpu in self.gpus.values())

    def gaps(self) -> list[str]:
        """By model of card, since eight alike lack the same things."""
        sentences = (
            f"{gpu.identity.name}: no {what} ({why})"
            for gpu in self.gpus.values()
            for what, why in gpu.gaps.items()
        )
        return list(dict.fromkeys(sentences))
