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

# Okabe and Ito's palette for colour-blind readers, with Tol's purple and a grey added.
COLOURS = {
    Phase.NETWORK: "#56B4E9",
    Phase.GATEWAY: "#F0E442",
    Phase.COLD_START: "#AA4499",
    Phase.OVERHEAD: "#CC79A7",
    Phase.QUEUE: "#E69F00",
    Phase.KV_TRANSFER: "#D55E00",
    Phase.PREFILL: "#0072B2",
    Phase.DELIVERY: "#009E73",
    Phase.UNATTRIBUTED: "#8C8C8C",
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
