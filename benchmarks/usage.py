"""What a process has used so far. Linux only."""

import time

from harness.real.clients import status_of


def cpu_seconds(pid):
    """Of all its threads, those that have ended too, to the nanosecond."""
    return time.clock_gettime((~pid << 3) | 2)  # the kernel's id of that process's CPU clock


def resident_mib(pid, field="VmRSS"):
    return status_of(pid, field) / 1024
