"""GPUs, from NVML. `gpu` is the UUID; `target` is empty for one not known to be an engine's."""

from ttft_exporter.catalogue.metric import MODEL, section

GPU = ("target", "gpu")

_define = section("GPUs")
NVML_UP = _define(
    "gpu_nvml_up", "gauge", (), "1 if NVML answers. Absent when GPUs are switched off."
)
GPU_UP = _define("gpu_up", "gauge", GPU, "1 if the last read of this GPU worked.")
GPU_INFO = _define(
    "gpu_info",
    "gauge",
    (*GPU, "name", "driver", "known_by"),
    "Always 1. `known_by` says how the GPU was found to be the target's: config, file, process, "
    "device_file, or unknown.",
)
GPU_MIG_INFO = _define(
    "gpu_mig_info",
    "gauge",
    (*GPU, "parent"),
    "Always 1. This `gpu` is a MIG instance: it has its own memory, and shares all else with "
    "`parent`.",
)
GPU_UTILIZATION = _define(
    "gpu_utilization_ratio",
    "gauge",
    GPU,
    "The share of time in which any kernel ran, which is not saturation.",
)
GPU_MEMORY_USED = _define(
    "gpu_memory_used_bytes",
    "gauge",
    GPU,
    "Memory in use. An engine reserves most of it at its start.",
)
GPU_MEMORY_TOTAL = _define("gpu_memory_total_bytes", "gauge", GPU, "Memory installed.")
GPU_POWER = _define("gpu_power_watts", "gauge", GPU, "Power drawn.")
GPU_POWER_LIMIT = _define("gpu_power_limit_watts", "gauge", GPU, "The power limit in force.")
GPU_TEMPERATURE = _define("gpu_temperature_celsius", "gauge", GPU, "The die's temperature.")
GPU_CLOCK = _define("gpu_sm_clock_hertz", "gauge", GPU, "The SM clock.")
GPU_MAX_CLOCK = _define("gpu_sm_clock_max_hertz", "gauge", GPU, "Its maximum.")
GPU_THROTTLED = _define(
    "gpu_throttled_seconds_total",
    "counter",
    (*GPU, "reason"),
    "Time with clocks held down: power_cap, sw_thermal, hw_thermal, power_brake or "
    "sync_boost. Reasons can overlap, and power_cap is normal under load.",
)
GPU_WATCHED = _define(
    "gpu_watched_seconds_total",
    "counter",
    MODEL,
    "Time in which the engine was busy and its GPUs' clocks were sampled.",
)
GPU_SLOWED = _define(
    "gpu_slowed_seconds_total",
    "counter",
    MODEL,
    "Of that, the time in which throttling markedly slowed any of them. An estimate from samples.",
)
GPU_ECC_ERRORS = _define(
    "gpu_ecc_errors_total", "counter", (*GPU, "kind"), "ECC errors, corrected or uncorrected."
)
GPU_XID_ERRORS = _define(
    "gpu_xid_errors_total",
    "counter",
    (*GPU, "fault"),
    "XID errors, by what NVIDIA advises. `fault` is gpu (reset it, or drain the node), application "
    "(restart it) or none. One that came from a MIG instance counts for that instance alone.",
)
GPU_PCIE_WIDTH = _define("gpu_pcie_link_width", "gauge", GPU, "PCIe lanes in use.")
GPU_PCIE_MAX_WIDTH = _define(
    "gpu_pcie_link_width_max", "gauge", GPU, "The most that this GPU and slot allow."
)
GPU_PCIE_GENERATION = _define(
    "gpu_pcie_link_generation", "gauge", GPU, "The PCIe generation in use. An idle GPU lowers it."
)
GPU_PCIE_MAX_GENERATION = _define(
    "gpu_pcie_link_generation_max", "gauge", GPU, "The highest that this GPU and slot allow."
)
