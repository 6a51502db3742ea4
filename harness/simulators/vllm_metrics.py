"""Writes scrapes of vLLM for requests whose true times the test chooses.

It shares nothing with the product or its demo: names and bounds are copied from real ones.
"""

import heapq
import itertools
import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass

from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Poll, Record

# fmt: off
TTFT_BOUNDS = [0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5,
               10.0, 20.0, 40.0, 80.0, 160.0, 640.0, 2560.0, math.inf]
REQUEST_BOUNDS = [0.3, 0.5, 0.8, 1.0, 1.5, 2.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 40.0, 50.0, 60.0,
                  120.0, 240.0, 480.0, 960.0, 1920.0, 7680.0, math.inf]
# fmt: on
TOKEN_BOUNDS = [0.01, 0.025, 0.05, 0.1, 0.5, 1.0, math.inf]
TTFT, E2E = "time_to_first_token_seconds", "e2e_request_latency_seconds"
QUEUE, PREFILL, DECODE = (f"request_{x}_time_seconds" for x in ("queue", "prefill", "decode"))
ITL = "inter_token_latency_seconds"
PROMPT_SIZES = ("request_prompt_tokens", "request_prefill_kv_computed_tokens")
T0 = 1_700_000_000.0


@dataclass(frozen=True)
class Request:
    at: float = T0
    overhead: float = 0.01
    queue: float = 0.0
    prefill: float = 0.1
    decode: float = 0.5
    prompt: int = 100
    cached: int = 0
    tokens: int = 11
    hangs_up: bool = False

    @property
    def ttft(self):
        return self.overhead + self.queue + self.prefill

    @property
    def first_token_at(self):
        return self.at + self.ttft

    @property
    def finished_at(self):
        return self.first_token_at + self.decode


class Rank:
    """One scheduler's series."""

    def __init__(self, model="llama", **labels):
        self.labels = {"engine": "0", "model_name": model, **labels}
        self.bounds = {TTFT: TTFT_BOUNDS, ITL: TOKEN_BOUNDS}
        self.bounds |= dict.fromkeys((E2E, QUEUE, PREFILL, DECODE), REQUEST_BOUNDS)
        self.buckets = {name: Counter() for name in self.bounds}
        self.sums = dict.fromkeys(self.bounds, 0.0)
        self.values = {
            "num_requests_running": 0,
            "num_requests_waiting": 0,
            "kv_cache_usage_perc": 0.0,
            'engine_sleep_state|sleep_state="awake"': 1,
            "num_preemptions_total": 0,
            "prompt_tokens_total": 0,
            'prompt_tokens_by_source_total|source="local_compute"': 0,
            'prompt_tokens_by_source_total|source="local_cache_hit"': 0,
            "prefix_cache_queries_total": 0,
            "prefix_cache_hits_total": 0,
            "generation_tokens_total": 0,
            'request_success_total|finished_reason="length"': 0,
        }

    def with_prompt_sizes(self):
        self.values |= {f"{name}_{part}": 0 for name in PROMPT_SIZES for part in ("sum", "count")}
        return self

    def observe_prompt(self, tokens, cached):
        for name, size in zip(PROMPT_SIZES, (tokens, tokens - cached), strict=True):
            if f"{name}_sum" in self.values:
                self.values[f"{name}_sum"] += size
                self.values[f"{name}_count"] += 1

    def observe(self, name, value, times=1):
        self.buckets[name][bisect_left(self.bounds[name], value)] += times
        self.sums[name] += value * times

    def first_token(self, request):
        self.observe(TTFT, request.ttft)
        for name, amount in {
            "prompt_tokens_total": request.prompt,
            "prefix_cache_queries_total": request.prompt,
            "prefix_cache_hits_total": request.cached,
            'prompt_tokens_by_source_total|source="local_compute"': request.prompt - request.cached,
            'prompt_tokens_by_source_total|source="local_cache_hit"': request.cached,
            "generation_tokens_total": 1,
        }.items():
            self.values[name] += amount

    def finish(self, request):
        self.observe(E2E, request.ttft + request.decode)
        self.observe(QUEUE, request.queue)
        self.observe(PREFILL, request.prefill)
        self.observe(DECODE, request.decode)
        self.observe(ITL, request.decode / (request.tokens - 1), request.tokens - 1)
        self.observe_prompt(request.prompt, request.cached)
        self.values["generation_tokens_total"] += request.tokens - 1
        self.values['request_success_total|finished_reason="length"'] += 1

    def serve(self, times=1, **timing):
        for _ in range(times):
            self.first_token(Request(**timing))
            self.finish(Request(**timing))
        return self

    def set(self, running=0, waiting=0, kv=0.0):
        self.values |= {
            "num_requests_running": running,
            "num_requests_waiting": waiting,
            "kv_cache_usage_perc": kv,
        }
        return self

    def lines(self):
        labels = ",".join(f'{name}="{_escaped(value)}"' for name, value in self.labels.items())
        for key, value in self.values.items():
            name, _, extra = key.partition("|")
            yield f"vllm:{name}{{{labels}{',' if extra else ''}{extra}}} {float(value)}"
        for name, bounds in self.bounds.items():
            yield f"# TYPE vllm:{name} histogram"
            count = 0
            for index, bound in enumerate(bounds):
                count += self.buckets[name][index]
                le = "+Inf" if bound == math.inf else bound
                yield f'vllm:{name}_bucket{{{labels},le="{le}"}} {float(count)}'
            yield f"vllm:{name}_count{{{labels}}} {float(count)}"
            yield f"vllm:{name}_sum{{{labels}}} {self.sums[name]}"


