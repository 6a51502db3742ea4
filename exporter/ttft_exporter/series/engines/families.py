"""The names by which each kind of engine is found in Prometheus, and read from it."""

from typing import NamedTuple

from ttft_exporter.sources.engines import nim, sglang, tensorrt_llm, triton, vllm
from ttft_exporter.sources.engines.adapter import PROCESS_START

UP = "up"
# Labels that engines give their own series. Any other on a TTFT histogram is the scrape's.
# fmt: off
ENGINE_LABELS = frozenset((
    "__name__", "model_name", "model", "engine", "engine_type", "is_streaming", "priority",
    "dp_rank", "tp_rank", "pp_rank", "moe_ep_rank", "ReplicaId", "WorkerId", "disaggregation_mode",
))
# fmt: on


class Family(NamedTuple):
    """A histogram that counts an engine's requests, and what else is read of such an engine."""

    histogram: str
    names: str  # a regular expression
    unit: float = 1.0  # the seconds in one of the histogram's own

    @property
    def counter(self) -> str:
        return f"{self.histogram}_count"


def _of_vllm(prefix: str) -> Family:
    names = (name.replace(vllm.PREFIXES[0], prefix) for name in vllm.FILTER)
    return Family(prefix + nim.TTFT, "|".join(names))


def _under(prefix: str, histogram: str) -> Family:
    return Family(prefix + histogram, f"{prefix}.+|{PROCESS_START}")


# An engine that has several is read by the first.
FAMILIES = (
    *map(_of_vllm, vllm.PREFIXES),
    *(_under(prefix, sglang.TTFT) for prefix in sglang.PREFIXES),
    *(_under(prefix, sglang.DURATION) for prefix in sglang.PREFIXES),  # a prefill worker's TTFT
    *(_under(prefix, tensorrt_llm.TTFT) for prefix in tensorrt_llm.PREFIXES),  # and NIM's
    Family(triton.FIRST_RESPONSE, "nv_.+", triton.MS),
)
