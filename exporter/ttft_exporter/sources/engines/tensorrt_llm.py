"""trtllm-serve's Prometheus metrics. It observes everything, TTFT too, when a request finishes."""

from collections.abc import Iterator
from dataclasses import replace

from ttft_exporter.model.readings import (
    NOTHING,
    UNKNOWN_MODEL,
    Count,
    Histogram,
    Iteration,
    Method,
    Reading,
    Role,
    Series,
    Timer,
)
from ttft_exporter.model.sums import known
from ttft_exporter.sources.engines import adapter
from ttft_exporter.sources.engines.adapter import Adapter, SampleSet, mean_only

KIND = "tensorrt-llm"
PREFIXES = ("trtllm_", "trtllm:", "")  # 1.2 and later, some Dynamo workers, 1.1
PLACEHOLDER = "undefined"

TTFT, DURATION = "time_to_first_token_seconds", "e2e_request_latency_seconds"
QUEUE, PER_TOKEN = "request_queue_time_seconds", "time_per_output_token_seconds"
TRANSFER = "kv_transfer_latency_seconds"  # added by Dynamo
FINISHES, REJECTIONS = "request_success_total", "request_error_total"
PROMPT, OUTPUT = "prompt_tokens_total", "generation_tokens_total"
CACHED = "prompt_cached_tokens_total"
REUSED, MISSED = "kv_cache_reused_blocks_total", "kv_cache_missed_blocks_total"
WAITING, RUNNING, KV_USAGE = "num_requests_waiting", "num_requests_running", "kv_cache_utilization"
HIT_RATE, SLOTS, KV_CONFIG = "kv_cache_hit_rate", "max_num_active_requests", "kv_cache_config_info"
CACHED_BY_REQUEST = "prompt_cached_tokens_per_request_sum"  # CACHED comes only with the first hit

# Its gauges move only when a request finishes, so silence must outlast its longest request.
LEAST_QUIET_SECONDS = 60.0

FOR_RECORDS = (
    "overhead is in no Prometheus family; records give it, and the exact tail. Where the "
    "engine has perf_metrics_output_dir, set it, and `records_path` here to the same folder: "
    "that robs nobody. Before that, set perf_metrics_max_requests there and `drain: [records]` "
    "here: each read empties /perf_metrics, so any other reader of it loses them, a "
    "disaggregated orchestrator's /perf_metrics included"
)
FOR_ITERATIONS = (
    "for a live backlog, KV usage, stalls and cache hits, set enable_iter_perf_stats: true there "
    "and, before 1.3, `drain: [iterations]` here: each read empties /metrics, so any other reader "
    "of it, such as a router or an autoscaler, loses them"
)

_PARSER = adapter.parser_for(
    PREFIXES,
    {
        *adapter.histogram_names(TTFT, DURATION, QUEUE, PER_TOKEN, TRANSFER),
        *(FINISHES, REJECTIONS, PROMPT, CACHED, OUTPUT, REUSED, MISSED),
        *(WAITING, RUNNING, KV_USAGE, HIT_RATE, SLOTS, KV_CONFIG, CACHED_BY_REQUEST),
    },
)


def read(text: str) -> Reading | None:
    samples = _PARSER.parse(text)
    for prefix in PREFIXES:
        scrape = SampleSet(adapter.under(prefix, samples))
        models = scrape.label_values("model_name")
        # Without a prefix, four names are also NIM's, which has neither of these.
        if not models or not (prefix or QUEUE in scrape or scrape.label_values("engine_type")):
            continue
        if len(models) == 1:
            # Dynamo's own series name no model. The key is that of a scrape that is still empty.
            return Reading(KIND, {(): _series(models[0], scrape)}, flaws=scrape.flaws())
        each = {adapter.key_of(m): _series(m, scrape.where(model_name=m)) for m in models}
        return Reading(KIND, each, flaws=scrape.flaws())
    return None


def unused() -> Reading:
    """Its metrics are empty until a request has finished."""
    return Reading(KIND, {(): _series(UNKNOWN_MODEL, SampleSet({}))})


def with_iteration(reading: Reading, iteration: Iteration) -> Reading:
    """The iteration statistics are live, where the scrape has no gauges made from them."""
    if len(reading.series) != 1:
        return reading
    ((key, series),) = reading.series.items()
    counts = dict(series.counts)
    if iteration.reused_tokens or iteration.missed_tokens:
        counts |= _lookups(iteration.reused_tokens or 0, iteration.missed_tokens or 0)
    live = replace(
        series,
        counts=counts,
        waiting=iteration.waiting,
        running=iteration.running,
        kv_usage=iteration.kv_usage,
        heartbeat=iteration.number,
    )
    # A server that makes gauges of them takes them first, and only when a request finishes.
    # What it leaves for /metrics stands still through a healthy decode.
    if series.kv_usage is None:
        live = replace(live, busy=bool(iteration.running) and iteration.kv_usage != 0, quiet_for=0)
    return replace(reading, series={key: live})


