"""trtllm-serve's Prometheus metrics. It observes everything, TTFT too, when a request finishes.

A cancelled request may be in no histogram. A generation worker does no prefill, so its first step
is overhead. Clients that all cancel can look like a stall.
"""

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
from ttft_exporter.sources.trtllm.backlog import MORE_MAY_WAIT, RankBatch, StepCounts, backlog_of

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
# Despite their names, these two are the scheduler's "queued" and "active" counts.
QUEUED, ACTIVE = "num_requests_waiting", "num_requests_running"
SCHEDULED, SLOTS = "num_scheduled_requests", "max_num_active_requests"
KV_USAGE, HIT_RATE = "kv_cache_utilization", "kv_cache_hit_rate"
BLOCKS, BLOCK_SIZE = "kv_cache_max_blocks", "kv_cache_tokens_per_block"
KV_CONFIG, PARALLEL_CONFIG = "kv_cache_config_info", "parallel_config_info"
CACHED_BY_REQUEST = "prompt_cached_tokens_per_request_sum"  # CACHED comes only with the first hit
# Dynamo's own families say which kind of worker it is. The first is there from the start.
OF_DYNAMO = (
    "kv_event_buffer_capacity",
    "kv_transfer_success_total",
    "num_aborted_requests_total",
    "request_type_image_total",
    "request_type_structured_output_total",
)
DYNAMO_ROLES = {"prefill": Role.PREFILL, "decode": Role.DECODE, "prefill_and_decode": Role.BOTH}
# A context worker makes one token a request. So do warm-ups and health checks, but they are few.
LEAST_ONE_TOKEN_ANSWERS, MOST_LONGER_ANSWERS = 5, 0.05
SAME_TIME_SECONDS = 0.001

# Its gauges move only when a request finishes, so silence must outlast its longest request.
LEAST_QUIET_SECONDS = 60.0

