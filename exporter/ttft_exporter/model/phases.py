"""The phases of TTFT. Each has one place in the order and one colour, everywhere."""

from collections.abc import Mapping
from enum import StrEnum


class Phase(StrEnum):
    """Declared in the order in which a request meets them."""

    NETWORK = "network"
    GATEWAY = "gateway"
    COLD_START = "cold_start"
    OVERHEAD = "overhead"
    QUEUE = "queue"
    KV_TRANSFER = "kv_transfer"
    PREFILL = "prefill"
    DELIVERY = "delivery"
    UNATTRIBUTED = "unattributed"


Phases = Mapping[Phase, float]

# After Okabe and Ito's palette, moved until each colour shows on white and on near-black, and any
# two stay apart under each kind of colour blindness.
COLOURS = {
    Phase.NETWORK: "#38BFFF",
    Phase.GATEWAY: "#A5C15E",
    Phase.COLD_START: "#9D1B83",
    Phase.OVERHEAD: "#CF90BC",
    Phase.QUEUE: "#EBA808",
    Phase.KV_TRANSFER: "#B9430D",
    Phase.PREFILL: "#196EC5",
    Phase.DELIVERY: "#00A25B",
    Phase.UNATTRIBUTED: "#747474",
}

AREAS = {
    "waiting": (Phase.NETWORK, Phase.GATEWAY, Phase.OVERHEAD, Phase.QUEUE, Phase.KV_TRANSFER),
    "computing": (Phase.COLD_START, Phase.PREFILL),
    "streaming": (Phase.DELIVERY,),
}


def in_order(phases: Phases) -> dict[Phase, float]:
    return {phase: phases[phase] for phase in Phase if phase in phases}


def largest(phases: Phases) -> Phase:
    return max(phases, key=phases.__getitem__)
