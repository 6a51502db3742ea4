"""A continuous-batching engine with chunked prefill, and the metrics that vLLM would show of it.

It shares nothing with the product. Steps that only decode are taken in one go, so that a day of
traffic costs seconds.
"""

import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass

from harness.simulators.vllm_metrics import ITL, TTFT, Rank, Request, api_server_text, scrape_text

API_SECONDS = 0.004
DEFERRED = 'num_requests_waiting_by_reason|reason="deferred"'


@dataclass(slots=True)
class Tuning:
    slots: int = 64
    kv_tokens: int = 300_000
    tokens_per_step: int = 4096
    step_seconds: float = 0.018
    running_seconds: float = 0.0001  # for each request in a step
    token_seconds: float = 0.00005  # for each prompt token in a step
    slowdown: float = 1.0
    api_seconds: float = API_SECONDS
    transfer_seconds: float = 0.0  # for KV to come from elsewhere
    frozen: bool = False
    shows_arrivals: bool = False  # the API server's own counts, as in vLLM 0.35


@dataclass(eq=False, slots=True)
class Job:
    at: float
    prompt: int
    cached: int
    output: int
    shared: int = 0  # tokens whose KV all requests have in common
    patience: float = math.inf  # its client hangs up after this long without a first token
    left: int = 0  # prompt tokens still to compute
    queued_at: float = math.inf
    kv_at: float = math.inf
    scheduled_at: float = math.inf
    first_token_at: float = math.inf
    finished_at: float = math.inf
    gave_up_at: float = math.inf

    @property
    def kv_tokens(self):
        return self.prompt - self.shared + self.output

    @property
    def phases(self):
        return {
            "overhead": self.queued_at - self.at,
            "kv_transfer": self.kv_at - self.queued_at,
            "queue": self.scheduled_at - self.kv_at,
            "prefill": self.first_token_at - self.scheduled_at,
        }


