"""Recognises an engine by its metrics page and has its adapter read it."""

import re
from collections.abc import Callable

from ttft_exporter.errors import UnreadableError
from ttft_exporter.readings import Reading
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines import vllm

MAX_MODELS = 100
MAX_MODEL_NAME = 1024
MAX_SERIES = 1024

# Each adapter returns None for a page that is not its engine's.
ADAPTERS: dict[str, Callable[[str], Reading | None]] = {vllm.LOOKED_FOR: vllm.read}


def read_page(text: str) -> Reading:
    for read in ADAPTERS.values():
        if reading := read(text):
            if exposition.ends_abruptly(text) or _lost_an_exponent(text, reading):
                raise UnreadableError("the page is cut off")
            _check_limits(reading)
            return reading
    raise UnreadableError(_what_it_is(text))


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
        raise UnreadableError(f"the page has over {MAX_MODELS} models or {MAX_SERIES} ranks")
    if any(len(model) > MAX_MODEL_NAME for model in models):
        raise UnreadableError(f"a model's name is over {MAX_MODEL_NAME} characters long")


def _what_it_is(text: str) -> str:
    start = text.lstrip()[:1]
    if not start:
        return "the page is empty"
    if start == "<":
        return "it is HTML, not Prometheus metrics (a login page or a proxy's error page?)"
    if start in "{[":
        return "it is JSON, not Prometheus metrics"
    names = exposition.names_in(text)
    if not names:
        is_binary = "\0" in text or "\ufffd" in text
        return (
            "it is binary, not Prometheus metrics" if is_binary else "it is not Prometheus metrics"
        )
    if "ttft_exporter_build_info" in names:
        return "these are a ttft sidecar's metrics, not an engine's"
    if exposition.ends_abruptly(text):
        return "the page is cut off"
    return (
        f"it has metrics, but no engine's (looked for {'; '.join(ADAPTERS)}). "
        "If this is vLLM, start it without --disable-log-stats"
    )
