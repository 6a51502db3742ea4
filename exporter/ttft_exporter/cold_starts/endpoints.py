"""Start-up and wake times that engines serve: in their metrics, or at /server_info."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ttft_exporter.model.cold_start import Part, StartTimings
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.json_lines import as_object, parsed
from ttft_exporter.sources import exposition

LONGEST_PART_SECONDS = 86400.0
SGLANG_PHASES = {"load_weight": Part.LOADING, "kv_cache_allocation": Part.WARMUP}
_SLEEP_MODE = "sleep_mode_operation_duration_seconds"
_GRAPH_KEY = re.compile(r"(gen|ctx)_cuda_graph_(warmup|capture)_seconds")
_KV_KEY = re.compile(r"\w*kv_cache_(creation|capacity_configuration)_seconds")


class SleepTotals(NamedTuple):
    sleeps: float = 0
    wake_calls: float = 0
    wake_seconds: float = 0.0


def timings_in_scrape(scrape: str) -> StartTimings | None:
    """From SGLang's gauges. The two that end in `_e2e` hold the others, and are left out."""
    phases = _largest(scrape, "sglang", "startup_time_seconds", "phase")
    graphs = _largest(scrape, "sglang", "startup_cuda_graph_time_seconds", "phase")
    parts = {part: phases.get(phase, 0.0) for phase, part in SGLANG_PHASES.items()}
    return _timings({**parts, Part.GRAPH_CAPTURE: sum(graphs.values())})


def sleep_totals(scrape: str) -> SleepTotals | None:
    """None until vLLM has first been put to sleep, and on versions that do not time that."""
    counts = _largest(scrape, "vllm", f"{_SLEEP_MODE}_count", "operation")
    if not counts:
        return None
    seconds = _largest(scrape, "vllm", f"{_SLEEP_MODE}_sum", "operation")
    return SleepTotals(counts.get("sleep", 0), counts.get("wake", 0), seconds.get("wake", 0.0))


def timings_in_server_info(body: bytes) -> StartTimings | None:
    """From TensorRT-LLM's /server_info. Any key may be absent, or no number."""
    sections = as_object(as_object(parsed(body)).get("startup_metrics"))
    parts: defaultdict[Part, float] = defaultdict(float)
    for section in sections.values():
        for key, value in as_object(section).items():
            if type(value) not in (int, float) or not 0 <= value < LONGEST_PART_SECONDS:
                continue
            if key == "total_model_loading_seconds":
                parts[Part.LOADING] += value
            elif key == "total_warmup_seconds" or _KV_KEY.fullmatch(key):
                parts[Part.PREPARING] += value
            elif _GRAPH_KEY.fullmatch(key):
                parts[Part.GRAPH_CAPTURE] += value
    return _timings(parts)


def _timings(parts: Mapping[Part, float]) -> StartTimings | None:
    known = {part: s for part, s in parts.items() if 0 < s < LONGEST_PART_SECONDS}
    return StartTimings(known) if known else None


def _largest(scrape: str, prefix: str, name: str, label: str) -> dict[str, float]:
    """A family's values by one label. Only its own lines are parsed, as this runs on each poll."""
    first = scrape.find(name)
    if first < 0:
        return {}
    end = scrape.find("\n", scrape.rfind(name))
    lines = scrape[scrape.rfind("\n", 0, first) + 1 : end if end >= 0 else None]
    try:
        families = exposition.parse(lines, {f"{prefix}:{name}", f"{prefix}_{name}"})
    except UnreadableError:
        return {}
    values: dict[str, float] = {}
    for labels, value in (sample for family in families.values() for sample in family.items()):
        if exposition.usable(value):
            key = dict(labels).get(label, "")
            values[key] = max(values.get(key, 0.0), value)
    return values
