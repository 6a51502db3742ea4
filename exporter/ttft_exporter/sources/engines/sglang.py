"""SGLang. Its HTTP side gives TTFT and tokens; each scheduler rank gives stages and load.

Queue and prefill are observed as each ends, by every rank and also for health checks, so one rank
of each data-parallel group is read. SGLang finds that a client has left at its first token or at a
check every few seconds, and then aborts and answers 400. In the first case it times that token all
the same. A prefill worker sends no token, so its TTFT runs to the hand-over.
"""

from collections.abc import Iterator, Mapping

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import (
    NOTHING,
    Count,
    Histogram,
    Rank,
    Reading,
    Role,
    Series,
    Timer,
)
from ttft_exporter.model.sums import known
from ttft_exporter.sources.engines import adapter
from ttft_exporter.sources.engines.adapter import GENERATING, Adapter, SampleSet

PREFIXES = ("sglang:", "sglang_")

TTFT, DURATION = "time_to_first_token_seconds", "e2e_request_latency_seconds"
INTER_TOKEN, OLD_INTER_TOKEN = "inter_token_latency_seconds", "time_per_output_token_seconds"
QUEUE, STAGE = "queue_time_seconds", "per_stage_req_latency_seconds"
# A request's tokens are added to these when it finishes.
PROMPT, OUTPUT, CACHED = "prompt_tokens_total", "generation_tokens_total", "cached_tokens_total"
COUNTS = {
    Count.OK: "num_requests_total",
    Count.ABORTED: "num_aborted_requests_total",
    Count.PROMPT_TOKENS: PROMPT,
    Count.OUTPUT_TOKENS: OUTPUT,
    Count.FINISHED_PROMPT_TOKENS: PROMPT,
    Count.FINISHED_OUTPUT_TOKENS: OUTPUT,
}
RESPONSES = "http_responses_total"
RETRACTIONS = "num_retracted_requests_total"
FAILURES = ("num_transfer_failed_reqs_total", "num_bootstrap_failed_reqs_total")
STEPS = "cuda_graph_passes_total"  # with a graph or without
RUNNING, FULLEST_POOL = "num_running_reqs", "token_usage"
KV_POOL, WINDOW_POOLS = "full_token_usage", ("swa_token_usage", "window_token_usage")
STATE_POOL, STATE_ROOM = "mamba_usage", ("mamba_available_tokens", "mamba_evictable_tokens")
SLOTS, KV_TOKENS = "max_running_requests_under_SLO", "max_total_num_tokens"
OWN_QUEUES = ("num_queue_reqs", "num_decode_prealloc_queue_reqs")
OTHER_QUEUES = (
    "num_decode_transfer_queue_reqs",
    "num_prefill_bootstrap_queue_reqs",
    "num_prefill_prealloc_queue_reqs",
)
# For each role, the values of `stage` that are a part of its TTFT.
STAGES = {
    Role.BOTH: {"prefill_forward": (Timer.PREFILL, Phase.PREFILL)},
    Role.PREFILL: {
        "prefill_bootstrap": (Timer.HANDSHAKE, Phase.KV_TRANSFER),
        "prefill_forward": (Timer.PREFILL, Phase.PREFILL),
        "prefill_transfer_kv_cache": (Timer.KV_OUT, Phase.KV_TRANSFER),
    },
    Role.DECODE: {
        "decode_bootstrap": (Timer.KV_ROOM, Phase.QUEUE),
        "decode_transferred": (Timer.KV_IN, Phase.KV_TRANSFER),
    },
}
ROLE_NOTES = {
    Role.PREFILL: "A prefill worker sends no token, so its TTFT is the time until it has handed "
    "the KV over. Its kv_transfer includes waiting for the decode pool.",
    Role.DECODE: "A decode worker's kv_transfer includes the prefill pool's queue and compute.",
}
MIXED = (
    "For a request that is not streamed, this version's TTFT holds up to 49 decode steps, which "
    "show as overhead or unattributed."
)
ABORTS_UNTOLD = (
    "This SGLang does not tell which aborted clients had a token. One that left the queue may be "
    "timed as a first token, or be in no other figure."
)
NO_HTTP_SIDE = (
    "SGLang's scheduler has had requests, but the scrape lacks sglang:{}: it is filtered, or "
    "the worker is served over gRPC, where nothing times first tokens. Serve it over HTTP, or "
    "measure its router with `ttft probe`"
)
# An idle scheduler can take 30 s to set its gauges back to 0.
QUIET_SECONDS = 45.0

