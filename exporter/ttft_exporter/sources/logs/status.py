"""Reads the lines in which vLLM and SGLang state their load every few seconds.

TensorRT-LLM's iteration lines do not count its whole queue, so they are refused. vLLM's Rust front
end gives only the mean KV usage of its ranks, which can hide one that is full.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ttft_exporter.model.readings import Count, Role
from ttft_exporter.model.sums import known

_VLLM = re.compile(r"(?:Engine (?P<rank>\d{1,4}): )?Avg prompt t(?:hrough)?put: ")
_SGLANG = re.compile(r"(?P<step>Prefill|Decode) batch(?: \[\d+\])?[.,] ")
_SGLANG_RANK = re.compile(r"(?<= DP)\d{1,4}(?=[ \]])")
_LATER_PIPELINE_STAGE = re.compile(r" PP[1-9]\d*[ \]]")
_RETRACTED = re.compile(r"#retracted_reqs: (\d{1,9})\b")
_FIELD = re.compile(r"(?:^|, )([^,:]{1,40}): (\d{1,12}(?:\.\d+)?)(%?)")


class StatusLine(NamedTuple):
    """One scheduler's load, and what it did since its last line."""

    engine: str
    rank: str  # the data-parallel one; empty if the line names none
    waiting: float
    running: float
    kv_usage: float | None
    counts: Mapping[Count, float]
    rates: Mapping[Count, float]  # each second
    deferred: float | None = None
    state_usage: float | None = None
    finished: float | None = None
    role: Role = Role.BOTH
    period: float | None = None  # the usual seconds between lines; None: they come with steps


def status_line(line: str) -> StatusLine | None:
    """None for any other line, and for one that is cut off before its queue."""
    if found := _VLLM.search(line):
        return _vllm(found["rank"], _fields(line[line.index("Avg prompt", found.start()) :]))
    if found := _SGLANG.search(line):
        return _sglang(line[: found.start()], _fields(line[found.end() :]))
    return None


def retraction(line: str) -> tuple[str, float] | None:
    """SGLang's rank, and how many running requests it put back in its queue."""
    found = _RETRACTED.search(line)
    return found and (_sglang_rank(line[: found.start()]), float(found[1]))


def _fields(text: str) -> dict[str, float]:
    """Percentages become shares."""
    return {name: float(n) / (100 if sign else 1) for name, n, sign in _FIELD.findall(text)}


def _first(fields: Mapping[str, float], *names: str) -> float | None:
    return next((fields[name] for name in names if name in fields), None)


def fullest(*usages: float | None) -> float | None:
    """Of several pools. A usage over 100% is a damaged line."""
    return max((usage for usage in usages if usage is not None and usage <= 1), default=None)


def _vllm(rank: str | None, fields: Mapping[str, float]) -> StatusLine | None:
    """V1's line, V0's ("Pending") or the Rust front end's ("tput")."""
    waiting = _first(fields, "Waiting", "Pending")
    running = _first(fields, "Running", "Reqs Running")
    if waiting is None or running is None:
        return None
    # The name begins with the device's. V0 adds the usage of its swap space after it.
    kv_usage = _first(fields, *(name for name in fields if "KV cache us" in name))
    rates = {
        Count.PROMPT_TOKENS: _first(fields, "Avg prompt throughput", "Avg prompt tput"),
        Count.OUTPUT_TOKENS: _first(fields, "Avg generation throughput", "Avg generation tput"),
    }
    return StatusLine(
        "vllm",
        str(int(rank)) if rank else "",
        waiting,
        running,
        fullest(kv_usage),
        known({Count.PREEMPTIONS: fields.get("Preemptions")}),
        known(rates),
        deferred=min(fields["Deferred"], waiting) if "Deferred" in fields else None,
        finished=fields.get("Finished"),
        period=5.0 if "Pending" in fields else 10.0,
    )


def _sglang_rank(prefix: str) -> str:
    found = _SGLANG_RANK.search(prefix)
    return found[0] if found else ""


def _sglang(prefix: str, fields: Mapping[str, float]) -> StatusLine | None:
    waiting, running = fields.get("#queue-req"), fields.get("#running-req")
    role, deferred = Role.BOTH, None
    if fields.keys() & {"#inflight-req", "#transferring-req"}:
        role, running = Role.PREFILL, running or 0.0
        deferred = _first(fields, "#bootstrap-req", "#prealloc-req", "#unbootstrapped-req")
    elif "pre-allocated usage" in fields:
        role, deferred = Role.DECODE, fields.get("#transfer-req")
    # Each stage of a pipeline tells of the same requests.
    if waiting is None or running is None or _LATER_PIPELINE_STAGE.search(prefix):
        return None
    if role is Role.DECODE:
        waiting += fields.get("#prealloc-req", 0)
    computed, cached = fields.get("#new-token"), fields.get("#cached-token")
    counts = {}
    if computed is not None and cached is not None:
        counts = {
            Count.PROMPT_TOKENS: computed + cached,
            Count.COMPUTED: computed,
            Count.LOCAL_CACHE: cached,
        }
    pools = (n for name, n in fields.items() if name.endswith("token usage") and "cpu" not in name)
    return StatusLine(
        "sglang",
        _sglang_rank(prefix),
        waiting + (deferred or 0),
        running + fields.get("#new-seq", 0),  # a prefill line counts those that it starts apart
        fullest(*pools),
        counts,
        known({Count.OUTPUT_TOKENS: fields.get("gen throughput (token/s)")}),
        deferred=deferred,
        state_usage=fullest(fields.get("mamba usage")),
        role=role,
    )
