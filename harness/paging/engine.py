"""What vLLM would show of requests that bring their own times, cheap at hundreds a second.

Each request's moments are filed under the poll that will first see them. Every gauge, counter and
histogram comes from those same moments, so they agree as a real engine's do.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from harness.paging.traffic import TOKEN_SECONDS, Request
from harness.simulators.vllm_metrics import (
    DECODE,
    E2E,
    ITL,
    PREFILL,
    PROMPT_SIZES,
    QUEUE,
    TTFT,
    Rank,
    api_server_text,
    scrape_text,
)

STALL_PATIENCE = 60.0  # how long a new client waits for a frozen engine
LONG_ANSWER_SECONDS = 75.0
_FIRST_TOKEN_COUNTS = (
    "prompt_tokens_total",
    "prefix_cache_queries_total",
    'prompt_tokens_by_source_total|source="local_compute"',
)


class Course(NamedTuple):
    """A request's moments, in seconds from its arrival, and what the engine observes of it."""

    queued: float
    scheduled: float
    ended: float
    first_token: tuple | None
    finish: tuple | None
    request: Request

    @classmethod
    def of(cls, request):
        overhead, queue, prefill, decode, prompt, leaves, _ = request
        ttft = request.ttft
        return cls(
            min(overhead, leaves),
            min(overhead + queue, leaves),
            min(ttft + decode, leaves),
            (ttft, prompt) if ttft < leaves else None,
            (ttft + decode, queue, prefill, decode, prompt) if ttft + decode < leaves else None,
            request,
        )


class Engine:
    def __init__(self, started_at, poll_seconds, counts_arrivals):
        self.rank = Rank().with_prompt_sizes()
        self.frozen = (math.inf, math.inf)  # from, until; set before any request that it meets
        self._started_at, self._poll_seconds = started_at, poll_seconds
        self._counts_arrivals, self._busy_until = counts_arrivals, 0.0
        self._joining, self._leaving_queue = defaultdict(int), defaultdict(int)  # by poll
        self._first_tokens, self._ends = defaultdict(list), defaultdict(list)
        self._arrived = self._answered = self._waiting = self._running = self._decoding = 0

    @property
    def is_idle(self):
        return self._arrived == self._answered

    def submit(self, times, courses):
        """Requests that arrived since the last poll. Returns their courses as they turn out."""
        if not times:
            return courses
        self._arrived += len(times)
        courses = [self._keeping_busy(times[0], courses[0]), *courses[1:]]
        if times[0] < self.frozen[1] < math.inf:
            courses = list(map(self._through_stall, times, courses))
        step, first_tokens, ends = self._poll_seconds, self._first_tokens, self._ends
        for at, course in zip(times, courses, strict=True):
            queued, scheduled, ended, first_token, _, _ = course
            self._joining[(at + queued) // step] += 1
            self._leaving_queue[(at + scheduled) // step] += 1
            if first_token:
                first_tokens[(at + first_token[0]) // step].append(first_token)
            ends[(at + ended) // step].append(course)
        return courses

    def scrape_text(self, now):
        """To be called at every multiple of the poll's interval."""
        poll, was_decoding = now // self._poll_seconds - 1, self._decoding
        ends, scheduled = self._ends.pop(poll, ()), self._leaving_queue.pop(poll, 0)
        self._waiting += self._joining.pop(poll, 0) - scheduled
        self._running += scheduled - len(ends)
        self._answered += len(ends)
        self._decoding -= sum(1 for course in ends if course.first_token)
        self._observe_first_tokens(self._first_tokens.pop(poll, ()))
        self._observe_finishes([course.finish for course in ends if course.finish])
        if not self.frozen[0] < now <= self.frozen[1]:
            # No real engine idles while requests wait, even one that is draining.
            decoding = max((was_decoding + self._decoding) / 2, bool(self._waiting))
            tokens = round(decoding * self._poll_seconds / TOKEN_SECONDS)
            self.rank.observe(ITL, TOKEN_SECONDS, tokens)
            self.rank.values["generation_tokens_total"] += tokens
            # The cache's use creeps while anything runs.
            kv = self._running / (self._running + 500) * (0.9 + now % 100 / 1e4)
            self.rank.set(self._running, self._waiting, kv)
        return scrape_text(self.rank, started_at=self._started_at) + self._api_server_lines()

    def _keeping_busy(self, at, course):
        """No real engine idles while requests wait, so some answer is always being written."""
        if at < self._busy_until - LONG_ANSWER_SECONDS / 2 or not course.finish:
            return course
        if course.scheduled > 2:
            return course
        self._busy_until = at + LONG_ANSWER_SECONDS
        return Course.of(course.request._replace(decode=LONG_ANSWER_SECONDS))

    def _through_stall(self, at, course):
        """The phase that the stall meets takes that much longer."""
        (begins, ends), request = self.frozen, course.request
        if at >= ends or at + course.ended < begins:
            return course
        if at >= begins:  # the scheduler does not hear of it until the stall ends
            leaves = STALL_PATIENCE if ends - at > STALL_PATIENCE else math.inf
            return Course.of(request._replace(overhead=request.overhead + ends - at, leaves=leaves))
        for phase in ("overhead", "queue", "prefill", "decode"):
            at += getattr(request, phase)
            if at >= begins:
                break
        longer = {name: getattr(request, name) + ends - begins for name in (phase, "leaves")}
        return Course.of(request._replace(**longer))

    def _observe_first_tokens(self, first_tokens):
        if first_tokens:
            ttfts, prompts = zip(*first_tokens, strict=True)
            self._observe(TTFT, ttfts)
            self._decoding += len(ttfts)
            self.rank.values["generation_tokens_total"] += len(ttfts)
            for name in _FIRST_TOKEN_COUNTS:
                self.rank.values[name] += sum(prompts)

    def _observe_finishes(self, finishes):
        if finishes:
            *columns, prompts = zip(*finishes, strict=True)
            for name, values in zip((E2E, QUEUE, PREFILL, DECODE), columns, strict=True):
                self._observe(name, values)
            for name in PROMPT_SIZES:
                self.rank.values[f"{name}_sum"] += sum(prompts)
                self.rank.values[f"{name}_count"] += len(prompts)
            self.rank.values['request_success_total|finished_reason="length"'] += len(prompts)

    def _observe(self, name, values):
        values, counted = sorted(values), 0
        self.rank.sums[name] += sum(values)
        for index, bound in enumerate(self.rank.bounds[name]):
            below = bisect_right(values, bound)
            self.rank.buckets[name][index] += below - counted
            if (counted := below) == len(values):
                return

    def _api_server_lines(self):
        return api_server_text(self._arrived, self._answered) if self._counts_arrivals else ""