_GAUGES = (
    *(RUNNING, *OWN_QUEUES, *OTHER_QUEUES, SLOTS, KV_TOKENS),
    *(FULLEST_POOL, KV_POOL, *WINDOW_POOLS, STATE_POOL, *STATE_ROOM),
)
_PARSER = adapter.parser_for(
    PREFIXES,
    {
        *adapter.histogram_names(TTFT, DURATION, INTER_TOKEN, OLD_INTER_TOKEN, QUEUE, STAGE),
        *(*COUNTS.values(), CACHED, RETRACTIONS, RESPONSES, STEPS, *FAILURES, *_GAUGES),
    },
)


def read(text: str) -> Reading | None:
    samples = _PARSER.parse(text)
    for prefix in PREFIXES:
        scrape, series = SampleSet(adapter.under(prefix, samples)), {}
        models, has_http_side = scrape.label_values("model_name"), RESPONSES in scrape
        for model in models:
            of_model = scrape.where(model_name=model) if models[1:] else scrape
            kinds = of_model.label_values("engine_type")
            roles = [role for role in (Role.PREFILL, Role.DECODE) if role in kinds]
            if len(roles) < 2:
                role = roles[0] if roles else _role_by_stage(of_model)
                series[adapter.key_of(model)] = _series(model, role, of_model, has_http_side)
            for role in roles if roles[1:] else ():  # a router's scrape holds both pools
                key = (*adapter.key_of(model), ("engine_type", role))
                series[key] = _series(model, role, of_model.where(engine_type=role), has_http_side)
        if series:
            replies, refusals = _replies(scrape)
            flaws = scrape.flaws()
            return Reading(SGLANG.kind, series, flaws=flaws, replies=replies, refusals=refusals)
    return None


def _replies(scrape: SampleSet) -> tuple[float | None, float | None]:
    generating = scrape.only(RESPONSES).keep(lambda of: of.get("endpoint", "").endswith(GENERATING))
    by_status = generating.by(RESPONSES, "status_code")
    if RESPONSES not in scrape or RESPONSES in scrape.flawed:
        return None, None
    return by_status.get("200", 0), by_status.get("400", 0)


def _role_by_stage(scrape: SampleSet) -> Role:
    stages = {labels.get("stage") for labels in scrape.labels(f"{STAGE}_count")}
    if "decode_transferred" in stages:
        return Role.DECODE
    return Role.PREFILL if "prefill_transfer_kv_cache" in stages else Role.BOTH


