"""What to do first about each XID, as NVIDIA's Xid catalog of October 2025 has it."""

from enum import StrEnum, auto
from typing import NamedTuple


class Fault(StrEnum):
    GPU = auto()
    APPLICATION = auto()
    NONE = auto()


class XidRemedy(NamedTuple):
    fault: Fault
    words: str


IGNORE = XidRemedy(Fault.NONE, "NVIDIA advises no action")
AFTERMATH = XidRemedy(Fault.APPLICATION, "an application was stopped, and the GPU needs no action")
RESTART = XidRemedy(
    Fault.APPLICATION, "restart the application that met it; the GPU needs no reset"
)
RESET = XidRemedy(Fault.GPU, "stop all work on this GPU, and reset it")
DRAIN = XidRemedy(Fault.GPU, "drain the node, then have it restarted or repaired")
# Also those whose remedy depends on details that only the kernel's log has, as NVLink's do.
LOOK_UP = XidRemedy(Fault.GPU, "find its line in `dmesg`, and look that up in NVIDIA's Xid catalog")

# fmt: off
_XIDS = {
    IGNORE: (
        14, 37, 38, 44, 63, 66, 67, 92, 93, 106, 107, 108, 121, 137, 141, 152, 153, 157, 160, 161,
        *range(162, 166),  # notices about power smoothing, for which it lists no action
    ),
    AFTERMATH: (43, 45),
    RESTART: (
        8, 11, 13, 25, 31, 32, 39, 40, 41, 60, *range(68, 73), 75, 76, 77, 80, *range(82, 87), 88,
        89, 94, *range(96, 106), *range(126, 136), 139,
    ),
    RESET: (46, 48, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158),
    DRAIN: (54, 78, 79, 151),
}
# fmt: on
_REMEDIES = {xid: remedy for remedy, xids in _XIDS.items() for xid in xids}


def remedy_for(xid: int) -> XidRemedy:
    return _REMEDIES.get(xid, LOOK_UP)
