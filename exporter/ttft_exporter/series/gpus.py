"""A snapshot of the GPUs as Prometheus series."""

from collections.abc import Mapping

from ttft_exporter import catalogue as c
from ttft_exporter.series.families import Families
from ttft_exporter.sources.gpu.readings import Gauge, Gpu, Snapshot

UNKNOWN_OWNER = {"": "unknown"}
_GAUGES = {
    Gauge.UTILISATION: c.GPU_UTILIZATION,
    Gauge.MEMORY_USED: c.GPU_MEMORY_USED,
    Gauge.MEMORY_TOTAL: c.GPU_MEMORY_TOTAL,
    Gauge.POWER: c.GPU_POWER,
    Gauge.POWER_LIMIT: c.GPU_POWER_LIMIT,
    Gauge.TEMPERATURE: c.GPU_TEMPERATURE,
    Gauge.CLOCK: c.GPU_CLOCK,
    Gauge.MAX_CLOCK: c.GPU_MAX_CLOCK,
    Gauge.PCIE_WIDTH: c.GPU_PCIE_WIDTH,
    Gauge.PCIE_MAX_WIDTH: c.GPU_PCIE_MAX_WIDTH,
    Gauge.PCIE_GENERATION: c.GPU_PCIE_GENERATION,
    Gauge.PCIE_MAX_GENERATION: c.GPU_PCIE_MAX_GENERATION,
}


def add_gpus(out: Families, snapshot: Snapshot, owners: Mapping[str, Mapping[str, str]]) -> None:
    """`owners` has, by UUID, each target that runs on the GPU and how that is known."""
    out.add(c.NVML_UP, [], int(snapshot.failure is None))
    for uuid, gpu in snapshot.gpus.items():
        for target, known_by in (owners.get(uuid) or UNKNOWN_OWNER).items():
            out.add(c.GPU_INFO, [target, uuid, gpu.identity.name, snapshot.driver, known_by], 1)
            _add_gpu(out, (target, uuid), gpu)


def _add_gpu(out: Families, labels: tuple[str, str], gpu: Gpu) -> None:
    out.add(c.GPU_UP, labels, int(gpu.up))
    if gpu.identity.parent:
        out.add(c.GPU_MIG_INFO, [*labels, gpu.identity.parent], 1)
    for gauge, metric in _GAUGES.items():
        out.add(metric, labels, gpu.gauges.get(gauge))
    for metric, counts in (
        (c.GPU_THROTTLED, gpu.throttled),
        (c.GPU_ECC_ERRORS, gpu.ecc_errors),
        (c.GPU_XID_ERRORS, gpu.xid_errors),
    ):
        for label, value in counts.items():
            out.add(metric, [*labels, label], value)
