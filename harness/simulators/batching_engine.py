"""A continuous-batching engine with chunked prefill, and the metrics that vLLM would show of it.

It shares nothing with the product. Steps that only decode are taken in one go, so that a day of
traffic costs seconds.
"""

import heapq
import itertools
import math
import random
from collections import Counter, deque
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
    context_seconds: float = 0.0  # for each token of KV in use
    gpu: object = None  # the rig's, in place of those four costs
    looks_ahead: bool = False  # a step is scheduled while the one before it runs
    jitter: float = 0.0  # the spread of a step's time, as a share of it
    slowdown: float = 1.0
    preempts: bool = False  # KV is taken as an answer grows, or else kept for all of it
    api_seconds: float = API_SECONDS
    transfer_seconds: float = 0.0  # for KV to come from elsewhere
    frozen: bool = False
    shows_arrivals: bool = False  # the API server's own counts, as in vLLM 0.35
    shows_steps: bool = False  # and the steps and finished answers' tokens


@dataclass(eq=False, slots=True)
class Job:
    at: float
    prompt: int
    cached: int
    output: int
    shared: int = 0  # tokens whose KV all requests have in common
    patience: float = math.inf  # its client hangs up after this long without a first token
    left: int = 0  # prompt tokens still to compute
    made: int = 0  # tokens of its answer, when it was last scheduled
    ends_at: int | None = None  # the step that finishes it, while it decodes
    queued_at: float = math.inf
    kv_at: float = math.inf
    scheduled_at: float = math.inf
    first_token_at: float = math.inf
    finished_at: float = math.inf
    gave_up_at: float = math.inf

    @property
    def phases(self):
        return {
            "overhead": self.queued_at - self.at,
            "kv_transfer": self.kv_at - self.queued_at,
            "queue": self.scheduled_at - self.kv_at,
            "prefill": self.first_token_at - self.scheduled_at,
        }


