"""What an engine's start-up lines say of its model and its limits, which its status lines omit."""

import re
from typing import NamedTuple

from ttft_exporter.model.readings import UNKNOWN_MODEL
from ttft_exporter.sources.logs.lines import LONGEST_LINE

# Each of these lists a new process's arguments, as a dict or as keywords.
_ARGUMENTS = re.compile(r"non-default args: |args: Namespace\(|server_args=")
_ENGINE_CONFIG = re.compile(r"LLM engine \(.{1,60}\) with config: ")
_NAMES = [
    re.compile(rf"\b{key}(?:': |=)\[?'([^']{{1,300}})'")
    for key in ("served_model_name", "model", "model_path")
]
_VLLM_SLOTS = re.compile(r"\bmax_num_seqs(?:': |=)(\d{1,9})[,)}]")
_VLLM_RANKS = re.compile(r"\bdata_parallel_size(?:': |=)(\d{1,9})[,)}]")
_VLLM_KV = re.compile(r"KV cache size: (\d[\d,]{0,15}) tokens")
_SGLANG_LIMITS = re.compile(r"max_total_num_tokens=(\d{1,12}), .*max_running_requests=(\d{1,9}),")


class Settings(NamedTuple):
    model: str = UNKNOWN_MODEL
    # Limits of each rank.
    slots: float | None = None
    kv_tokens: float | None = None
    has_ranks: bool = False

    def after(self, whole: str) -> "Settings":
        line = whole[:LONGEST_LINE]
        if _ARGUMENTS.search(line):
            has_ranks = (_number(_VLLM_RANKS, whole) or 1) > 1
            return Settings(_model(whole), _number(_VLLM_SLOTS, whole), has_ranks=has_ranks)
        if self.model == UNKNOWN_MODEL and _ENGINE_CONFIG.search(line):
            return self._replace(model=_model(whole))
        if kv_tokens := _number(_VLLM_KV, line):
            return self._replace(kv_tokens=kv_tokens)
        if limits := _SGLANG_LIMITS.search(line):
            return self._replace(kv_tokens=float(limits[1]), slots=float(limits[2]))
        return self


def _model(line: str) -> str:
    return next((found[1] for name in _NAMES if (found := name.search(line))), UNKNOWN_MODEL)


def _number(pattern: re.Pattern[str], line: str) -> float | None:
    found = pattern.search(line)
    return float(found[1].replace(",", "")) if found else None