class Engine:
    def __init__(self, tuning, started_at, now):
        self.tuning, self._started_at, self._now = tuning, started_at, now
        self._coming, self._deferred, self._decoding = [], [], []  # heaps
        self._waiting, self._prefilling = deque(), deque()
        self._deadlines, self._unannounced = [], []  # heaps
        self._arrived = self._answered = 0
        self._order, self._steps, self._kv_used = itertools.count(), 0, 0
        self._step = None  # when the one under way ends, and how many it stands for
        self.rank = Rank().with_prompt_sizes()
        self.rank.values[DEFERRED] = 0

    @property
    def running(self):
        return len(self._prefilling) + len(self._decoding)

    @property
    def is_idle(self):
        return not (self.running or self._waiting or self._coming or self._deferred)

    def submit(self, job):
        heapq.heappush(self._coming, (job.at + self.tuning.api_seconds, next(self._order), job))
        heapq.heappush(self._unannounced, job.at)
        if job.patience < math.inf:
            heapq.heappush(self._deadlines, (job.at + job.patience, next(self._order), job))

    def advance(self, until):
        """Every request that arrives before `until` must have been submitted."""
        while self._unannounced and self._unannounced[0] <= until:
            heapq.heappop(self._unannounced)
            self._arrived += 1
        if self.tuning.frozen:
            self._now = until
            self._step = self._step and (max(self._step[0], until), *self._step[1:])
            return
        while self._now < until:
            self._step = self._step or self._begin_step(until)
            if self._step and self._step[0] > until:
                return
            if self._step:
                self._end_step()

    def scrape_text(self):
        # KV is taken as a prompt is computed, which is all that shows a long prefill's progress.
        kv = (self._kv_used - sum(job.left for job in self._prefilling)) / self.tuning.kv_tokens
        self.rank.set(self.running, len(self._waiting) + len(self._deferred), min(kv, 1))
        self.rank.values[DEFERRED] = len(self._deferred)
        text = scrape_text(self.rank, started_at=self._started_at)
        if self.tuning.shows_arrivals:
            text += api_server_text(self._arrived, self._answered)
        return text

    def _begin_step(self, until):
        tuning = self.tuning
        self._take_arrivals()
        self._drop_impatient()
        room = tuning.tokens_per_step
        for job in self._prefilling:
            room -= self._compute(job, room)
        while room and self._waiting and self._fits(self._waiting[0]):
            job = self._waiting.popleft()
            job.scheduled_at, job.left = self._now, job.prompt - job.cached
            self._kv_used += job.kv_tokens
            self._prefilling.append(job)
            room -= self._compute(job, room)
        heaps = (self._coming, self._deferred, self._deadlines)
        next_event = min([until, *(heap[0][0] for heap in heaps if heap)])
        if not self.running:
            self._now = next_event
            return None
        seconds = tuning.step_seconds + self.running * tuning.running_seconds
        seconds += (tuning.tokens_per_step - room) * tuning.token_seconds
        seconds *= tuning.slowdown
        steps = 1
        if not self._prefilling:
            fitting = max(int((next_event - self._now) / seconds), 1)
            steps = min(fitting, self._decoding[0][0] - self._steps)
        return self._now + steps * seconds, steps, seconds

    def _take_arrivals(self):
        """Only between steps; that wait is the engine's overhead."""
        while self._coming and self._coming[0][0] <= self._now:
            _, order, job = heapq.heappop(self._coming)
            job.queued_at = self._now
            heapq.heappush(self._deferred, (self._now + self.tuning.transfer_seconds, order, job))
        while self._deferred and self._deferred[0][0] <= self._now:
            kv_at, _, job = heapq.heappop(self._deferred)
            job.kv_at = kv_at
            self._waiting.append(job)

    def _drop_impatient(self):
        """As in vLLM, they leave no sample in any histogram."""
        while self._deadlines and self._deadlines[0][0] <= self._now:
            at, _, job = heapq.heappop(self._deadlines)
            if job.first_token_at < math.inf:
                continue
            job.gave_up_at = at
            self._answered += 1
            if job.scheduled_at < math.inf:
                self._prefilling.remove(job)
                self._kv_used -= job.kv_tokens
            elif job.kv_at < math.inf:
                self._waiting.remove(job)
            else:
                heap = self._deferred if job.queued_at < math.inf else self._coming
                heap[:] = sorted(entry for entry in heap if entry[2] is not job)

    def _fits(self, job):
        has_kv = self._kv_used + job.kv_tokens <= self.tuning.kv_tokens or not self.running
        return has_kv and self.running < self.tuning.slots

    def _compute(self, job, room):
        tokens = min(job.left, room)
        job.left -= tokens
        return tokens

    def _end_step(self):
        (self._now, steps, seconds), self._step = self._step, None
        self._steps += steps
        tokens = steps * len(self._decoding)
        self.rank.observe(ITL, seconds, tokens)
        self.rank.values["generation_tokens_total"] += tokens
        self._drop_impatient()
        while self._prefilling and not self._prefilling[0].left:
            job = self._prefilling.popleft()
            job.first_token_at = self._now
            self.rank.first_token(Request(0, self._now - job.at, 0, 0, 0, job.prompt, job.cached))
            heapq.heappush(self._decoding, (self._steps + job.output - 1, next(self._order), job))
        while self._decoding and self._decoding[0][0] <= self._steps:
            self._finish(heapq.heappop(self._decoding)[2])

    def _finish(self, job):
        job.finished_at = self._now
        self._answered += 1
        self._kv_used -= job.kv_tokens
        timers = {
            "e2e_request_latency_seconds": self._now - job.at,
            "request_queue_time_seconds": job.scheduled_at - job.queued_at,
            "request_prefill_time_seconds": job.first_token_at - job.scheduled_at,
            "request_decode_time_seconds": self._now - job.first_token_at,
        }
        for name, seconds in timers.items():
            self.rank.observe(name, seconds)
        self.rank.observe_prompt(job.prompt, job.cached)
        self.rank.values['request_success_total|finished_reason="length"'] += 1


def first_token_buckets(text):
    """What a Prometheus that scrapes the engine itself has for the plain alert."""
    return "\n".join(x for x in text.splitlines() if x.startswith(f"vllm:{TTFT}_bucket"))