_WHY_RECORDS = "overhead is in no Prometheus family; records give it, and the exact tail."
_BY_DRAIN = (
    "set perf_metrics_max_requests there and `drain: [records]` here: each read empties "
    "/perf_metrics, so any other reader of it loses them, a disaggregated orchestrator's included"
)
FOR_RECORDS_BEFORE_FILES = f"{_WHY_RECORDS} For them, {_BY_DRAIN}"
FOR_RECORDS = (
    f"{_WHY_RECORDS} If the engine answers at /perf_metrics, {_BY_DRAIN}. If that path is gone "
    "(late 1.3), set perf_metrics_output_dir there, and `records_path` here to the same folder. "
    "An earlier version does not start with that setting"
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
        *(QUEUED, ACTIVE, SCHEDULED, SLOTS, KV_USAGE, HIT_RATE, BLOCKS, BLOCK_SIZE),
        *(KV_CONFIG, PARALLEL_CONFIG, CACHED_BY_REQUEST, *OF_DYNAMO),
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
    counts = {**series.counts, Count.STEPS: iteration.number}
    counts |= known({Count.PREEMPTIONS: iteration.preemptions})
    if iteration.reused_tokens or iteration.missed_tokens:
        counts |= _lookups(iteration.reused_tokens or 0, iteration.missed_tokens or 0)
    live = replace(_with_backlog(series, iteration), counts=counts, heartbeat=iteration.number)
    # A server that makes gauges of them takes them first, and only when a request finishes.
    # What it leaves for /metrics stands still through a healthy decode.
    if series.kv_usage is not None:
        live = replace(live, busy=series.busy)
    elif iteration.running and iteration.kv_usage != 0:  # it makes no step while all wait for KV
        live = replace(live, busy=True, quiet_for=0)
    return replace(reading, series={key: live})


def _with_backlog(series: Series, step: Iteration) -> Series:
    ranks = {str(number): rank for number, rank in enumerate(step.ranks or ())}
    # Some of a full batch outlive the step, and more wait behind them uncounted.
    is_full = 1 < (step.slots or 0) * max(len(ranks), 1) <= (step.running or 0)
    return replace(
        series,
        waiting=step.waiting,
        running=step.running,
        kv_usage=step.kv_usage,
        ranks=ranks,
        slots=step.slots or series.slots,
        kv_tokens=step.kv_tokens or series.kv_tokens,
        busy=bool(step.waiting) or is_full,
        notes=frozenset({MORE_MAY_WAIT} if step.more_may_wait else ()),
    )


def _last_step(scrape: SampleSet) -> Iteration:
    usage, scheduled = scrape.by(KV_USAGE, "dp_rank"), scrape.by(SCHEDULED, "dp_rank")
    if (active := scrape.total(ACTIVE)) is None:
        return Iteration(0, kv_usage=max(scrape.values(KV_USAGE), default=None))
    ranks = sorted({*usage, *scheduled} or {""}, key=lambda rank: (len(rank), rank))
    stages = scrape.only(PARALLEL_CONFIG).label_values("pipeline_parallel_size")
    if set(stages) - {"1"} and scheduled.get(ranks[0], 0) < active:
        scheduled = {}  # the gauge is of one stage's batch, and the rest may be in the others
    batches = [RankBatch(scheduled.get(rank), usage.get(rank)) for rank in ranks]
    blocks, size = (min(scrape.values(name), default=0) for name in (BLOCKS, BLOCK_SIZE))
    step = StepCounts(scrape.total(QUEUED), active, scrape.total(SLOTS), batches)
    return backlog_of(step)._replace(kv_tokens=blocks * size or None)


def _series(model: str, scrape: SampleSet) -> Series:
    finishes = scrape.by(FINISHES, "finished_reason")
    is_used = bool(TTFT in scrape or DURATION in scrape or any(finishes.values()))
    ttft = scrape.required_timer(TTFT) if is_used else NOTHING
    duration = scrape.timer(DURATION) if is_used else NOTHING
    timers = {
        Timer.FIRST_TOKEN: ttft,
        Timer.FINISHED_TTFT: ttft,
        Timer.DURATION: duration,
        Timer.QUEUE: scrape.timer(QUEUE) if is_used else NOTHING,
        Timer.INTER_TOKEN: _inter_token(scrape, ttft, duration),
        Timer.KV_IN: scrape.timer(TRANSFER),
    }
    role = _stated_role(scrape, finishes)
    guess = Role.PREFILL if _only_prefills(scrape, ttft, duration) else Role.BOTH
    series = Series(
        UNKNOWN_MODEL if model == PLACEHOLDER else model,
        known(timers),
        _counts(scrape, finishes),
        role=role or guess,
        role_is_open=role is None,
        prefix_caching=False if KV_CONFIG in scrape.where(enable_block_reuse="False") else None,
        lifetime_hit_ratio=max(scrape.values(HIT_RATE), default=None) or None,
        method=Method.LESS_QUEUE,
        quiet_for=max(LEAST_QUIET_SECONDS, 2 * _longest(duration)),
    )
    return _with_backlog(series, _last_step(scrape))


def _stated_role(scrape: SampleSet, finishes: dict[str, float]) -> Role | None:
    modes = scrape.label_values("disaggregation_mode")
    if len(modes) == 1 and modes[0] in DYNAMO_ROLES:
        return DYNAMO_ROLES[modes[0]]
    if finishes.get("not_finished", 0) > sum(finishes.values()) / 2:
        return Role.PREFILL
    return Role.DECODE if scrape.total(f"{TRANSFER}_count") else None


def _only_prefills(scrape: SampleSet, ttft: Histogram, duration: Histogram | None) -> bool:
    """Only a guess, to be taken back when longer answers come."""
    if ttft.count < LEAST_ONE_TOKEN_ANSWERS or duration is None:
        return False
    if longer := scrape.timer(PER_TOKEN):  # it is observed from the second token on
        return longer.count <= MOST_LONGER_ANSWERS * ttft.count
    return abs(duration.total - ttft.total) <= SAME_TIME_SECONDS * ttft.count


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
            Count.FINISHED_OUTPUT_TOKENS: scrape.total(OUTPUT),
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
    every = reading.series.values()
    is_before_1_3 = reading.observed(Timer.FIRST_TOKEN) and not reading.counted(Count.PROMPT_TOKENS)
    yield FOR_RECORDS_BEFORE_FILES if is_before_1_3 else FOR_RECORDS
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
    "otlp_traces_endpoint: {http_url} in its YAML",  # with grpc://, its exporter would use TLS
)
