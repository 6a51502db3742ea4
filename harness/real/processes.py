"""Starting real programs on loopback, waiting for them and ending them."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

TTFT = str(Path(sys.executable).with_name("ttft"))
if other := os.environ.get("OTHER_TTFT"):  # such as a release's, to compare with
    TTFT = other
    os.environ.pop("PYTHONPATH", None)  # or it might import this checkout's source
PORT_BLOCKS = range(20_000, 32_000, 400)  # below those that the kernel hands out


def _bound(port):
    claim = socket.socket()
    try:
        claim.bind(("127.0.0.1", port))
    except OSError:
        return claim.close()
    return claim


def _own_ports():
    """A block is this process's while it holds the first port."""
    for first in PORT_BLOCKS:
        if claim := _bound(first):
            with claim:
                yield from itertools.cycle(range(first + 1, first + PORT_BLOCKS.step))


_ports = _own_ports()


def free_port():
    """One that stays free until it is used, though other tests run meanwhile."""
    for port in itertools.islice(_ports, PORT_BLOCKS.step):
        if claim := _bound(port):
            claim.close()
            return port
    raise RuntimeError("no free port")


def get(url, headers=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers or {}), timeout=10) as reply:
        return reply.read().decode()


def wait_for(condition, seconds=20, what=None):
    """Returns the condition's first true value. A refused connection counts as 'not yet'."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"waited {seconds} s for {what or condition}")


@contextlib.contextmanager
def running(command, log, env=None):
    """Runs a command in its own process group, which is killed on the way out."""
    with Path(log).open("ab") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=env,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
