"""The terms that a page uses, each with what it means."""

import re
from collections.abc import Iterable

from ttft_exporter.model.cold_start import StartStep
from ttft_exporter.model.phases import Phase

PHASE_MEANINGS = {
    Phase.NETWORK: "reaching the service: DNS, connecting and TLS",
    Phase.GATEWAY: "time in a gateway or proxy, before the engine sees the request",
    Phase.COLD_START: "waiting for a replica to load its model",
    Phase.OVERHEAD: "time in the engine outside the other phases, such as tokenising, or waiting "
    "to be taken into the queue",
    Phase.QUEUE: "waiting for the engine to start the request",
    Phase.KV_TRANSFER: "waiting for the computed prompt to come from another worker or a cache",
    Phase.PREFILL: "computing the prompt, up to the first token",
    Phase.DELIVERY: "the first token's way back to the client",
    Phase.UNATTRIBUTED: "time that this source does not divide into phases",
}
STEP_MEANINGS = {
    StartStep.RUNTIME: "starting Python and the engine's processes",
    StartStep.DOWNLOAD: "fetching the model's files",
    StartStep.WEIGHTS: "loading the weights",
    StartStep.COMPILE: "compiling the model",
    StartStep.GRAPH_CAPTURE: "recording CUDA graphs",
    StartStep.WARMUP: "trial runs before serving",
    StartStep.OTHER: "time in no known step",
}
_MEANINGS = {
    "slot": "a place for one running request",
    "KV cache": "the GPU memory that holds the context of running requests",
    "prefix cache": "keeps computed prompts, so that a shared beginning is not computed again",
    "time over budget": "the TTFT of the requests that missed the budget, less what their phases' "
    "own budgets allow, if they have any",
    "hidden queueing": "waiting that the engine does not count as queue time",
    "decode": "making the tokens after the first, which is no part of TTFT",
    "p95": "95% of requests were at least this fast; likewise p50 and p99",
    "headroom": "the share of capacity that is not in use",
    "error budget": "the number of misses that the target allows",
    "probe": "a small test request that is timed as a client would see it",
    "By area": "the phases added up as waiting, computing and streaming",
}


def named(name: str) -> str:
    """A phase or a step, as a word."""
    return name.replace("kv_", "KV ").replace("_", " ")


def rate(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 10 else f"{round(amount, 1 if amount >= 1 else 3):.2g}"


def terms_in(texts: Iterable[str], phase: Phase | None = None) -> dict[str, str]:
    whole = " ".join(texts)
    meanings = {named(phase): PHASE_MEANINGS[phase]} if phase else {}
    return {
        term: meaning
        for term, meaning in (meanings | _MEANINGS).items()
        if re.search(rf"\b{term}s?\b", whole, re.IGNORECASE)
    }
