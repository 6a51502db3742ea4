"""Counts the clients that left before a first token, where an engine's own counts show them.

Every arrival that the engine took is running, waiting or an ended reply, so those who left are the
replies with no first token. Two things pass for them: a stream that fails between its headers and
its first token, and, where prefills take seconds, a few clients that hang up later. A dump gives a
lower bound, short by at most the requests that were running.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ttft_exporter.accounting.polls.waits import fading
from ttft_exporter.accounting.steps import Finished, Step
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Histogram, Series, Timer

# One page's counts are read within this long of each other.
TEAR_SECONDS = 1.0
FEW_REQUESTS = 2
MAX_LATE = 8
MAX_REMEMBERED = 256
USUAL_WEIGHT = 0.25


class Levels(NamedTuple):
    """Running totals, up to a constant. Both rise by one for each client that left with nothing."""

    unfinished: float  # also rises for one that left later
    tokenless: float  # also holds those now in prefill, and lacks those now preempted
    running: float

    @staticmethod
    def of(replies: float, ranks: Sequence[Series]) -> "Levels | None":
        running = first_tokens = finishes = 0.0
        for rank in ranks:
            if rank.running is None or not {Timer.FIRST_TOKEN, Timer.DURATION} <= set(rank.timers):
                return None
            running += rank.running
            first_tokens += rank.observed(Timer.FIRST_TOKEN)
            finishes += rank.observed(Timer.DURATION)
        return Levels(replies - finishes, replies + running - first_tokens, running)

    def risen_since(self, earlier: "Levels", preempted: float) -> float:
        """At least this many left with nothing in between."""
        tokenless = self.tokenless - self.running - earlier.tokenless - preempted
        return max(min(self.unfinished - earlier.unfinished, tokenless), 0.0)


class EmptyReplies:
    """Replies that ended with no first token. Python's vLLM keeps no other trace of them.

    Every arrival that the engine took is running, waiting or an ended reply. The count of replies
    leaves out what a count at the door would hold: refusals, and requests only to tokenize.
    """

    def __init__(self, at: float, levels: Levels) -> None:
        self._recent = deque([(at, levels)], maxlen=MAX_REMEMBERED)
        self._unfinished, self._tokenless, self._most_running = levels
        self._pace = 0.0  # first tokens a second, at its recent highest
        # One reply can hold several choices or prompts, and each of those hides one who left.
        self.outnumbered_at: float | None = None

    def newly_gone(self, at: float, now: Levels, steps: Sequence[Step], prefill: float) -> float:
        """`prefill`: how long a request may well run before its first token."""
        before_at, before = self._recent[-1]
        self._recent.append((at, now))
        while len(self._recent) > 2 and not 0 <= at - self._recent[1][0] < prefill:
            self._recent.popleft()
        self._most_running = max(self._most_running, now.running)
        self._follow_down(at, now, before)
        served = sum(step.first_tokens.count for step in steps if step.first_tokens)
        elapsed = max(at - before_at, TEAR_SECONDS)
        self._pace = max(served / elapsed, self._pace * fading(steps[0]))
        if now.unfinished <= self._unfinished:
            return 0.0

        # Two scrapes must agree, unless the rise is more than a tear could make.
        unfinished = min(now.unfinished, before.unfinished)
        tokenless = min(now.tokenless - now.running, before.tokenless - before.running)
        if served:
            tear = FEW_REQUESTS + served * TEAR_SECONDS / elapsed
            unfinished = max(unfinished, now.unfinished - tear)
            tokenless = max(tokenless, now.tokenless - now.running - tear)
        # The running count stands still between tokens, though its clients may have left.
        if prefill < math.inf and any(step.counts.get(Count.OUTPUT_TOKENS) for step in steps):
            lasting = min(levels.tokenless for _, levels in self._recent)
            tokenless = max(tokenless, lasting - round(self._pace * prefill))
        gone = max(int(min(unfinished - self._unfinished, tokenless - self._tokenless)), 0)
        self._tokenless += gone
        self._unfinished = max(self._unfinished + gone, unfinished - self._leeway)
        return gone

    @property
    def _leeway(self) -> float:
        """The most that prefills and preemptions can move a level."""
        return self._most_running + FEW_REQUESTS

    def _follow_down(self, at: float, now: Levels, before: Levels) -> None:
        """Following every dip would count each recovery from one."""
        unfinished = max(now.unfinished, before.unfinished) + self._leeway
        self._unfinished = min(self._unfinished, unfinished)
        if (tokenless := max(now.tokenless, before.tokenless) + self._leeway) < self._tokenless:
            self._tokenless, self.outnumbered_at = tokenless, at


class EmptyFinishes:
    """Aborts with no first token, which vLLM's Rust front end times as if they had finished."""

    def __init__(self, baseline: Series | None) -> None:
        self._counted = _finishes_without_token(baseline) if baseline else 0.0
        self._usual_overhead = 0.0
        self._in_split = 0  # counted, but a tear has held their finish back

    def take_out(self, step: Step, series: Series) -> tuple[Step, int, float | None]:
        """The step without them; how many they were; and how long each waited."""
        gone, wait, level = 0, None, _finishes_without_token(series)
        if self._counted is None:
            self._counted = level
        elif level is not None:
            gone = max(int(min(step.counts.get(Count.ABORTED, 0), level - self._counted)), 0)
            self._counted += gone
        if gone:
            step = replace(step, counts=_less_their_prompts(step.counts, gone))
        self._in_split += gone
        if (finished := step.finished) and finished.requests and Phase.OVERHEAD in finished.phases:
            if leaving := min(self._in_split, finished.requests):
                finished, wait = self._without(finished, leaving)
                step = replace(step, finished=finished)
            else:
                overhead = finished.phases[Phase.OVERHEAD] / finished.requests
                self._usual_overhead += USUAL_WEIGHT * (overhead - self._usual_overhead)
            self._in_split = 0
        return step, gone, wait

    def _without(self, finished: Finished, gone: int) -> tuple[Finished, float]:
        """Their whole wait is in end-to-end time alone, so it reads as overhead."""
        served, overhead = finished.requests - gone, finished.phases[Phase.OVERHEAD]
        kept = min(overhead, served * self._usual_overhead)
        phases = {**finished.phases, Phase.OVERHEAD: kept}
        histograms = {p: _less_zeros(h, gone) for p, h in finished.histograms.items()}
        if not served:
            phases, histograms = dict.fromkeys(phases, 0.0), {}
        rest = replace(finished, requests=served, phases=phases, histograms=histograms)
        return replace(rest, estimated=True), (overhead - kept) / gone


