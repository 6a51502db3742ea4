"""NVML's calls for one device, in base units, with the older call where a driver needs it."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import pynvml as nv  # type: ignore[import-untyped]

from ttft_exporter.model.sums import known
from ttft_exporter.sources.gpu.readings import Clocks, Gauge, GpuError, Held, UnexplainedError

T = TypeVar("T")
Handle = Any

# Drivers before this one give the ids of the last three duration fields other meanings.
RENUMBERED_FIELDS_DRIVER = 580
_LOST = (nv.NVML_ERROR_GPU_IS_LOST, nv.NVML_ERROR_RESET_REQUIRED)
_TRY_THE_OLDER_CALL = (
    nv.NVML_ERROR_FUNCTION_NOT_FOUND,
    nv.NVML_ERROR_ARGUMENT_VERSION_MISMATCH,
    nv.NVML_ERROR_NOT_SUPPORTED,
    nv.NVML_ERROR_INVALID_ARGUMENT,
)
_CAUSES = {
    nv.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded",
    nv.NVML_ERROR_LIB_RM_VERSION_MISMATCH: (
        "the driver's library and kernel module differ in version, as after an upgrade "
        "without a reboot"
    ),
    nv.NVML_ERROR_FUNCTION_NOT_FOUND: "the driver is too old",
    nv.NVML_ERROR_GPU_IS_LOST: "the driver has lost it",
    nv.NVML_ERROR_RESET_REQUIRED: "it needs a reset",
}
_UNION_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")  # by valueType
_GAUGES: Mapping[Gauge, tuple[Callable[[Handle], float], ...]] = {
    Gauge.UTILISATION: (lambda h: nv.nvmlDeviceGetUtilizationRates(h).gpu / 100,),
    Gauge.POWER: (lambda h: nv.nvmlDeviceGetPowerUsage(h) / 1e3,),
    Gauge.POWER_LIMIT: (lambda h: nv.nvmlDeviceGetEnforcedPowerLimit(h) / 1e3,),
    Gauge.STOCK_POWER_LIMIT: (lambda h: nv.nvmlDeviceGetPowerManagementDefaultLimit(h) / 1e3,),
    Gauge.TEMPERATURE: (
        lambda h: nv.nvmlDeviceGetTemperatureV(h, nv.NVML_TEMPERATURE_GPU),
        lambda h: nv.nvmlDeviceGetTemperature(h, nv.NVML_TEMPERATURE_GPU),
    ),
    Gauge.CLOCK: (lambda h: nv.nvmlDeviceGetClockInfo(h, nv.NVML_CLOCK_SM) * 1e6,),
    Gauge.MAX_CLOCK: (lambda h: nv.nvmlDeviceGetMaxClockInfo(h, nv.NVML_CLOCK_SM) * 1e6,),
    Gauge.PCIE_WIDTH: (nv.nvmlDeviceGetCurrPcieLinkWidth,),
    Gauge.PCIE_MAX_WIDTH: (nv.nvmlDeviceGetMaxPcieLinkWidth,),
    Gauge.PCIE_GENERATION: (nv.nvmlDeviceGetCurrPcieLinkGeneration,),
    Gauge.PCIE_MAX_GENERATION: (nv.nvmlDeviceGetMaxPcieLinkGeneration,),
}
# By reason: the duration field, whether it was renumbered, and the policy of the older call.
_DURATIONS = {
    "power_cap": (nv.NVML_FI_DEV_PERF_POLICY_POWER, False, nv.NVML_PERF_POLICY_POWER),
    "sync_boost": (nv.NVML_FI_DEV_PERF_POLICY_SYNC_BOOST, False, nv.NVML_PERF_POLICY_SYNC_BOOST),
    "sw_thermal": (
        nv.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
        True,
        nv.NVML_PERF_POLICY_THERMAL,
    ),
    "hw_thermal": (nv.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN, True, None),
    "power_brake": (nv.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN, True, None),
}
_ECC_KINDS = {
    "corrected": nv.NVML_MEMORY_ERROR_TYPE_CORRECTED,
    "uncorrected": nv.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
}


def explained(error: Any) -> GpuError:
    if error.value == nv.NVML_ERROR_UNKNOWN:
        return UnexplainedError("NVML gives an unknown error")
    return GpuError(_CAUSES.get(error.value) or str(error).lower().rstrip("."))


def needed(call: Callable[..., T], *arguments: object) -> T:
    """For a call without which there is nothing to read."""
    try:
        return call(*arguments)
    except nv.NVMLError as error:
        raise explained(error) from None


class Queries:
    """One read of one device. A call that fails leaves a gap; a lost device raises GpuError."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._answered = self._unexplained = 0
        self.gaps: dict[str, str] = {}

    def ask(self, what: str | None, *ways: Callable[[Handle], T]) -> T | None:
        """The newest way comes first. With no `what`, a failure is not worth a mention."""
        failure = nv.NVMLError(nv.NVML_ERROR_FUNCTION_NOT_FOUND)
        for way in ways:
            try:
                answer = way(self._handle)
            except UnicodeDecodeError:  # some drivers give a name that is not text
                failure = nv.NVMLError(nv.NVML_ERROR_NOT_SUPPORTED)
            except nv.NVMLError as error:
                if error.value in _LOST:
                    raise explained(error) from None
                failure = error
                if error.value not in _TRY_THE_OLDER_CALL:
                    break
            else:
                self._answered += 1
                return answer
        self._unexplained += failure.value == nv.NVML_ERROR_UNKNOWN
        if what:
            self.gaps[what] = str(explained(failure))
        return None

    def check_that_it_answered(self) -> None:
        """NVML keeps some constants, so a few calls can work on a device that is out of reach."""
        if self._unexplained > self._answered:
            raise explained(nv.NVMLError(nv.NVML_ERROR_UNKNOWN))

    def gauges(self, leave_out: Gauge | None = None) -> dict[Gauge, float]:
        return known({gauge: self._gauge(gauge) for gauge in _GAUGES if gauge is not leave_out})

    def memory(self) -> dict[Gauge, float]:
        newer = partial(nv.nvmlDeviceGetMemoryInfo, version=nv.nvmlMemory_v2)
        memory = self.ask("memory", newer, nv.nvmlDeviceGetMemoryInfo)
        return {Gauge.MEMORY_USED: memory.used, Gauge.MEMORY_TOTAL: memory.total} if memory else {}

    def clocks(self) -> Clocks | None:
        mask = self.ask(
            "reasons for a low clock",
            nv.nvmlDeviceGetCurrentClocksEventReasons,
            nv.nvmlDeviceGetCurrentClocksThrottleReasons,
        )
        return None if mask is None else Clocks(Held(mask), self._gauge(Gauge.CLOCK))

    def throttled(self, driver: int) -> dict[str, float]:
        seconds = {}
        for reason, (field, was_renumbered, policy) in _DURATIONS.items():
            is_safe = driver >= RENUMBERED_FIELDS_DRIVER or not was_renumbered
            ways = [partial(_field_seconds, field)] if is_safe else []
            ways += [] if policy is None else [partial(_violation_seconds, policy)]
            seconds[reason] = self.ask(f"time throttled by {reason}", *ways)
        return known(seconds)

    def ecc_errors(self) -> dict[str, int]:
        return known(
            {
                kind: self.ask("ECC errors", partial(_ecc_errors, code))
                for kind, code in _ECC_KINDS.items()
            }
        )

    def pids(self) -> frozenset[int]:
        processes = self.ask(None, nv.nvmlDeviceGetComputeRunningProcesses)
        return frozenset(process.pid for process in processes or ())

    def instances(self) -> list[Handle] | None:
        """None unless the device is in MIG mode."""
        mode = self.ask(None, nv.nvmlDeviceGetMigMode)
        if not mode or mode[0] != nv.NVML_DEVICE_MIG_ENABLE:
            return None
        places = range(self.ask("MIG instances", nv.nvmlDeviceGetMaxMigDeviceCount) or 0)
        found = (
            self.ask(None, partial(nv.nvmlDeviceGetMigDeviceHandleByIndex, index=place))
            for place in places
        )
        return [handle for handle in found if handle is not None]

    def _gauge(self, gauge: Gauge) -> float | None:
        return self.ask(gauge.replace("_", " ").replace("pcie", "PCIe"), *_GAUGES[gauge])


def _field_seconds(field: int, handle: Handle) -> float:
    (answer,) = nv.nvmlDeviceGetFieldValues(handle, [field])
    # The call can succeed while its field fails, which would read as 0.
    if answer.nvmlReturn != nv.NVML_SUCCESS:
        raise nv.NVMLError(answer.nvmlReturn)
    if answer.valueType >= len(_UNION_MEMBERS):
        raise nv.NVMLError(nv.NVML_ERROR_NOT_SUPPORTED)
    return float(getattr(answer.value, _UNION_MEMBERS[answer.valueType])) / 1e9


def _violation_seconds(policy: int, handle: Handle) -> float:
    return float(nv.nvmlDeviceGetViolationStatus(handle, policy).violationTime) / 1e9


def _ecc_errors(kind: int, handle: Handle) -> int:
    return int(nv.nvmlDeviceGetTotalEccErrors(handle, kind, nv.NVML_VOLATILE_ECC))