class Engine:
    def __init__(self, tuning, started_at, now, *, seed=0, is_watched=True, **labels):
        """One that is not watched keeps no metrics, and is much faster."""
        self.tuning, self._started_at, self._now = tuning, started_at, now
        self._coming, self._deferred, self._decoding = [], [], []  # heaps
        self._waiting, self._prefilling = deque(), deque()
        self._deadlines, self._unannounced = [], []  # heaps
        self._arrived = self._answered = 0
        self._order, self._steps, self._kv_used = itertools.count(), 0, 0
        self._step = None  # when the one under way ends, and how many it stands for
        self._ahead, self._chunks, self._kv_shared = 0.0, [], 0
        self._running = {}  # in the order in which they were scheduled
        self._chance, self._is_watched = random.Random(seed), is_watched
        self._render_seconds = self._finished_tokens = self._steps_with_output = 0
        # The truth: seconds waited, by what stopped the next request and whether prompts computed.
        self.blocked = Counter()
        self.rank = Rank(**labels).with_prompt_sizes()
        self.rank.values[DEFERRED] = 0

    @property
    def running(self):
        return len(self._running)

    @property
    def now(self):
        """The end of the step that is under way, if there is one."""
        return self._step[0] if self._step else self._now

    @property
    def is_idle(self):
        return not (self.running or self._waiting or self._coming or self._deferred)

    def submit(self, job):
        heapq.heappush(self._coming, (job.at + self.tuning.api_seconds, next(self._order), job))
        if self._is_watched:
            heapq.heappush(self._unannounced, (job.at + self.tuning.api_seconds, job.at))
        if job.patience < math.inf:
            heapq.heappush(self._deadlines, (job.at + job.patience, next(self._order), job))

    def advance(self, until):
        """Every request that arrives before `until` must have been submitted."""
        while self._unannounced and self._unannounced[0][0] <= until:
            rendered_at, at = heapq.heappop(self._unannounced)
            self._arrived += 1
            self._render_seconds += rendered_at - at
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
        return page_of([self])

    def _show_gauges(self):
        # KV is taken as a prompt is computed, which is all that shows a long prefill's progress.
        kv = (self._kv_used - sum(job.left for job in self._prefilling)) / self.tuning.kv_tokens
        waiting = len(self._waiting) + len(self._deferred)
        self.rank.set(self.running, waiting, min(max(kv, 0), 1))
        self.rank.values[DEFERRED] = len(self._deferred)
        if self.tuning.shows_steps:
            self.rank.values["iteration_tokens_total_count"] = self._steps_with_output
            self.rank.values["request_generation_tokens_sum"] = self._finished_tokens

    def _begin_step(self, until):
        tuning = self.tuning
        self._chunks = []
        self._ahead *= bool(self._running)
        self._take_arrivals()
        self._drop_impatient()
        has_preempted = tuning.preempts and self._preempt()
        room = tuning.tokens_per_step
        for job in self._prefilling:
            room -= self._compute(job, room)
        blocker = "kv_cache" if has_preempted else None
        while self._waiting and not (blocker := blocker or self._blocker(self._waiting[0], room)):
            room -= self._schedule(self._waiting.popleft(), room)
        heaps = (self._coming, self._deferred, self._deadlines)
        next_event = min([until, *(heap[0][0] for heap in heaps if heap)])
        if not self._running:
            self._now = max(self._now, next_event)
            return None
        seconds = tuning.step_seconds + len(self._running) * tuning.running_seconds
        seconds += (tuning.tokens_per_step - room) * tuning.token_seconds
        seconds += self._kv_used * tuning.context_seconds
        if tuning.gpu:
            context = self._kv_used + self._kv_shared - sum(job.left for job in self._prefilling)
            seconds = tuning.gpu.seconds(self._chunks, context, len(self._running))
        seconds *= tuning.slowdown
        steps = 1 if self._prefilling or has_preempted else self._alike_steps(next_event, seconds)
        if tuning.jitter:
            seconds *= self._chance.lognormvariate(0, tuning.jitter / math.sqrt(steps))
        self._ahead = seconds * tuning.looks_ahead
        self.blocked[blocker, bool(self._prefilling)] += len(self._waiting) * steps * seconds
        return self._now + steps * seconds, steps, seconds

    def _alike_steps(self, next_event, seconds):
        while self._decoding[0][2].ends_at != self._decoding[0][0]:
            heapq.heappop(self._decoding)
        steps = min(int((next_event - self._now) / seconds), self._decoding[0][0] - self._steps)
        if self.tuning.preempts:
            steps = min(steps, (self.tuning.kv_tokens - self._kv_used) // len(self._running))
        return max(steps, 1)

    def _kv_of(self, job):
        return job.prompt - job.shared + (job.made if self.tuning.preempts else job.output)

    def _blocker(self, job, room):
        if len(self._running) >= self.tuning.slots:
            return "slots"
        growth = len(self._running) * self.tuning.preempts
        if self._running and self._kv_used + growth + self._kv_of(job) > self.tuning.kv_tokens:
            return "kv_cache"
        return None if room else "steps"

    def _schedule(self, job, room):
        job.scheduled_at = min(job.scheduled_at, self._now)
        job.left = job.prompt - job.cached + job.made
        self._kv_used += self._kv_of(job)
        self._kv_shared += job.shared
        self._prefilling.append(job)
        self._running[job] = None
        return self._compute(job, room)

    def _preempt(self):
        """The newest requests give up their KV, and compute it again later."""
        was_running = len(self._running)
        while len(self._running) > 1 and self._kv_used + len(self._running) > self.tuning.kv_tokens:
            job, _ = self._running.popitem()
            if job.ends_at is None:
                self._prefilling.remove(job)
            else:
                job.made, job.ends_at = job.output - (job.ends_at - self._steps), None
            self._kv_used -= self._kv_of(job)
            self._kv_shared -= job.shared
            self._waiting.appendleft(job)
            self.rank.values["num_preemptions_total"] += 1
        return len(self._running) < was_running

    def _take_arrivals(self):
        """Only between steps; that wait is the engine's overhead."""
        while self._coming and self._coming[0][0] <= self._now - self._ahead:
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
            if job in self._running:
                self._prefilling.remove(job)
                self._release(job)
            elif job.kv_at < math.inf:
                self._waiting.remove(job)
            else:
                heap = self._deferred if job.queued_at < math.inf else self._coming
                heap[:] = sorted(entry for entry in heap if entry[2] is not job)

    def _release(self, job):
        del self._running[job]
        self._kv_shared -= job.shared
        self._kv_used -= self._kv_of(job)

    def _compute(self, job, room):
        tokens = min(job.left, room)
        self._chunks.append((tokens, job.prompt + job.made - job.left))
        job.left -= tokens
        return tokens

    def _end_step(self):
        (self._now, steps, seconds), self._step = self._step, None
        self._steps += steps
        tokens = steps * (len(self._running) - len(self._prefilling))
        self._kv_used += tokens * self.tuning.preempts
        if self._is_watched:
            self.rank.observe(ITL, seconds, tokens)
            self.rank.values["generation_tokens_total"] += tokens
        self._drop_impatient()
        while self._prefilling and not self._prefilling[0].left:
            self._start_decoding(self._prefilling.popleft())
            tokens += 1
        self._steps_with_output += steps * bool(tokens)
        while self._decoding and self._decoding[0][0] <= self._steps:
            ends_at, _, job = heapq.heappop(self._decoding)
            if job.ends_at == ends_at:  # or else it was preempted
                self._finish(job)

    def _start_decoding(self, job):
        if self._is_watched and job.made:
            self.rank.values["generation_tokens_total"] += 1
        elif self._is_watched:
            self.rank.first_token(Request(0, self._now - job.at, 0, 0, 0, job.prompt, job.cached))
        job.first_token_at = min(job.first_token_at, self._now)
        job.ends_at = self._steps + job.output - job.made - 1
        self._kv_used += self.tuning.preempts
        heapq.heappush(self._decoding, (job.ends_at, next(self._order), job))

    def _finish(self, job):
        job.finished_at, job.made, job.ends_at = self._now, job.output, None
        self._answered += 1
        self._release(job)
        if not self._is_watched:
            return
        self._finished_tokens += job.output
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


def page_of(engines):
    """The metrics of one server, whose data-parallel ranks these engines are."""
    for engine in engines:
        engine._show_gauges()
    text = scrape_text(*(engine.rank for engine in engines), started_at=engines[0]._started_at)
    if engines[0].tuning.shows_arrivals:
        counts = ((e._arrived, e._answered, e._render_seconds) for e in engines)
        arrived, answered, seconds = map(sum, zip(*counts, strict=True))
        text += api_server_text(arrived, answered, render_seconds=seconds)
    return text


def first_token_buckets(text):
    """What a Prometheus that scrapes the engine itself has for the plain alert."""
    return "\n".join(x for x in text.splitlines() if x.startswith(f"vllm:{TTFT}_bucket"))
