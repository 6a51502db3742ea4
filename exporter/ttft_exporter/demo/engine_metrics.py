"""vLLM's metric names and bucket bounds, observed at the moments when vLLM observes them."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from ttft_exporter.demo.scheduler import Request, Scheduler

# fmt: off
FIRST_TOKEN_BOUNDS = (
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40,
    80, 160, 640, 2560,
)
REQUEST_BOUNDS = (
    0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680,
)
INTER_TOKEN_BOUNDS = (
    0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80,
)
# fmt: on
TOKEN_BOUNDS = (10, 100, 1000, 10000)


class EngineMetrics:
    def __init__(self, model: str, started_at: float) -> None:
        self._registry = CollectorRegistry()
        self._labels = {"engine": "0", "model_name": model}
        Gauge("process_start_time_seconds", "Simulated.", registry=self._registry).set(started_at)
        self._running = self._gauge("num_requests_running")
        self._waiting = self._gauge("num_requests_waiting")
        self._kv_usage = self._gauge("kv_cache_usage_perc")
        self._counter("num_preemptions")  # it admits only what fits, so this stays 0
        self._prompt_tokens = self._counter("prompt_tokens")
        self._computed, self._cached = self._counters(
            "prompt_tokens_by_source", "source", "local_compute", "local_cache_hit"
        )
        self._output_tokens = self._counter("generation_tokens")
        self._finished, _ = self._counters("request_success", "finished_reason", "length", "abort")
        self._prompt_sizes = self._histogram("request_prompt_tokens", TOKEN_BOUNDS)
        self._first_token = self._histogram("time_to_first_token_seconds", FIRST_TOKEN_BOUNDS)
        self._inter_token = self._histogram("inter_token_latency_seconds", INTER_TOKEN_BOUNDS)
        self._duration = self._histogram("e2e_request_latency_seconds", REQUEST_BOUNDS)
        self._queue = self._histogram("request_queue_time_seconds", REQUEST_BOUNDS)
        self._prefill = self._histogram("request_prefill_time_seconds", REQUEST_BOUNDS)
        self._decode = self._histogram("request_decode_time_seconds", REQUEST_BOUNDS)
        self._computed_sizes = self._histogram("request_prefill_kv_computed_tokens", TOKEN_BOUNDS)

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def observe_step(self, scheduler: Scheduler, sampled: list[Request], now: float) -> None:
        self._running.set(len(scheduler.running))
        self._waiting.set(len(scheduler.waiting))
        self._kv_usage.set(scheduler.kv_usage)
        self._output_tokens.inc(len(sampled))
        for request in sampled:
            if request.generated == 1:
                request.first_token_at = now
                self._first_token.observe(now - request.arrived_at)
                self._prompt_tokens.inc(len(request.prompt))
                self._computed.inc(len(request.prompt) - request.cached)
                self._cached.inc(request.cached)
            else:
                self._inter_token.observe(now - request.last_token_at)
            request.last_token_at = now
            if request.generated == request.max_tokens:
                self._observe_finish(request, now)

    def _observe_finish(self, request: Request, now: float) -> None:
        self._finished.inc()
        self._duration.observe(now - request.arrived_at)
        self._queue.observe(request.scheduled_at - request.queued_at)
        self._prefill.observe(request.first_token_at - request.scheduled_at)
        self._decode.observe(now - request.first_token_at)
        self._prompt_sizes.observe(len(request.prompt))
        self._computed_sizes.observe(len(request.prompt) - request.cached)

    def _gauge(self, name: str) -> Gauge:
        family = Gauge(f"vllm:{name}", "Simulated.", self._labels, registry=self._registry)
        return family.labels(**self._labels)

    def _counter(self, name: str) -> Counter:
        family = Counter(f"vllm:{name}", "Simulated.", self._labels, registry=self._registry)
        return family.labels(**self._labels)

    def _counters(self, name: str, label: str, *values: str) -> list[Counter]:
        names = [*self._labels, label]
        family = Counter(f"vllm:{name}", "Simulated.", names, registry=self._registry)
        return [family.labels(**self._labels, **{label: value}) for value in values]

    def _histogram(self, name: str, bounds: tuple[float, ...]) -> Histogram:
        family = Histogram(
            f"vllm:{name}", "Simulated.", self._labels, registry=self._registry, buckets=bounds
        )
        return family.labels(**self._labels)
