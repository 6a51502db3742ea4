"""Reads the GPUs within a time limit, whatever state the driver is in."""

import contextlib
import ctypes
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from ttft_exporter.sources.gpu.calls import Calls, HungError
from ttft_exporter.sources.gpu.readings import (
    Clocks,
    Gpu,
    GpuError,
    GpuIdentity,
    NoLibraryError,
    Snapshot,
    UnexplainedError,
    Xid,
)
from ttft_exporter.sources.gpu.xids import Fault, remedy_for

if TYPE_CHECKING:
    from ttft_exporter.sources.gpu.device import Device
    from ttft_exporter.sources.gpu.session import Session

LIBRARY = "libnvidia-ml.so.1"
_OUT_OF_REACH = (
    "it gives an unknown error. That need not be the hardware: a container can lose its devices, "
    "as after `systemctl daemon-reload` on the host, and then only its restart helps"
)


@cache
def _load() -> "type[Session]":
    """Outside the time limit: under a tight CPU quota, importing alone could pass for a hang."""
    try:
        ctypes.CDLL(LIBRARY)
    except OSError as error:
        if LIBRARY in str(error) and "No such file" in str(error):
            raise NoLibraryError(f"there is no NVIDIA driver here ({LIBRARY})") from None
        raise GpuError(f"its library does not load: {error}") from None
    from ttft_exporter.sources.gpu.session import Session  # pynvml takes 6 MiB

    return Session


class GpuSource:
    """For one thread. `on_xid` is called from others."""

    def __init__(self, on_xid: Callable[[Xid], None] = lambda xid: None) -> None:
        self._on_xid = on_xid
        self._calls = Calls()
        self._session: Session | None = None
        self._seen: dict[str, GpuIdentity] = {}
        self._last_at: dict[int, str] = {}
        self._xids: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def read(self) -> Snapshot:
        try:
            snapshot = self._read()
        except UnexplainedError:
            snapshot = Snapshot(GpuError(_OUT_OF_REACH))
        except GpuError as error:
            snapshot = Snapshot(error)
        # Starting over could cost the GPUs that work, so it is done only when none does.
        if not snapshot.has_values and not isinstance(snapshot.failure, HungError):
            self.close()
        return snapshot

    def clocks(self, uuids: Collection[str]) -> dict[str, Clocks]:
        """On one thread, since this is frequent. Leave out GPUs that are down: they may hang."""
        wanted = {d.identity.uuid: d for d in self._devices() if d.identity}
        wanted = {uuid: device for uuid, device in wanted.items() if uuid in uuids}

        def sample() -> dict[str, Clocks]:
            return {uuid: found for uuid, device in wanted.items() if (found := device.clocks())}

        try:
            return self._calls.one(frozenset(wanted), sample) if wanted else {}
        except GpuError:  # the next read says why
            return {}

    def pids(self) -> dict[str, frozenset[int]]:
        """By UUID. They may be the host's and not this container's."""
        answers = self._calls.each({device: device.pids for device in self._devices()}).values()
        return {u: pids for a in answers if not isinstance(a, GpuError) for u, pids in a.items()}

    def close(self) -> None:
        """Lets go of the driver, unless a call is still inside it."""
        if self._session and not self._calls.any_hangs:
            session, self._session = self._session, None
            with contextlib.suppress(HungError):
                self._calls.one(LIBRARY, session.close)

    def _devices(self) -> "list[Device]":
        return self._session.devices if self._session else []

    def _open(self, new_session: "type[Session]") -> "Session":
        # Kept here and not returned alone: a start that is too slow for one read serves the next.
        if self._session is None:
            self._session = new_session(self._count_xid)
        self._session.count_devices()
        return self._session

    def _count_xid(self, xid: Xid) -> None:
        for uuid in xid.struck:
            self._xids[uuid][remedy_for(xid.number).fault] += 1
        self._on_xid(xid)

    def _read(self) -> Snapshot:
        session = self._calls.one(LIBRARY, partial(self._open, _load()))
        answers = self._calls.each({device: device.read for device in session.devices})
        for kind in (UnexplainedError, HungError):
            if answers and all(isinstance(answer, kind) for answer in answers.values()):
                raise next(a for a in answers.values() if isinstance(a, kind))
        gpus: dict[str, Gpu] = {}
        problems = []
        identities = {device.index: device.identity for device in answers if device.identity}
        self._seen |= {identity.uuid: identity for identity in identities.values()}
        self._last_at |= {index: identity.uuid for index, identity in identities.items()}
        for device, answer in answers.items():
            if isinstance(answer, GpuError):
                # A lost GPU no longer gives its UUID.
                name = self._last_at.get(device.index, f"GPU {device.index}")
                problems.append(f"{name} cannot be read: {answer}")
                continue
            gpus |= {gpu.identity.uuid: gpu for gpu in answer}
            for uuid in device.hears_xids_of:
                counts = {str(fault): self._xids[uuid][fault] for fault in Fault}
                gpus[uuid] = replace(gpus[uuid], xid_errors=counts)
        return Snapshot(None, session.driver, self._absent(gpus) | gpus, tuple(problems))

    def _absent(self, present: dict[str, Gpu]) -> dict[str, Gpu]:
        """Those seen before are down, but for instances that a working GPU no longer has."""
        self._seen = {u: seen for u, seen in self._seen.items() if seen.parent not in present}
        self._seen |= {uuid: gpu.identity for uuid, gpu in present.items()}
        return {
            uuid: Gpu(identity, up=False, xid_errors=dict(self._xids.get(uuid, {})))
            for uuid, identity in self._seen.items()
            if uuid not in present
        }
