"""Which GPUs are an engine's, and how that is known. What is not certain stays unknown.

The first evidence that answers is used: the config, the file, a process that NVML lists, or the one
device file that the engine has open. The last cannot tell MIG instances apart, so an instance's
XIDs then raise no alert for the engine.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from functools import partial
from pathlib import Path

from ttft_exporter.config import Engine
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.gpu_uuids import uuids_in
from ttft_exporter.plumbing.files import read_lines, read_text
from ttft_exporter.sources.gpu.calls import Calls
from ttft_exporter.sources.gpu.processes import EngineProcesses, loopback_ips
from ttft_exporter.sources.gpu.readings import GpuError, Snapshot

MAX_FILE_BYTES = 64 << 10
READS_PER_SEARCH = 12
Pids = Callable[[], Mapping[str, frozenset[int]]]


class KnownBy(StrEnum):
    CONFIG = auto()
    FILE = auto()
    PROCESS = auto()
    DEVICE_FILE = auto()
    UNKNOWN = auto()


_HOW = {
    KnownBy.CONFIG: "the config",
    KnownBy.FILE: "its GPU file",
    KnownBy.PROCESS: "NVML's list of processes",
    KnownBy.DEVICE_FILE: "the one device file that it has open",
}


@dataclass(frozen=True, slots=True)
class Claim:
    uuids: frozenset[str] = frozenset()  # with each MIG instance's parent; NVML may not show all
    known_by: KnownBy = KnownBy.UNKNOWN
    why_not: str = ""
    problems: tuple[str, ...] = ()  # with what was configured

    def __str__(self) -> str:
        if self.uuids:
            return f"runs on {', '.join(sorted(self.uuids))}, going by {_HOW[self.known_by]}"
        return (
            f"is joined to no GPU: {self.why_not}. Name its GPUs with engines[].gpus.uuids or "
            "engines[].gpus.file"
        )


class Owner:
    """Follows one engine."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.is_local = bool(loopback_ips(engine.address.host))
        self._processes = EngineProcesses(engine.address.host, engine.address.port)
        self._calls = Calls()
        self._found = Claim(why_not="it is not answering")
        self._reads_to_next_search = 0

    def claim(self, snapshot: Snapshot, is_answering: bool, pids: Pids) -> Claim:
        settings, problems = self.engine.gpus, []
        claim = Claim(frozenset(settings.uuids), KnownBy.CONFIG)
        if not claim.uuids and settings.file:
            try:
                listed = self._calls.one("file", partial(_listed_in, settings.file))
                claim = Claim(listed, KnownBy.FILE)
            except GpuError as error:
                problems.append(f"its GPU file {settings.file} is of no use: {error}")
        if not claim.uuids:
            claim = self._search(snapshot, is_answering, pids)
        if unseen := sorted(claim.uuids - snapshot.gpus.keys()):
            problems.append(f"NVML does not show its {', '.join(unseen)}")
        return replace(claim, uuids=_with_parents(claim.uuids, snapshot), problems=tuple(problems))

    def _search(self, snapshot: Snapshot, is_answering: bool, pids: Pids) -> Claim:
        if not self.is_local:
            return Claim(why_not="its URL is not on loopback, so its process cannot be found")
        # A dead engine and a lost GPU stay joined: that is when it matters most.
        has_lost_one = any(
            not gpu.up for uuid, gpu in snapshot.gpus.items() if uuid in self._found.uuids
        )
        if not is_answering:
            self._reads_to_next_search = 0
        elif not self._reads_to_next_search:
            self._reads_to_next_search = READS_PER_SEARCH
            try:
                files = self._calls.one("processes", self._processes.device_files)
                found = _claim_of(files, pids(), snapshot)
            except GpuError as error:
                found = Claim(why_not=str(error))
            if not (has_lost_one and found.uuids <= self._found.uuids):
                self._found = found
        else:
            self._reads_to_next_search -= 1
        return self._found


def _listed_in(path: str) -> frozenset[str]:
    try:
        if not Path(path).is_file():
            raise GpuError("there is no such file")
    except OSError as error:
        raise GpuError(str(error.strerror).lower()) from None
    try:
        uuids = uuids_in(read_text(read_lines(str(Path(path).absolute())), MAX_FILE_BYTES))
    except UnreadableError as error:
        raise GpuError(str(error)) from None
    if not uuids:
        raise GpuError("it holds no UUID; write the output of `nvidia-smi -L` to it")
    return frozenset(uuids)


def _claim_of(
    files: Mapping[int, set[int]], pids: Mapping[str, frozenset[int]], snapshot: Snapshot
) -> Claim:
    minors = {uuid: gpu.identity.minor for uuid, gpu in snapshot.gpus.items()}
    # NVML's ids may be the host's, so one counts only if that process has the GPU's file open too.
    if listed := {u for u in pids for pid in pids[u] if minors.get(u) in files.get(pid, ())}:
        return Claim(frozenset(listed), KnownBy.PROCESS)
    held = set().union(*files.values())
    if not held:
        return Claim(why_not="its processes have no GPU open")
    # CUDA and NVML open the files of GPUs that they do not use, so several prove nothing.
    if len(held) > 1:
        return Claim(why_not="it has several GPUs open, and NVML does not say which it uses")
    whole = [u for u, gpu in snapshot.gpus.items() if minors[u] in held and not gpu.identity.parent]
    if not whole:
        return Claim(why_not="the GPU that it has open is not visible here")
    return Claim(frozenset(whole), KnownBy.DEVICE_FILE)


def _with_parents(uuids: Iterable[str], snapshot: Snapshot) -> frozenset[str]:
    parents = (snapshot.gpus[uuid].identity.parent for uuid in uuids if uuid in snapshot.gpus)
    return frozenset([*uuids, *filter(None, parents)])
