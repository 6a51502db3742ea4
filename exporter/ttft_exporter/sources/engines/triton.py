"""Triton, with the TensorRT-LLM or the vLLM backend.

Running is Triton's scheduled count, and requests beyond its limit on active ones are in no gauge.
"""

from collections.abc import Iterator
from dataclasses import replace

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Reading, Series, Timer
from ttft_exporter.model.sums import known
from ttft_exporter.sources.engines import adapter, vllm
from ttft_exporter.sources.engines.adapter import Adapter, SampleSet, mean_only
from ttft_exporter.sources.trtllm.backlog import MORE_MAY_WAIT

FIRST_RESPONSE = "nv_inference_first_response_histogram_ms"
SUCCESSES, FAILURES = "nv_inference_request_success", "nv_inference_request_failure"
DURATION, FRONT_QUEUE = "nv_inference_request_duration_us", "nv_inference_queue_duration_us"
REQUESTS, BLOCKS = "nv_trt_llm_request_metrics", "nv_trt_llm_kv_cache_block_metrics"
GENERAL, TRANSFERS = "nv_trt_llm_general_metrics", "nv_trt_llm_disaggregated_serving_metrics"
INPUT_TOKENS, OUTPUT_TOKENS = "nv_llm_input_token_len_sum", "nv_llm_output_token_len_sum"
FAILURE_REASONS = {"CANCELED": Count.ABORTED, "REJECTED": Count.REJECTED}  # any other: an error
MS, US = 1e-3, 1e-6  # in seconds
HISTOGRAM_FLAG = "--metrics-config histogram_latencies=true"

# In the stock model repository, these count the requests of `tensorrt_llm` over again.
STOCK_ENGINE, STOCK_FRONTS = "tensorrt_llm", ("ensemble", "tensorrt_llm_bls")
STOCK_HELPERS = ("preprocessing", "postprocessing")
NOTES = frozenset(
    {
        "Triton does not tell the engine's queue from its prefill, so both are unattributed. "
        "Overhead is Triton's own queue. For a request that is not streamed, the first response "
        "is the whole answer."
    }
)

_PARSER = adapter.parser_for(
    [""],
    {
        *adapter.histogram_names(FIRST_RESPONSE),
        *(FIRST_RESPONSE, SUCCESSES, FAILURES, DURATION, FRONT_QUEUE),
        *(REQUESTS, BLOCKS, GENERAL, TRANSFERS, INPUT_TOKENS, OUTPUT_TOKENS),
    },
)


def read(text: str) -> Reading | None:
    samples = _PARSER.parse(text)
    if not samples.keys() - {adapter.PROCESS_START}:
        return None
    # The vLLM backend times its requests itself, and Triton's series count the same ones.
    if vllm.VLLM.mark in text and (reading := vllm.read(text)):
        return replace(reading, engine=TRITON.kind)
    if FIRST_RESPONSE in samples:  # as Triton's manual writes the buckets
        samples[f"{FIRST_RESPONSE}_bucket"] = samples.pop(FIRST_RESPONSE)
    if REQUESTS in samples:  # "waiting" is active less scheduled: negative after a step's finishes
        samples[REQUESTS] = {labels: max(count, 0) for labels, count in samples[REQUESTS].items()}
    scrape = SampleSet(samples)
    series = {adapter.key_of(m): _series(m, scrape.where(model=m)) for m in _models(scrape)}
    if not series:
        raise UnreadableError(
            "it is Triton, but no model has a time to first response; start it with "
            f"{HISTOGRAM_FLAG} (24.11 or later) and serve a decoupled model"
        )
    return Reading(TRITON.kind, series, flaws=scrape.flaws())


def _models(scrape: SampleSet) -> list[str]:
    """One for each engine: an ensemble and each of its members all count the same request."""
    timed = scrape.only(FIRST_RESPONSE).label_values("model")
    engines = scrape.only(REQUESTS, BLOCKS).label_values("model")
    engines = engines or [model for model in timed if model == STOCK_ENGINE]
    if engines and (not timed or set(engines) & set(timed)):
        return engines
    fronts = [model for model in STOCK_FRONTS if model in timed]
    return fronts or [model for model in timed if model not in STOCK_HELPERS]


def _series(model: str, scrape: SampleSet) -> Series:
    finished = scrape.total(SUCCESSES)
    transfers = scrape.by(TRANSFERS, "disaggregated_serving_type")
    requests, blocks = scrape.by(REQUESTS, "request_type"), scrape.by(BLOCKS, "kv_cache_block_type")
    is_timed = FIRST_RESPONSE in scrape
    transferred = transfers.get("request_count") or None
    timers = known(
        {
            Timer.FIRST_TOKEN: scrape.required_timer(FIRST_RESPONSE, MS) if is_timed else None,
            Timer.DURATION: mean_only(finished, scrape.total(DURATION), US),
            Timer.FRONT_QUEUE: mean_only(finished, scrape.total(FRONT_QUEUE), US),
            Timer.KV_IN: mean_only(transferred, transfers.get("kv_cache_transfer_ms"), MS),
        }
    )
    heartbeat = scrape.by(GENERAL, "general_type").get("iteration_counter")
    counts = {
        Count.OK: finished,
        Count.STEPS: heartbeat,
        Count.PROMPT_TOKENS: scrape.total(INPUT_TOKENS),
        Count.OUTPUT_TOKENS: scrape.total(OUTPUT_TOKENS),
    }
    for reason, failed in scrape.by(FAILURES, "reason").items():
        outcome = FAILURE_REASONS.get(reason, Count.ERROR)
        counts[outcome] = (counts.get(outcome) or 0) + failed
    stages = {Timer.FRONT_QUEUE: Phase.OVERHEAD, Timer.KV_IN: Phase.KV_TRANSFER}
    waiting, active, slots = requests.get("waiting"), requests.get("active"), requests.get("max")
    running = None if active is None else min(active, requests.get("scheduled", active))
    if active is not None and running is not None and "scheduled" in requests:
        waiting = max(waiting or 0, active - running)
    is_full = bool(slots and (active or 0) >= slots)
    return Series(
        model,
        timers,
        known(counts),
        waiting=(waiting or None) if is_full else waiting,
        running=running,
        slots=slots or None,
        kv_tokens=blocks.get("max", 0) * blocks.get("tokens_per", 0) or None,
        kv_usage=blocks["used"] / blocks["max"] if blocks.get("max") and "used" in blocks else None,
        stages={timer: phase for timer, phase in stages.items() if timer in timers},
        # The gauges are those of the last iteration, so they outlast the last request.
        busy=bool(waiting or (is_full and active != 1)) and heartbeat is not None,
        heartbeat=heartbeat,
        notes=NOTES | {MORE_MAY_WAIT} if is_full else NOTES,
    )


def advise(reading: Reading) -> Iterator[str]:
    if not all(Timer.FIRST_TOKEN in series.timers for series in reading.series.values()):
        yield f"for TTFT, start Triton with {HISTOGRAM_FLAG} (24.11 or later)"
    yield (
        "no Triton flag splits the engine's queue from its prefill; trtllm-serve and vllm serve "
        "both do. `model` in the config gives the model its served name"
    )


TRITON = Adapter("triton", "Triton's nv_inference_* and nv_trt_llm_*", "nv_", read, advise)
