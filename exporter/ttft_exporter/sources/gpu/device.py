"""The GPU at one of NVML's indexes, with its MIG instances and its XID events."""

import contextlib
from collections.abc import Callable
from typing import Any

import pynvml as nv  # type: ignore[import-untyped]

from ttft_exporter.sources.gpu.queries import Handle, Queries, needed
from ttft_exporter.sources.gpu.readings import Clocks, Gauge, Gpu, GpuError, GpuIdentity, Xid

MAX_EVENTS_PER_READ = 1000
UNNAMED = "GPU"
NO_INSTANCE = 0xFFFFFFFF  # in an event


class Device:
    """Its methods can hang. Only one `read` may be under way."""

    def __init__(self, index: int, driver: int, on_xid: Callable[[Xid], None]) -> None:
        self.index, self._driver, self._on_xid = index, driver, on_xid
        self.identity: GpuIdentity | None = None
        self._handle: Handle = None
        self._events: Handle = None
        self._is_reading = False
        # By UUID, the ids by which events name each MIG instance. None: they cannot be told apart.
        self._instance_ids: dict[str, tuple[int, int]] | None = None

    @property
    def hears_xids_of(self) -> list[str]:
        if self._events is None or self.identity is None:
            return []
        return [self.identity.uuid, *(self._instance_ids or ())]

    def read(self) -> list[Gpu]:
        """The device, then its instances."""
        self._is_reading = True
        try:
            return self._read()
        except GpuError:
            self._handle = None  # after a reset, the old one is no good
            raise
        finally:
            self._take_events()  # also from a lost GPU, whose last XID says why
            self._is_reading = False

    def clocks(self) -> Clocks | None:
        return None if self._handle is None else Queries(self._handle).clocks()

    def pids(self) -> dict[str, frozenset[int]]:
        if self._handle is None:
            return {}
        handles = Queries(self._handle).instances() or [self._handle]
        return {needed(nv.nvmlDeviceGetUUID, h): Queries(h).pids() for h in handles}

    def close(self) -> None:
        if not self._is_reading:  # better to leak the event set than to free it under a hung call
            self._stop_listening()

    def _stop_listening(self) -> None:
        events, self._events = self._events, None
        if events is not None:
            with contextlib.suppress(nv.NVMLError):
                nv.nvmlEventSetFree(events)

    def _read(self) -> list[Gpu]:
        if self._handle is None or self.identity is None:
            self._handle = needed(nv.nvmlDeviceGetHandleByIndex, self.index)
            self._take_events()
            self._stop_listening()
            self.identity = _identify(self._handle)
        queries = Queries(self._handle)
        if self._events is None:
            self._events = queries.ask("XID errors", _listen)
        instances = queries.instances()
        if instances is None:
            gauges = queries.gauges() | queries.memory()
        else:  # utilisation then means nothing, and the memory is its instances'
            gauges = queries.gauges(leave_out=Gauge.UTILISATION)
        throttled, ecc_errors = queries.throttled(self._driver), queries.ecc_errors()
        queries.clocks()  # so that it is among the gaps if it cannot be had
        queries.check_that_it_answered()
        gpus = [Gpu(self.identity, True, gauges, throttled, ecc_errors, gaps=queries.gaps)]
        ids = {}
        for handle in instances or ():
            of_instance = Queries(handle)
            if uuid := of_instance.ask(None, nv.nvmlDeviceGetUUID):
                name = of_instance.ask(None, nv.nvmlDeviceGetName) or self.identity.name
                identity = GpuIdentity(uuid, name, self.identity.minor, self.identity.uuid)
                gpus.append(Gpu(identity, gauges=of_instance.memory(), gaps=of_instance.gaps))
                if (found := of_instance.ask(None, _instance_ids)) is not None:
                    ids[uuid] = found
        self._instance_ids = ids if instances is not None and len(ids) == len(instances) else None
        return gpus

    def _take_events(self) -> None:
        if self._events is None or self.identity is None:
            return
        try:
            for _ in range(MAX_EVENTS_PER_READ):
                self._on_xid(self._xid(nv.nvmlEventSetWait(self._events, 0), self.identity.uuid))
        except nv.NVMLError as error:
            if error.value != nv.NVML_ERROR_TIMEOUT:
                self._stop_listening()

    def _xid(self, event: Any, uuid: str) -> Xid:
        if self._instance_ids is None or event.gpuInstanceId == NO_INSTANCE:
            return Xid(event.eventData, uuid, (uuid,))
        struck = (
            instance
            for instance, (gpu_id, compute_id) in self._instance_ids.items()
            if event.gpuInstanceId == gpu_id
            and event.computeInstanceId in (compute_id, NO_INSTANCE)
        )
        return Xid(event.eventData, uuid, tuple(struck))


def _instance_ids(handle: Handle) -> tuple[int, int]:
    return nv.nvmlDeviceGetGpuInstanceId(handle), nv.nvmlDeviceGetComputeInstanceId(handle)


def _identify(handle: Handle) -> GpuIdentity:
    queries = Queries(handle)
    return GpuIdentity(
        needed(nv.nvmlDeviceGetUUID, handle),
        queries.ask(None, nv.nvmlDeviceGetName) or UNNAMED,
        queries.ask(None, nv.nvmlDeviceGetMinorNumber),
    )


def _listen(handle: Handle) -> Handle:
    events = nv.nvmlEventSetCreate()
    try:
        nv.nvmlDeviceRegisterEvents(handle, nv.nvmlEventTypeXidCriticalError, events)
    except nv.NVMLError:
        nv.nvmlEventSetFree(events)
        raise
    return events
