"""NIM 1.x, which gives TTFT and none of its parts. NIM 2.x shows vLLM's or SGLang's names."""

from collections.abc import Iterator

from ttft_exporter.model.readings import Count, Reading, Series, Timer
from ttft_exporter.model.sums import known
from ttft_exporter.sources.engines import adapter
from ttft_exporter.sources.engines.adapter import Adapter, SampleSet

TTFT = "time_to_first_token_seconds"
TIMERS = {
    Timer.INTER_TOKEN: "time_per_output_token_seconds",
    Timer.DURATION: "e2e_request_latency_seconds",
}
COUNTS = {
    Count.OK: "request_success_total",
    Count.ERROR: "request_failure_total",
    Count.PROMPT_TOKENS: "prompt_tokens_total",
    Count.OUTPUT_TOKENS: "generation_tokens_total",
    Count.FINISHED_PROMPT_TOKENS: "request_prompt_tokens_sum",
    Count.FINISHED_OUTPUT_TOKENS: "request_generation_tokens_sum",
}
WAITING, RUNNING, KV_USAGE = "num_requests_waiting", "num_requests_running", "gpu_cache_usage_perc"
SLOTS = "num_request_max"

_PARSER = adapter.parser_for(
    [""],
    {
        *adapter.histogram_names(TTFT, *TIMERS.values()),
        *COUNTS.values(),
        *(WAITING, RUNNING, KV_USAGE, SLOTS),
    },
)


def read(text: str) -> Reading | None:
    samples = _PARSER.parse(text)
    scrape = SampleSet(samples)
    if TTFT not in scrape and not (KV_USAGE in scrape and RUNNING in scrape):
        return None
    series = {
        adapter.key_of(model): _series(model, scrape.where(model_name=model))
        for model in scrape.label_values("model_name")
    }
    if not series:
        return None
    return Reading(NIM.kind, series, adapter.started_at(samples), flaws=scrape.flaws())


def _series(model: str, scrape: SampleSet) -> Series:
    counts = known({count: scrape.total(name) for count, name in COUNTS.items()})
    has_served = TTFT in scrape or counts.get(Count.OUTPUT_TOKENS)
    timers = {timer: scrape.timer(name) for timer, name in TIMERS.items()}
    timers[Timer.FIRST_TOKEN] = scrape.required_timer(TTFT) if has_served else None
    waiting = scrape.total(WAITING)
    return Series(
        model,
        known(timers),
        counts,
        waiting=waiting,
        running=scrape.total(RUNNING),
        kv_usage=max(scrape.values(KV_USAGE), default=None),
        slots=scrape.total(SLOTS) or None,
        busy=bool(waiting),  # the running gauge stays at 1 after the last request
    )


def advise(reading: Reading) -> Iterator[str]:
    yield "NIM 1.x has no queue, prefill or cache metrics, and no flag adds them; NIM 2.x has"


NIM = Adapter("nim", f"NIM's {TTFT} with no prefix", "model_name", read, advise)