def queued(waiting: float | None, running: float | None, slots: float | None) -> float | None:
    """With every slot taken, the engine's count reads 0 while requests wait."""
    return None if not waiting and slots and (running or 0) >= slots else waiting


def _series(model: str, scrape: SampleSet) -> Series:
    finishes = scrape.by(FINISHES, "finished_reason")
    is_used = bool(TTFT in scrape or DURATION in scrape or any(finishes.values()))
    ttft = scrape.required_timer(TTFT) if is_used else NOTHING
    duration = scrape.timer(DURATION) if is_used else NOTHING
    transfer, waiting = scrape.timer(TRANSFER), scrape.total(WAITING)
    timers = {
        Timer.FIRST_TOKEN: ttft,
        Timer.FINISHED_TTFT: ttft,
        Timer.DURATION: duration,
        Timer.QUEUE: scrape.timer(QUEUE) if is_used else NOTHING,
        Timer.INTER_TOKEN: _inter_token(scrape, ttft, duration),
        Timer.KV_IN: transfer,
    }
    role = Role.DECODE if transfer and transfer.count else Role.BOTH
    if finishes.get("not_finished", 0) > sum(finishes.values()) / 2:
        role = Role.PREFILL
    return Series(
        UNKNOWN_MODEL if model == PLACEHOLDER else model,
        known(timers),
        _counts(scrape, finishes),
        waiting=queued(waiting, scrape.total(RUNNING), scrape.total(SLOTS)),
        running=scrape.total(RUNNING),
        kv_usage=max(scrape.values(KV_USAGE), default=None),
        role=role,
        role_is_open=role is Role.BOTH,
        prefix_caching=False if KV_CONFIG in scrape.where(enable_block_reuse="False") else None,
        lifetime_hit_ratio=max(scrape.values(HIT_RATE), default=None) or None,
        method=Method.LESS_QUEUE,
        busy=bool(waiting),
        quiet_for=max(LEAST_QUIET_SECONDS, 2 * _longest(duration)),
    )


def _inter_token(
    scrape: SampleSet, ttft: Histogram, duration: Histogram | None
) -> Histogram | None:
    """The engine's own figure is one value a request, which must not be divided by tokens."""
    tokens = scrape.total(OUTPUT)
    if tokens is None:
        return scrape.timer(PER_TOKEN)
    if duration is None or duration.count != ttft.count or tokens < ttft.count:
        return None
    return mean_only(tokens - ttft.count, duration.total - ttft.total)


def _counts(scrape: SampleSet, finishes: dict[str, float]) -> dict[Count, float]:
    prompt = scrape.total(PROMPT)
    cached = scrape.total(CACHED if CACHED in scrape else CACHED_BY_REQUEST)
    is_known = FINISHES not in scrape.flawed and (finishes or TTFT not in scrape)
    timeouts, cancelled = finishes.get("timeout", 0), finishes.get("cancelled")
    counts = known(
        {
            Count.OK: sum(finishes.values()) - timeouts - (cancelled or 0) if is_known else None,
            Count.ABORTED: cancelled,
            Count.ERROR: timeouts if is_known else None,
            Count.REJECTED: scrape.total(REJECTIONS),
            Count.PROMPT_TOKENS: prompt,
            Count.FINISHED_PROMPT_TOKENS: prompt,
            Count.OUTPUT_TOKENS: scrape.total(OUTPUT),
        }
    )
    reused, missed = scrape.total(REUSED), scrape.total(MISSED)
    if prompt is not None and cached is not None:
        computed = max(prompt - cached, 0)
        counts |= {Count.LOCAL_CACHE: cached, Count.COMPUTED: computed}
        counts[Count.FINISHED_COMPUTED_TOKENS] = computed
    elif prompt is not None and (reused or missed):  # both stay 0 with block reuse off
        counts |= _lookups(reused or 0, missed or 0)
    return counts


def _lookups(reused: float, missed: float) -> dict[Count, float]:
    return {Count.LOCAL_HITS: reused, Count.LOOKUPS: reused + missed}


def _longest(duration: Histogram | None) -> float:
    if duration is None or not duration.count:
        return 0.0
    low, high = duration.highest_edges()
    return min(high, max(2 * low, duration.total / duration.count))


def advise(reading: Reading) -> Iterator[str]:
    yield FOR_RECORDS
    every = reading.series.values()
    if any(series.kv_usage is not None for series in every):
        yield "its gauges move only when a request finishes, so a stall takes a minute or more"
    elif any(Count.PROMPT_TOKENS in series.counts for series in every):
        yield "for backlog and KV usage in its metrics, set enable_iter_perf_stats: true there"
    else:
        yield FOR_ITERATIONS


TENSORRT_LLM = Adapter(
    KIND,
    "TensorRT-LLM's trtllm_* on /prometheus/metrics",
    "model_name",
    read,
    advise,
    "otlp_traces_endpoint: {url} in its YAML",
)
