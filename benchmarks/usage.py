"""What a process has used so far, and how long it takes to start. Linux only."""

import contextlib
import time

from harness.real.clients import status_of
from harness.real.processes import free_port, get, running


def cpu_seconds(pid):
    """Of all its threads, those that have ended too, to the nanosecond."""
    return time.clock_gettime((~pid << 3) | 2)  # the kernel's id of that process's CPU clock


def resident_mib(pid, field="VmRSS"):
    return status_of(pid, field) / 1024


@contextlib.contextmanager
def launched(command_for, log):
    """Yields the process, its port, and the seconds until it first answered a scrape."""
    port, began = free_port(), time.perf_counter()
    with running(command_for(port), log) as process:
        while not _answers(port):
            if process.poll() is not None:
                raise RuntimeError(log.read_text())
            time.sleep(0.005)
        yield process, port, time.perf_counter() - began


def _answers(port):
    with contextlib.suppress(OSError):
        return get(f"http://127.0.0.1:{port}/metrics") is not None
    return False
