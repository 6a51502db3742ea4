"""NVML, from its initialisation to its shutdown."""

import contextlib
from collections.abc import Callable

import pynvml as nv  # type: ignore[import-untyped]

from ttft_exporter.sources.gpu.device import Device
from ttft_exporter.sources.gpu.queries import needed
from ttft_exporter.sources.gpu.readings import Xid


class Session:
    """Making one can hang, as can each method."""

    def __init__(self, on_xid: Callable[[Xid], None]) -> None:
        needed(nv.nvmlInit)
        self._on_xid = on_xid
        self.devices: list[Device] = []
        self.driver = ""
        with contextlib.suppress(nv.NVMLError):
            self.driver = nv.nvmlSystemGetDriverVersion()

    def count_devices(self) -> None:
        count: int = needed(nv.nvmlDeviceGetCount)
        if count != len(self.devices):  # then the indexes have moved
            major = self.driver.partition(".")[0]
            self._forget_devices()
            self.devices = [
                Device(index, int(major) if major.isdecimal() else 0, self._on_xid)
                for index in range(count)
            ]

    def close(self) -> None:
        self._forget_devices()
        with contextlib.suppress(nv.NVMLError):
            nv.nvmlShutdown()

    def _forget_devices(self) -> None:
        for device in self.devices:
            device.close()
        self.devices = []