def scrape_text(*ranks, started_at=T0 - 1000):
    head = [] if started_at is None else [f"process_start_time_seconds {started_at}"]
    # As in real scrapes, some series belong to a model and to none of its ranks.
    models = dict.fromkeys(_escaped(rank.labels["model_name"]) for rank in ranks)
    head += [f'vllm:admission_rejections_total{{model_name="{m}",reason="x"}} 0.0' for m in models]
    return "\n".join([*head, *(line for rank in ranks for line in rank.lines())]) + "\n"


def api_server_text(arrivals, responses, model="llama", render_seconds=0.0):
    """What the API server counts by itself: requests that it took, and replies that have ended."""
    labels = f'{{model_name="{_escaped(model)}",request_type="chat"}}'
    return (
        f"vllm:request_render_duration_seconds_count{labels} {float(arrivals)}\n"
        f"vllm:request_render_duration_seconds_sum{labels} {float(render_seconds)}\n"
        'http_requests_total{handler="/v1/chat/completions",method="POST",status="2xx"} '
        f"{float(responses)}\n"
    )


def _escaped(text):
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def drop(text, *fragments):
    """The scrape without the lines that hold any of these."""
    return "".join(x for x in text.splitlines(True) if not any(f in x for f in fragments))


class Timetable:
    """An engine that serves each request at the times that the request itself gives."""

    def __init__(self, ranks):
        self._passed = {rank: [0] * 4 for rank in ranks}  # how many have passed each stage
        self._events, self._numbers = [], itertools.count()

    def add(self, rank, request):
        queued_at, number = request.at + request.overhead, next(self._numbers)
        times = (queued_at, queued_at + request.queue, request.first_token_at, request.finished_at)
        for stage, at in enumerate(times):
            heapq.heappush(self._events, (at, stage, number, rank, request))

    def advance(self, now):
        """Returns the requests that have finished meanwhile, each after its rank."""
        finished = []
        while self._events and self._events[0][0] <= now:
            _, stage, _, rank, request = heapq.heappop(self._events)
            self._passed[rank][stage] += 1
            if stage == 2:
                rank.first_token(request)
            elif stage == 3 and not request.hangs_up:
                rank.finish(request)
                finished.append((rank, request))
        for rank, (queued, scheduled, _, ended) in self._passed.items():
            # The cache's use creeps, as it does while requests decode.
            kv = (0.1 + now % 100 / 1e4) if scheduled > ended else 0.0
            rank.set(scheduled - ended, queued - scheduled, kv)
        return finished


def polls_of(requests, interval=1.0, linger=2, ranks=None):
    """What a poller sees of an engine that serves these requests. `ranks` says who serves each."""
    ranks = ranks or [Rank()] * len(requests)
    timetable, distinct = Timetable(ranks), dict.fromkeys(ranks)
    for rank, request in zip(ranks, requests, strict=False):
        timetable.add(rank, request)
    now = min(r.at for r in requests) - 0.3
    end = max(r.finished_at for r in requests) + linger * interval
    while now <= end:
        timetable.advance(now)
        yield Poll(now, 200, scrape_text(*distinct))
        now += interval


def record_of(request, number=0):
    phases = {Phase(name): getattr(request, name) for name in ("overhead", "queue", "prefill")}
    duration = request.ttft + request.decode
    ids = (f"{number + 1:032x}", f"{number + 1:016x}")
    return Record(
        request.at, request.ttft, duration, phases, request.prompt, request.tokens, None, *ids
    )