def _finishes_without_token(series: Series) -> float | None:
    if not (series.hides_aborts and {Timer.FIRST_TOKEN, Timer.DURATION} <= set(series.timers)):
        return None
    in_flight = series.observed(Timer.FIRST_TOKEN) - series.observed(Timer.DURATION)
    return None if series.running is None else series.running - in_flight


def _less_their_prompts(counts: Mapping[Count, float], gone: int) -> dict[Count, float]:
    """Their prompts are taken to be as long as the others that finished in the step."""
    finishes = sum(counts.get(outcome, 0) for outcome in (Count.OK, Count.ABORTED, Count.ERROR))
    sizes = counts.keys() & {Count.FINISHED_PROMPT_TOKENS, Count.FINISHED_COMPUTED_TOKENS}
    return {**counts, **{size: counts[size] * (finishes - gone) / finishes for size in sizes}}


def _less_zeros(histogram: Histogram, zeros: int) -> Histogram:
    counts = []
    for count in histogram.counts:
        counts.append(max(count - zeros, 0))
        zeros -= count - counts[-1]
    return replace(histogram, counts=tuple(counts))


class RefusedAborts:
    """SGLang answers 400 to a client that it finds gone before it has sent anything.

    It looks when a first token is ready, and then that token is timed and the request finishes as
    usual. It also looks every few seconds, and those that it finds then are in no histogram.
    """

    def __init__(self, replies: float, refusals: float) -> None:
        self._replies, self._refusals = replies, refusals
        self._spare_aborts = self._spare_refusals = 0.0  # the other half may come a poll later
        # A finish can come a poll after its refusal. It is then set against the next to leave.
        self._untimed = self._late = 0.0

    def newly_gone(self, replies: float, refusals: float, step: Step) -> tuple[float, float]:
        """How many left, and how many of them the engine timed and finished all the same."""
        answered, refused = max(replies - self._replies, 0), max(refusals - self._refusals, 0)
        self._replies, self._refusals = self._replies + answered, self._refusals + refused
        aborts = step.counts.get(Count.ABORTED, 0)
        gone = min(aborts + self._spare_aborts, refused + self._spare_refusals)
        self._spare_aborts = min(aborts + self._spare_aborts - gone, aborts)
        self._spare_refusals = min(refused + self._spare_refusals - gone, refused)
        finished = max(step.counts.get(Count.OK, 0) - answered, 0) + self._late
        timed = min(finished, gone)
        self._untimed = min(self._untimed + gone - timed, MAX_LATE)
        self._late = min(finished - timed, self._untimed)
        return gone, timed
