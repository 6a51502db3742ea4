"""Recognises an engine by its metrics and has its adapter read it."""

import re
from http import HTTPStatus

from ttft_exporter.model.errors import UnreadableError, bad_status
from ttft_exporter.model.readings import Poll, Reading
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines import nim, routers, sglang, tensorrt_llm, triton, vllm

MAX_MODELS = 100
MAX_MODEL_NAME = 1024
MAX_SERIES = 1024

# Tried in this order: Triton can show vLLM's names, and NIM's are also TensorRT-LLM 1.1's.
ADAPTERS = (triton.TRITON, vllm.VLLM, sglang.SGLANG, tensorrt_llm.TENSORRT_LLM, nim.NIM)

_STATUS_HINTS = {
    401: "it wants credentials; vLLM's own /metrics never does, so is this a gateway?",
    403: "access is refused; is this a gateway?",
    404: "no metrics here; is this the engine's own port? Triton's is 8002, SGLang needs "
    "--enable-metrics, and trtllm-serve needs return_perf_metrics: true",
}


def read_scrape(text: str) -> Reading:
    for adapter in ADAPTERS:
        if adapter.mark in text and (reading := adapter.read(text)):
            if exposition.ends_abruptly(text) or _lost_an_exponent(text, reading):
                raise UnreadableError("the scrape is cut off")
            if not any(series.timers for series in reading.series.values()):
                routers.refuse(exposition.names_in(text), routers.LIKE_VLLM)
            _check_limits(reading)
            return reading
    routers.refuse(exposition.names_in(text), routers.LIKE_VLLM | routers.OTHERS)
    raise UnreadableError(_what_it_is(text))


def read_poll(poll: Poll) -> Reading:
    """With what the engine's other endpoints add. Raises UnreadableError with the cause."""
    if poll.error or poll.status is None:
        raise UnreadableError(poll.error or "no answer")
    if poll.status != HTTPStatus.OK:
        raise bad_status(poll.status, _STATUS_HINTS)
    if poll.kind == tensorrt_llm.KIND and not exposition.has_samples(poll.body):
        reading = tensorrt_llm.unused()
    else:
        reading = read_scrape(poll.body)
    if poll.iteration and reading.engine == tensorrt_llm.KIND:
        return tensorrt_llm.with_iteration(reading, poll.iteration)
    return reading


def _lost_an_exponent(text: str, reading: Reading) -> bool:
    """1.5e+06 cut to 1.5 is a well-formed sum, but one far too small for its buckets."""
    if "_sum" not in text[text.rfind("\n") + 1 :]:
        return False
    last = float(text.split()[-1]) if re.search(r" \d\.\d+$", text[-40:]) else None
    timers = (h for series in reading.series.values() for h in series.timers.values())
    return any(h.total == last and h.total_range()[0] > 1e5 for h in timers)


def _check_limits(reading: Reading) -> None:
    models = {series.model for series in reading.series.values()}
    if len(models) > MAX_MODELS or len(reading.series) > MAX_SERIES:
        raise UnreadableError(f"the scrape has over {MAX_MODELS} models or {MAX_SERIES} ranks")
    if any(len(model) > MAX_MODEL_NAME for model in models):
        raise UnreadableError(f"a model's name is over {MAX_MODEL_NAME} characters long")


def _what_it_is(text: str) -> str:
    start = text.lstrip()[:1]
    if not start:
        return "the scrape is empty"
    if start == "<":
        return "it is HTML, not Prometheus metrics (a login page or a proxy's error page?)"
    if start in "{[":
        hint = "; trtllm-serve has them at /prometheus/metrics" if start == "[" else ""
        return f"it is JSON, not Prometheus metrics{hint}"
    names = exposition.names_in(text)
    if not names:
        is_binary = "\0" in text or "\ufffd" in text
        return (
            "it is binary, not Prometheus metrics" if is_binary else "it is not Prometheus metrics"
        )
    if "ttft_exporter_build_info" in names:
        return "these are a ttft sidecar's metrics, not an engine's"
    if exposition.ends_abruptly(text):
        return "the scrape is cut off"
    looked_for = "; ".join(adapter.looks_for for adapter in ADAPTERS)
    return (
        f"it has metrics, but no engine's (looked for {looked_for}). "
        "If this is vLLM, start it without --disable-log-stats"
    )
