"""Starting real programs on loopback, waiting for them, calling them and ending them."""

import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

TTFT = str(Path(sys.executable).with_name("ttft"))
if other := os.environ.get("OTHER_TTFT"):  # such as a release's, to compare with
    TTFT = other
    os.environ.pop("PYTHONPATH", None)  # or it might import this checkout's source
PORT_BLOCKS = range(20_000, 32_000, 400)  # below those that the kernel hands out
_PAST_ANY_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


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


def exchange(url, body=None, headers=None, timeout=300):
    """A GET, or a POST if there is a body. Returns the status and the reply's body."""
    request = urllib.request.Request(url, body, headers or {})
    try:
        reply = _PAST_ANY_PROXY.open(request, timeout=timeout)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read()


def get(url, headers=None):
    return _accepted(url, *exchange(url, headers=headers, timeout=10)).decode()


def post(url, body=b"", headers=None):
    return _accepted(url, *exchange(url, body, headers))


def post_json(url, content):
    post(url, json.dumps(content).encode(), {"Content-Type": "application/json"})


def _accepted(url, status, body):
    if status >= 300:
        raise OSError(f"HTTP {status} from {url}: {body[:2000].decode(errors='replace')}")
    return body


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


@contextlib.contextmanager
def listening(command, address_flag, ready_path, log):
    """Runs a server on a free port. Yields its URL and its process id, once it is ready."""
    address = f"127.0.0.1:{free_port()}"
    with running([*command, f"{address_flag}={address}"], log) as process:
        wait_for(lambda: get(f"http://{address}{ready_path}"), 120, f"a start; see {log}")
        yield f"http://{address}", process.pid