def _series(model: str, role: Role, scrape: SampleSet, has_http_side: bool) -> Series:
    stage_samples = _one_rank_each(scrape, STAGE)
    timers = known(
        {
            Timer.FIRST_TOKEN: _first_tokens(scrape, role, has_http_side),
            Timer.DURATION: scrape.timer(DURATION),
            Timer.INTER_TOKEN: scrape.timer(INTER_TOKEN) or scrape.timer(OLD_INTER_TOKEN),
            Timer.QUEUE: _one_rank_each(scrape, QUEUE).timer(QUEUE),
            **{t: stage_samples.where(stage=s).timer(STAGE) for s, (t, _) in STAGES[role].items()},
        }
    )
    stages = {t: p for t, p in [(Timer.QUEUE, Phase.QUEUE), *STAGES[role].values()] if t in timers}
    is_whole = {Timer.QUEUE, Timer.KV_IN if role is Role.DECODE else Timer.PREFILL} <= stages.keys()
    gauges = _gauges(scrape)
    whole = _rank(gauges)
    own, others = ([v for n in names for v in gauges[n]] for names in (OWN_QUEUES, OTHER_QUEUES))
    return Series(
        model,
        timers,
        _counts(scrape),
        waiting=sum(own) + sum(others) if own else None,
        deferred=sum(others) if own and others and role is not Role.BOTH else None,
        running=whole.running,
        kv_usage=whole.kv_usage,
        state_usage=whole.state_usage,
        ranks=_ranks(scrape),
        slots=min(filter(None, gauges[SLOTS]), default=None),
        kv_tokens=min(filter(None, gauges[KV_TOKENS]), default=None),
        role=role,
        stages=stages,
        remainder=Phase.OVERHEAD if is_whole else Phase.UNATTRIBUTED,
        # A wait for the other pool is no stall here. Old versions leave `running` standing.
        busy=bool(sum(own) or (QUEUE in scrape and sum(gauges[RUNNING]))),
        quiet_for=QUIET_SECONDS,
        notes=frozenset(_notes(scrape, role)),
    )


def _first_tokens(scrape: SampleSet, role: Role, has_http_side: bool) -> Histogram | None:
    family = DURATION if role is Role.PREFILL else TTFT
    if family not in scrape and (DURATION in scrape or scrape.total(COUNTS[Count.OK])):
        return scrape.required_timer(family)
    if family not in scrape and not has_http_side and _scheduled(scrape) > _warm_ups(scrape):
        raise UnreadableError(NO_HTTP_SIDE.format(family))
    if role is Role.PREFILL:
        return scrape.timer(DURATION) if DURATION in scrape else NOTHING
    streamed = scrape.only(TTFT).keep(lambda labels: labels.get("is_streaming") != "false")
    # A series is absent until its first sample.
    return streamed.required_timer(TTFT) if TTFT in streamed else NOTHING


def _scheduled(scrape: SampleSet) -> float:
    """At least so many requests have reached the schedulers."""
    started, now = _one_rank_each(scrape, QUEUE).total(f"{QUEUE}_count"), _rank(_gauges(scrape))
    return max(started or 0, now.running or 0) + (now.waiting or 0)


def _warm_ups(scrape: SampleSet) -> int:
    """At its start, SGLang sends each data-parallel rank one request, which is not streamed."""
    return len(scrape.label_values("dp_rank")) or 1


def _one_rank_each(scrape: SampleSet, family: str) -> SampleSet:
    """Tensor and pipeline ranks all sample the same requests; data-parallel groups do not."""

    def rank(labels: dict[str, str]) -> tuple[tuple[int, str], ...]:
        numbers = (labels.get(name, "") for name in ("pp_rank", "tp_rank", "moe_ep_rank"))
        return tuple((len(number), number) for number in numbers)

    every = scrape.labels(family) or scrape.labels(f"{family}_count")
    lowest = {labels.get("dp_rank"): rank(labels) for labels in sorted(every, key=rank)[::-1]}
    return scrape.only(family).keep(
        lambda labels: rank(labels) == lowest.get(labels.get("dp_rank"))
    )


def _gauges(scrape: SampleSet) -> dict[str, list[float]]:
    """With priorities, the series without one is the total of the others."""
    totals = scrape.only(*_GAUGES).keep(lambda labels: not labels.get("priority"))
    return {name: _one_rank_each(totals, name).values(name) for name in _GAUGES}


def _ranks(scrape: SampleSet) -> dict[str, Rank]:
    gauges = scrape.only(*_GAUGES)
    numbers = gauges.label_values("dp_rank")
    started = _one_rank_each(scrape, QUEUE).by(f"{QUEUE}_count", "dp_rank")
    return {
        n: _rank(_gauges(gauges.where(dp_rank=n)))._replace(started=started.get(n))
        for n in (numbers if numbers[1:] else ())
    }


