"""The standard `process_*` metrics. Each system call hands the GIL away, so it makes only two."""

import contextlib
import os
import resource
import time
from functools import cache
from pathlib import Path

from ttft_exporter import catalogue as c
from ttft_exporter.series.families import Families

_PAGE_BYTES = resource.getpagesize()


def collect_process(out: Families) -> None:
    out.add(c.PROCESS_CPU, (), time.process_time())
    out.add(c.PROCESS_MAX_FDS, (), resource.getrlimit(resource.RLIMIT_NOFILE)[0])
    with contextlib.suppress(OSError):  # only Linux has /proc
        virtual, resident = os.pread(_memory_file(), 256, 0).split()[:2]
        out.add(c.PROCESS_VIRTUAL, (), int(virtual) * _PAGE_BYTES)
        out.add(c.PROCESS_RESIDENT, (), int(resident) * _PAGE_BYTES)
        out.add(c.PROCESS_STARTED, (), _started_at())
        descriptors = Path("/proc/self/fd")  # its size is their number, from Linux 6.2
        out.add(c.PROCESS_FDS, (), descriptors.stat().st_size or len(list(descriptors.iterdir())))


@cache
def _memory_file() -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)


@cache
def _started_at() -> float:
    ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return round(time.time() - age, 2)
