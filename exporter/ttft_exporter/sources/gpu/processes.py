"""Finds an engine's processes through its listening socket, and the GPUs' files that they hold.

That needs an engine on loopback, and either root or the same process namespace, user and group. The
listener must have loaded CUDA, which rules out a proxy or a tunnel. Workers that the server did not
start, as under Ray, are not found.
"""

import contextlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from ttft_exporter.sources.gpu.readings import GpuError

PROC = Path("/proc")
_LISTENING = "0A"
_DEVICE_FILE = re.compile(r".*/dev/nvidia(\d+)")
_CUDA = re.compile(rb"/libcuda(rt)?[.-]")
RUST_FRONT_END = b"vllm-rs"
Ip = IPv4Address | IPv6Address


def loopback_ips(host: str) -> list[Ip]:
    """Empty for a host that may be another machine."""
    if host in ("localhost", "0.0.0.0", "::"):
        return [ip_address("127.0.0.1"), ip_address("::1")]
    with contextlib.suppress(ValueError):
        if (ip := ip_address(host)).is_loopback:
            return [ip]
    return []


class EngineProcesses:
    def __init__(self, host: str, port: int) -> None:
        self._ips, self._port = loopback_ips(host), port
        self._sockets: set[str] = set()
        self._servers: list[int] = []

    def device_files(self) -> dict[int, set[int]]:
        """For the server and each descendant, the N of every /dev/nvidiaN that it has open."""
        if (sockets := self._listening()) != self._sockets:  # the search is the costly part
            self._servers = [pid for pid in _pids() if sockets & _open_files(pid)]
            self._sockets = sockets
        if not self._servers:
            raise GpuError("its process is in another container or is another user's")
        # The children of a proxy, an ssh daemon or an init system could be anybody's work.
        if not (servers := [root for pid in self._servers for root in _engine_roots(pid)]):
            raise GpuError("the process at its port has not loaded CUDA, so it may be a proxy")
        return {
            pid: {int(file[1]) for file in map(_DEVICE_FILE.fullmatch, _open_files(pid)) if file}
            for pid in _with_descendants(servers)
        }

    def _listening(self) -> set[str]:
        """The sockets that a connection would reach, as /proc/PID/fd names them."""
        by_ip = defaultdict(set)
        for ip, port, inode in _listeners():
            if port == self._port:
                by_ip[ip].add(f"socket:[{inode}]")
        for ip in self._ips:
            for bound in (ip, type(ip)(0), IPv6Address(0)):
                if bound in by_ip:
                    return by_ip[bound]
        raise GpuError("no process here listens at its port")


def _listeners() -> Iterator[tuple[Ip, int, str]]:
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(OSError), (PROC / "net" / table).open() as lines:
            for columns in map(str.split, lines):
                if columns[3] == _LISTENING:
                    host, port = columns[1].split(":")
                    words = (int(host[i : i + 8], 16) for i in range(0, len(host), 8))
                    ip = ip_address(b"".join(w.to_bytes(4, sys.byteorder) for w in words))
                    yield getattr(ip, "ipv4_mapped", None) or ip, int(port, 16), columns[9]


def _pids() -> list[int]:
    return [int(entry.name) for entry in PROC.iterdir() if entry.name.isdecimal()]


def _open_files(pid: int) -> set[str]:
    files = set()
    with contextlib.suppress(OSError):  # it has ended, or is not ours to look into
        for link in (PROC / str(pid) / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                files.add(str(link.readlink()))
    return files


def _engine_roots(server: int) -> list[int]:
    """vLLM's Rust front end loads no CUDA. It starts the workers, or its own starter does."""
    if _has_cuda(server):
        return [server]
    with contextlib.suppress(OSError, IndexError):
        if (PROC / str(server) / "comm").read_bytes().strip() == RUST_FRONT_END:
            parent = _parent(server)
            return [parent if _has_cuda(parent) else server]
    return []


def _parent(pid: int) -> int:
    # The name before it is in brackets, and may hold anything.
    return int((PROC / str(pid) / "stat").read_bytes().rpartition(b")")[2].split()[1])


def _has_cuda(pid: int) -> bool:
    with contextlib.suppress(OSError), (PROC / str(pid) / "maps").open("rb") as lines:
        return any(map(_CUDA.search, lines))
    return False


def _with_descendants(ancestors: list[int]) -> set[int]:
    children = defaultdict(list)
    for pid in _pids():
        with contextlib.suppress(OSError, IndexError):
            children[_parent(pid)].append(pid)
    family = list(ancestors)
    for pid in family:
        family += children.pop(pid, [])
    return set(family)