def _rank(gauges: Mapping[str, list[float]]) -> Rank:
    """Over several ranks, requests add up and the fullest pool counts."""
    waiting = [requests for name in OWN_QUEUES for requests in gauges[name]]
    # Every model has the state pool's gauges; they stay 0 unless it has such a pool.
    has_states = any(value for name in (STATE_POOL, *STATE_ROOM) for value in gauges[name])
    return Rank(
        sum(waiting) if waiting else None,
        sum(gauges[RUNNING]) if gauges[RUNNING] else None,
        _kv_usage(gauges),
        max(gauges[STATE_POOL], default=None) if has_states else None,
    )


def _kv_usage(gauges: Mapping[str, list[float]]) -> float | None:
    fullest = max(gauges[FULLEST_POOL], default=None)
    if not gauges[KV_POOL]:
        return fullest  # before 0.5.10, which added the state pool to it
    kv_usage = max(usage for name in (KV_POOL, *WINDOW_POOLS) for usage in gauges[name])
    # Some releases set only the fullest pool's gauge back when they fall idle.
    return 0.0 if fullest == 0 else kv_usage


def _counts(scrape: SampleSet) -> dict[Count, float]:
    counts = known({count: scrape.total(name) for count, name in COUNTS.items()})
    failures = [_one_rank_each(scrape, name).total(name) for name in FAILURES]
    if any(failed is not None for failed in failures):
        counts[Count.ERROR] = sum(failed or 0 for failed in failures)
    if (retractions := _one_rank_each(scrape, RETRACTIONS).total(RETRACTIONS)) is not None:
        counts[Count.PREEMPTIONS] = retractions
    if by_streaming := scrape.by(f"{TTFT}_count", "is_streaming"):
        counts[Count.UNSTREAMED] = max(by_streaming.get("false", 0) - _warm_ups(scrape), 0)
    steps = _one_rank_each(scrape, STEPS).by(STEPS, "mode")
    if any(mode.startswith("prefill") for mode in steps):  # 0.5.9 counts decode steps alone
        counts[Count.STEPS] = sum(steps.values())
    cached, prompt = scrape.by(CACHED, "cache_source"), counts.get(Count.PROMPT_TOKENS)
    # The counter appears with the first hit, in the releases that have these histograms.
    counts_hits = bool(cached) or INTER_TOKEN in scrape or QUEUE in scrape
    if prompt is not None and counts_hits and CACHED not in scrape.flawed:
        stored = [tokens for source, tokens in cached.items() if source.startswith("storage")]
        counts[Count.LOCAL_CACHE] = sum(cached.values()) - sum(stored)
        counts[Count.COMPUTED] = max(prompt - sum(cached.values()), 0)
        counts |= {Count.EXTERNAL_CACHE: sum(stored)} if stored else {}
    return counts


def _notes(scrape: SampleSet, role: Role) -> Iterator[str]:
    if role in ROLE_NOTES:
        yield ROLE_NOTES[role]
    if scrape.total(COUNTS[Count.ABORTED]) and RESPONSES not in scrape:
        yield ABORTS_UNTOLD
    if "" in scrape.by(f"{TTFT}_count", "is_streaming"):
        yield MIXED


def advise(reading: Reading) -> Iterator[str]:
    if any(series.remainder is Phase.UNATTRIBUTED for series in reading.series.values()):
        yield (
            "queue time needs SGLang 0.5.3 and prefill time 0.5.10, each shown from its first "
            "request on; no flag adds them"
        )
    if reading.counted(Count.UNSTREAMED):
        yield "some requests are not streamed; they have no true TTFT, and no budget judges them"
    yield (
        "before 1.0.1, SGLang writes its metrics in the loop that streams tokens; use "
        "--poll-interval 5s there"
    )


SGLANG = Adapter(
    "sglang",
    "SGLang's sglang:*",
    "sglang",
    read,
    advise,
    "--enable-trace --otlp-traces-endpoint {address}",
)
