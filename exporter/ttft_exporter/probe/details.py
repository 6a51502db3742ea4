"""What a probe shows beyond the shared report: as JSON, whose keys are public, and as text."""

from collections.abc import Iterator
from typing import Any

from ttft_exporter.model.phases import Phase
from ttft_exporter.model.sums import known
from ttft_exporter.model.text import counted, duration
from ttft_exporter.probe.attempt import TimedBy
from ttft_exporter.probe.cache import Comparison
from ttft_exporter.probe.prober import Result

_STEPS = {"dns": "DNS", "connect": "connect", "tls": "TLS", "round_trip": "round trip"}
_TIMED_BY = {
    TimedBy.RESPONSE: "this request's own, from its response",
    TimedBy.METRICS: "this request's own, from the rise of the engine's metrics",
    TimedBy.DIRECT_REQUEST: "estimated from requests straight to the engine",
}


def result_json(result: Result) -> dict[str, Any]:
    attempt, has_token = result.attempt, result.has_token
    document = {
        "at": result.at,
        "outcome": attempt.outcome,
        "status": attempt.status,
        "problem": attempt.problem or None,
        "ttft": result.waited if has_token else None,
        "waited": None if has_token else result.waited,
        "phases": dict(result.phases),
        "network": _network(result) or None,
        "headers": result.until(attempt.headers_at),
        "first_reasoning_token": result.until(attempt.reasoning_at),
        "first_answer_token": result.until(attempt.answer_at),
        "buffered": result.is_buffered if has_token else None,
        "engine_timing": result.timed_by,
        "prompt_tokens": attempt.prompt_tokens,
        "cached_tokens": None if result.cached_tokens is None else round(result.cached_tokens),
        "notes": list(result.notes) or None,
    }
    return known(document)


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    return {"uncached": result_json(comparison.uncached), "cached": result_json(comparison.cached)}


def result_facts(result: Result) -> Iterator[tuple[str, str]]:
    attempt = result.attempt
    if steps := _network(result):
        yield "Network", ", ".join(f"{_STEPS[s]} {duration(took)}" for s, took in steps.items())
    moments = {
        "headers": attempt.headers_at,
        "first reasoning token": attempt.reasoning_at,
        "first answer token": attempt.answer_at,
    }
    after = {name: seconds for name, at in moments.items() if (seconds := result.until(at))}
    if after:
        yield "Arrivals", ", ".join(f"{name} at {duration(s)}" for name, s in after.items())
    if result.timed_by:
        yield "Engine's time", _TIMED_BY[result.timed_by]


def comparison_facts(comparison: Comparison) -> Iterator[tuple[str, str]]:
    for label, result in (("Uncached", comparison.uncached), ("Cached", comparison.cached)):
        if not result.has_token:
            yield label, f"failed: {result.attempt.problem}"
            return
        parts = [f"TTFT {duration(result.waited)}"]
        if comparison.has_prefill:
            parts.append(f"prefill {duration(result.phases[Phase.PREFILL])}")
        if tokens := result.attempt.prompt_tokens:
            parts.append(counted(tokens, "prompt token"))
        if result.cached_tokens is not None:
            parts.append(f"{round(result.cached_tokens):,} from the cache")
        yield label, ", ".join(parts)


def _network(result: Result) -> dict[str, float]:
    attempt = result.attempt
    return attempt.setup | ({"round_trip": attempt.round_trip} if attempt.sent else {})
