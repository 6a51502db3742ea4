"""vLLM's metrics, V0 and V1. Features are detected by the series present, not by version."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import (
    UNKNOWN_MODEL,
    Count,
    Histogram,
    Method,
    Reading,
    Role,
    Series,
    Timer,
)
from ttft_exporter.model.sums import Sums
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines import adapter
from ttft_exporter.sources.engines.adapter import GENERATING, PROCESS_START, Adapter
from ttft_exporter.sources.exposition import Labels, Samples, usable, without

# Native, then as collectors rewrite it, then both under Ray.
PREFIXES = ("vllm:", "vllm_", "ray_vllm:", "ray_vllm_")

# Where there are several names, the newest comes first and only the first one present is read.
TIMERS = {
    Timer.FIRST_TOKEN: ("time_to_first_token_seconds",),
    Timer.INTER_TOKEN: ("inter_token_latency_seconds", "time_per_output_token_seconds"),
    Timer.DURATION: ("e2e_request_latency_seconds",),
    Timer.QUEUE: ("request_queue_time_seconds",),
    Timer.PREFILL: ("request_prefill_time_seconds",),
    Timer.DECODE: ("request_decode_time_seconds",),
    Timer.KV_IN: ("nixl_xfer_time_seconds", "mooncake_xfer_time_seconds"),
}
COUNTS = {
    Count.OUTPUT_TOKENS: ("generation_tokens_total",),
    Count.PROMPT_TOKENS: ("prompt_tokens_total",),
    Count.PREEMPTIONS: ("num_preemptions_total",),
    Count.REJECTED: ("admission_rejections_total",),
    Count.ARRIVALS: ("request_render_duration_seconds_count",),
    Count.LOOKUPS: ("prefix_cache_queries_total", "gpu_prefix_cache_queries_total"),
    Count.LOCAL_HITS: ("prefix_cache_hits_total", "gpu_prefix_cache_hits_total"),
    Count.EXTERNAL_HITS: ("external_prefix_cache_hits_total",),
    Count.FINISHED_PROMPT_TOKENS: ("request_prompt_tokens_sum",),
    Count.FINISHED_COMPUTED_TOKENS: ("request_prefill_kv_computed_tokens_sum",),
    Count.FINISHED_OUTPUT_TOKENS: ("request_generation_tokens_sum",),
    Count.STEPS: ("iteration_tokens_total_count",),
    Count.RENDER_SECONDS: ("request_render_duration_seconds_sum",),
}
# family: (the label that divides it, what each value counts, what any other value counts)
DIVIDED_COUNTS: dict[str, tuple[str, dict[str, Count], Count | None]] = {
    "request_success_total": (
        "finished_reason",
        {"abort": Count.ABORTED, "error": Count.ERROR},
        Count.OK,
    ),
    "prompt_tokens_by_source_total": (
        "source",
        {
            "local_compute": Count.COMPUTED,
            "local_cache_hit": Count.LOCAL_CACHE,
            "external_kv_transfer": Count.EXTERNAL_CACHE,
        },
        None,
    ),
}
GAUGES = {
    "waiting": ("num_requests_waiting",),
    "running": ("num_requests_running",),
    "kv_usage": ("kv_cache_usage_perc", "gpu_cache_usage_perc"),
    "hit_ratio": ("gpu_prefix_cache_hit_rate",),
}
# gauge: (its family, the label that picks it out)
DIVIDED_GAUGES = {
    "awake": ("engine_sleep_state", ("sleep_state", "awake")),
    "deferred": ("num_requests_waiting_by_reason", ("reason", "deferred")),
    "transferring": ("num_requests_kv_fetch_by_stage", ("stage", "in_progress")),
}
# Whether a connector is in use, and where the KV that it loaded came from.
CONNECTOR_LOOKUPS = "external_prefix_cache_queries_total"
CACHED_BY_SOURCE = "prompt_tokens_cached_by_source_total"
OWN_STORES = frozenset({"device", "host", "disk"})
CACHE_CONFIG = "cache_config_info"
MOST_DIGITS = 15
CREATED = "time_to_first_token_seconds_created"
RESPONSES = "http_requests_total"
# A prefill worker makes one token a request; probes and warm-ups may make a few more.
PREFILL_GAPS_PER_REQUEST = 0.1
# A decode worker computes only the very end of a prompt.
DECODE_COMPUTES_PER_REQUEST = 2
# Offline, vLLM labels its series with the model's folder in the Hugging Face cache.
_SNAPSHOT = re.compile(r"/models--([^/]+)/snapshots/[^/]+/?$")

# Labels that divide one scheduler's series; all others tell schedulers apart.
DIVIDERS = frozenset(
    {"finished_reason", "source", "reason", "request_type", "sleep_state", "stage"}
)

_NAMES = {
    *adapter.histogram_names(*(name for names in TIMERS.values() for name in names)),
    *(name for names in (*COUNTS.values(), *GAUGES.values()) for name in names),
    *(name for name, _ in DIVIDED_GAUGES.values()),
    *DIVIDED_COUNTS,
    CONNECTOR_LOOKUPS,
    CACHED_BY_SOURCE,
    CACHE_CONFIG,
    CREATED,
}
_PARSER = adapter.parser_for(PREFIXES, _NAMES, RESPONSES)
# For the engine's name filter. Of these histograms only the sums and counts are used.
_UNBUCKETED = {f"{name}_bucket" for t in (Timer.DECODE, Timer.KV_IN) for name in TIMERS[t]}
_WAKES = {f"sleep_mode_operation_duration_seconds_{part}" for part in ("sum", "count")}
FILTER = (PROCESS_START, RESPONSES, *sorted(PREFIXES[0] + n for n in _NAMES - _UNBUCKETED | _WAKES))


@dataclass
class _Draft:
    timers: dict[Timer, Histogram] = field(default_factory=dict)
    counts: dict[Count, float] = field(default_factory=dict)
    gauges: dict[str, float] = field(default_factory=dict)
    broken: set[Timer] = field(default_factory=set)
    connector_lookups: float | None = None
    from_afar: float | None = None  # prompt tokens whose KV came from outside its own stores


def read(text: str) -> Reading | None:
    samples = _PARSER.parse(text)
    for prefix in PREFIXES:
        own = adapter.under(prefix, samples)
        if own and (reading := _Scrape(own, prefix).reading(samples, text)):
            return reading
    return None


class _Scrape:
    def __init__(self, samples: Samples, prefix: str) -> None:
        self._samples, self._prefix = samples, prefix
        self._under_ray = prefix.startswith("ray")
        self._drafts: defaultdict[Labels, _Draft] = defaultdict(_Draft)
        self._flawed: set[str] = set()
        self._cache_configs = [dict(labels) for labels in samples.get(CACHE_CONFIG, {})]

    def reading(self, whole_scrape: Samples, text: str) -> Reading | None:
        self._read_timers()
        self._read_counts()
        self._read_gauges()
        self._read_connector()
        if not self._drafts:
            return None
        self._require_first_tokens()
        loads = adapter.times(self._samples, CREATED)
        responses = whole_scrape.get(RESPONSES, {})
        declares_split = all(
            self._prefix + TIMERS[timer][0] in text for timer in Method.LESS_DECODE.value
        )
        return Reading(
            engine=VLLM.kind,
            series={key: self._series(key, d, declares_split) for key, d in self._drafts.items()},
            # Under Ray the scraped process is Ray's agent, which outlives any engine.
            started_at=None if self._under_ray else adapter.started_at(whole_scrape),
            loaded_at=min(loads, default=None),
            responses=sum(
                count
                for labels, count in responses.items()
                if ("method", "POST") in labels and usable(count)
            ),
            flaws=tuple(f"{self._prefix}{n} is not a usable number" for n in sorted(self._flawed)),
            replies=self._replies(responses) if RESPONSES in text else None,
            takes_spans=not _is_rust_front_end(text),
        )

    def _replies(self, responses: Mapping[Labels, float]) -> float | None:
        by_status: Sums[str] = Sums()
        for labels, count in responses.items():
            named = dict(labels)
            if named.get("method") == "POST" and named.get("handler", "").endswith(GENERATING):
                by_status.add(named.get("status", ""), count)
        if self._under_ray or not all(map(usable, by_status.values())):
            return None
        # A stream that is refused after its headers have gone out keeps their status.
        rejected = sum(draft.counts.get(Count.REJECTED, 0) for draft in self._drafts.values())
        return by_status.get("2xx", 0) - max(rejected - by_status.get("5xx", 0), 0)

    def _read_timers(self) -> None:
        for timer, names in TIMERS.items():
            name = next((n for n in names if f"{n}_count" in self._samples), names[0])
            for labels, histogram in exposition.histograms(self._samples, name).items():
                if histogram is None:
                    self._flawed.add(name)
                    self._drafts[labels].broken.add(timer)
                else:
                    self._drafts[labels].timers[timer] = histogram

    def _read_counts(self) -> None:
        for count, names in COUNTS.items():
            for draft, _, value in self._values(names):
                draft.counts[count] = draft.counts.get(count, 0) + value
        for name, (divider, meanings, default) in DIVIDED_COUNTS.items():
            for draft, labels, value in self._values((name,)):
                if meaning := meanings.get(dict(labels).get(divider, ""), default):
                    draft.counts[meaning] = draft.counts.get(meaning, 0) + value

    def _read_gauges(self) -> None:
        for gauge, names in GAUGES.items():
            for draft, _, value in self._values(names, negative_is_off=gauge == "hit_ratio"):
                draft.gauges[gauge] = value
        for gauge, (name, label) in DIVIDED_GAUGES.items():
            for draft, labels, value in self._values((name,)):
                if label in labels:
                    draft.gauges[gauge] = value

    def _read_connector(self) -> None:
        for draft, _, value in self._values((CONNECTOR_LOOKUPS,)):
            draft.connector_lookups = value
        for draft, labels, value in self._values((CACHED_BY_SOURCE,)):
            is_own = dict(labels).get("source") in OWN_STORES
            draft.from_afar = (draft.from_afar or 0) + (0 if is_own else value)

    def _values(
        self, names: tuple[str, ...], *, negative_is_off: bool = False
    ) -> Iterator[tuple[_Draft, Labels, float]]:
        """A family with one bad value is left out whole: a part of it would look like a reset."""
        name = next(filter(self._samples.__contains__, names), None)
        if name is None:
            return
        family = self._samples[name]
        if not all(map(usable, map(abs, family.values()) if negative_is_off else family.values())):
            self._flawed.add(name)
            return
        for labels, value in family.items():
            yield self._drafts[without(labels, DIVIDERS)], labels, value

    def _require_first_tokens(self) -> None:
        if any(Timer.FIRST_TOKEN in draft.timers for draft in self._drafts.values()):
            return
        name = self._prefix + TIMERS[Timer.FIRST_TOKEN][0]
        if any(Timer.FIRST_TOKEN in draft.broken for draft in self._drafts.values()):
            raise UnreadableError(f"{name} is NaN or incomplete")
        # V0 and Ray show a histogram from its first value on; V1 has them from the start.
        expected = not self._under_ray and any(map(_is_v1, self._drafts))
        if expected or any(d.counts.get(Count.OUTPUT_TOKENS) for d in self._drafts.values()):
            raise UnreadableError(f"the scrape lacks {name}: it is cut off or filtered")

    def _series(self, key: Labels, draft: _Draft, declares_split: bool) -> Series:
        hit_ratio = draft.gauges.get("hit_ratio")
        config = self._cache_config(key)
        caching = {"True": True, "False": False}.get(config.get("enable_prefix_caching", ""))
        if hit_ratio is not None and hit_ratio < 0:
            hit_ratio, caching = None, False
        role = _role(draft)
        splits = declares_split or (self._under_ray and _is_v1(key))
        has_connector = _has_connector(draft)
        return Series(
            model=_model(key),
            timers=draft.timers,
            counts=draft.counts,
            waiting=draft.gauges.get("waiting"),
            deferred=draft.gauges.get("deferred"),
            transferring=draft.gauges.get("transferring") if has_connector else None,
            role=role,
            role_is_open=role is Role.BOTH and (has_connector or not draft.timers),
            running=draft.gauges.get("running"),
            kv_usage=draft.gauges.get("kv_usage"),
            kv_tokens=self._kv_tokens(config) if "running" in draft.gauges else None,
            asleep=draft.gauges.get("awake") == 0,
            prefix_caching=caching,
            settings={k: v for k, v in config.items() if k != "engine" and not k.startswith("_")},
            lifetime_hit_ratio=hit_ratio,
            method=Method.LESS_DECODE if splits else Method.STAGES,
            hides_aborts=_is_v1(key),
            broken=frozenset(draft.broken),
        )

    def _cache_config(self, key: Labels) -> dict[str, str]:
        for config in self._cache_configs:
            if all(config.get(name, value) == value for name, value in key):
                return config
        return {}

    def _kv_tokens(self, config: dict[str, str]) -> float | None:
        if stated := _size(config, "kv_cache_size_tokens"):
            return stated
        # Each data-parallel rank states the blocks of all the server's ranks together.
        ranks = sum(
            other | {"engine": ""} == config | {"engine": ""} for other in self._cache_configs
        )
        blocks = _size(config, "num_gpu_blocks") // max(ranks, 1)
        return blocks * _size(config, "block_size") or None


def _size(config: dict[str, str], name: str) -> int:
    """0 where it is not stated, which vLLM writes as None."""
    text = config.get(name, "")
    return int(text) if text.isdecimal() and len(text) <= MOST_DIGITS else 0


def _model(key: Labels) -> str:
    labels = dict(key)
    name = labels.get("model_name") or labels.get("model", UNKNOWN_MODEL)  # Triton's
    snapshot = _SNAPSHOT.search(name)
    return snapshot[1].replace("--", "/") if snapshot else name


def _is_rust_front_end(text: str) -> bool:
    """It names counters as OpenMetrics does, and lacks what the Python server's libraries add."""
    pythons = (PROCESS_START, "http_request_size_bytes")
    return "# TYPE vllm:num_preemptions counter" in text and not any(n in text for n in pythons)


