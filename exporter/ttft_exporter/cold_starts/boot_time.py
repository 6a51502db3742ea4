"""Corrects the process start time of an engine that shares our kernel."""

import re
import time
from pathlib import Path

from ttft_exporter.plumbing.address import is_this_machine

_TICKS_PER_SECOND = 100


def dated_early_by(host: str, started_at: float) -> float:
    """A process start time is ticks since boot plus the boot time, cut down to a whole second."""
    ticks = started_at * _TICKS_PER_SECOND
    if not is_this_machine(host) or abs(ticks - round(ticks)) > 0.001:
        return 0.0
    try:
        stated = re.search(r"^btime (\d+)$", Path("/proc/stat").read_text(), re.MULTILINE)
        booted_at = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    except (OSError, AttributeError):  # not Linux
        return 0.0
    cut = booted_at - int(stated[1]) if stated else 0.0
    return cut if 0 < cut < 1 else 0.0