def _has_connector(draft: _Draft) -> bool:
    """The Rust front end shows the gauge of transfers with or without one."""
    if Timer.KV_IN in draft.timers or draft.gauges.get("transferring"):
        return True
    return "transferring" in draft.gauges and draft.connector_lookups != 0


def _role(draft: _Draft) -> Role:
    """No label tells it. Beside a connector that joins two pools, what the engine does tells it."""
    transfers, counts = draft.timers.get(Timer.KV_IN), draft.counts
    first_tokens, gaps = draft.timers.get(Timer.FIRST_TOKEN), draft.timers.get(Timer.INTER_TOKEN)
    if transfers is None or first_tokens is None or not first_tokens.count:
        return Role.BOTH
    received, computed = draft.from_afar, counts.get(Count.COMPUTED)
    if received is None:  # these also count hits in a cache that it has offloaded
        received = counts.get(Count.EXTERNAL_CACHE) or counts.get(Count.EXTERNAL_HITS, 0)
    if gaps is None or gaps.count > PREFILL_GAPS_PER_REQUEST * first_tokens.count:
        is_fed = transfers.count > 0 if computed is None else received > computed
        return Role.DECODE if is_fed else Role.BOTH
    if not received:
        return Role.PREFILL
    # One token a request, with KV from elsewhere: a prefill worker's cache, or very short answers.
    if computed is None:
        return Role.DECODE if transfers.count else Role.PREFILL
    prefills = computed > DECODE_COMPUTES_PER_REQUEST * first_tokens.count
    if transfers.count:
        return Role.BOTH if prefills else Role.DECODE
    return Role.PREFILL if prefills else Role.BOTH


def _is_v1(key: Labels) -> bool:
    return any(name == "engine" for name, _ in key)


def advise(reading: Reading) -> Iterator[str]:
    ranks = [series for series in reading.series.values() if series.running is not None]
    if not any(series.method is Method.LESS_DECODE for series in ranks):
        yield "queue and prefill times need vLLM 0.6.4 or later"
    if any(series.prefix_caching is False for series in ranks):
        yield "prefix caching is off; --enable-prefix-caching turns it on, if the model supports it"
    elif not any(series.counts.keys() & {Count.COMPUTED, Count.LOOKUPS} for series in ranks):
        yield "prefix-cache counters need the V1 engine"
    if any(series.role_is_open and Timer.KV_IN in series.timers for series in ranks):
        yield "its metrics do not show whether it prefills or decodes; set engines[].serving_role"


VLLM = Adapter(
    "vllm",
    "vLLM's " + ", ".join(f"{prefix}*" for prefix in PREFIXES),
    "vllm",
    read,
    advise,
    "--otlp-traces-endpoint {url}",
)
