"""Works out, from one scheduler's counts at each poll, requests that would give those counts."""

import math
import random
import statistics
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from math import isnan
from operator import attrgetter
from typing import NamedTuple

from ttft_exporter.accounting.ticks import Size, Tick

# These count a request's tokens only when it finishes, and the second its TTFT too.
SIZED_AT_THE_FINISH, TIMED_AT_THE_FINISH = ("sglang", "tensorrt-llm"), ("tensorrt-llm",)
_FEWEST_LONE, _FEWEST_EARLY, _DRAWS = 20, 50, 6
_CONTEXT_POLLS = 400
_USUAL_SHAPE, _USUAL_WEIGHT = 2.0, 4  # the second in polls
_began = attrgetter("began")


@dataclass(slots=True)
class Inferred:
    """One request. A size that is None was never seen."""

    at: float
    pull: float = 0.0  # the time to the others that came between the same two polls
    is_new: bool = True  # or else it came before the first poll
    prompt: float | None = None
    computed: float | None = None
    answer: float | None = None  # steps after its first token
    began: float = math.nan  # the step of its first token
    timed_in: int | None = None  # the tick that has its TTFT
    has_left: bool = False  # with no token


class Reconstruction(NamedTuple):
    requests: list[Inferred]  # in order of arrival, each with its sizes
    times: list[float]  # at which the first tick begins, and each ends
    decoding: list[int]  # at those times
    steps: float  # that a decoding request would have had in all that time
    context: float | None  # the mean tokens of a request that was decoding at a poll
    are_answers_known: bool  # the first to finish are the shortest, and say little of the rest


def reconstruct(
    first: Tick, ticks: Sequence[Tick], sizes: Sequence[Size], engine: str, chance: random.Random
) -> Reconstruction:
    """`first` gives only the gauges at time 0. `sizes` are on that clock too."""
    return _Reconstructor(first, ticks, engine, chance).run(first, deque(sizes))


class _Reconstructor:
    def __init__(
        self, first: Tick, ticks: Sequence[Tick], engine: str, chance: random.Random
    ) -> None:
        self._ticks, self._chance = ticks, chance
        self._sized_late = engine in SIZED_AT_THE_FINISH
        self._timed_late = engine in TIMED_AT_THE_FINISH
        self._times = [0.0, *accumulate(tick.seconds for tick in ticks)]
        self._all: list[Inferred] = []
        self._queue: deque[Inferred] = deque()
        self._decoding: list[Inferred] = []  # oldest first
        self._ended: list[Inferred] = []
        self._gap, self._owed_steps, self._extra = _usual_gap(ticks), 0.0, 0
        sized = [(t.computed, t.finished if self._sized_late else t.first_tokens) for t in ticks]
        self._prompt_shape = _shape(sized)
        self._lone_prompts = [
            tick.computed + tick.cached
            for tick, (computed, count) in zip(ticks, sized, strict=True)
            if count == 1 and computed > 0
        ]
        self._answer_shape = _shape([(self._answer_total(t), t.finished) for t in ticks])
        # The steps that a decoding request would have had by each of those times.
        gaps = map(self._gap_in, ticks, [first, *ticks])
        self._steps = [
            0.0,
            *accumulate(t.seconds / gap for t, gap in zip(ticks, gaps, strict=True)),
        ]
        self._answers_in = [self._answers_of(index, tick) for index, tick in enumerate(ticks)]
        # If none has finished, all that is known is that they outlast these polls.
        self._answers = sorted(chain(*self._answers_in)) or [2 * self._steps[-1]]

    def run(self, before: Tick, sizes: deque[Size]) -> Reconstruction:
        self._begin_with(before)
        decoding, owed, unstarted = [len(self._decoding)], 0.0, 0.0
        polled: list[tuple[float, list[Inferred]]] = []
        for index, tick in enumerate(self._ticks):
            came = tick.arrivals
            if isnan(came):
                grew = tick.running + tick.waiting - before.running - before.waiting
                came = grew + tick.finished + tick.aborted + tick.abandoned
            owed += came
            owed -= self._arrive(index, max(math.floor(owed + 1e-6), 0), sizes)
            unstarted += tick.first_tokens
            starts = round(len(self._queue) - tick.waiting if self._timed_late else unstarted)
            unstarted -= starts
            # Gauges can be stale, and the counts are not.
            lacking = self._arrive(index, starts - len(self._queue), sizes)
            owed = max(owed - lacking, -tick.running - tick.waiting - lacking)
            started = self._start(index, starts)
            finished = self._finish(index)
            self._size_prompts(finished if self._sized_late else started, tick)
            for request in finished if self._timed_late else started:
                request.timed_in = index
            self._drop_those_gone(tick, came, self._steps[index + 1])
            decoding.append(len(self._decoding))
            # The newest are the ones to be preempted.
            polled.append((self._steps[index + 1], self._decoding[: round(tick.running)]))
            before = tick
        seen, now = sum(map(len, self._answers_in)), self._steps[-1]
        # Those that began so early would have been seen to finish, however long they were.
        early = [r.answer or 0 for r in self._ended if r.began < now - self._answers[-1]]
        are_many_early = len(early) >= _FEWEST_EARLY
        self._fill_in(sorted(early) if are_many_early else self._answers)
        self._all.sort(key=attrgetter("at"))
        are_known = are_many_early or seen >= sum(tick.first_tokens for tick in self._ticks) / 2
        sampled = polled[:: len(polled) // _CONTEXT_POLLS + 1]
        contexts = [
            (r.prompt or 0) + min(at - r.began, self._answers[-1])
            for at, some in sampled
            for r in some
        ]
        context = statistics.fmean(contexts) if contexts else None
        return Reconstruction(self._all, self._times, decoding, now, context, are_known)

    def _begin_with(self, gauges: Tick) -> None:
        """Those that run at the first poll are part of the way through their answers."""
        ticks = self._ticks
        finished = sum(tick.finished for tick in ticks)
        answer = sum(map(self._answer_total, ticks)) / finished if finished else 0.0
        spread = answer * (1 + 1 / self._answer_shape)  # the long ones are there for longer
        for _ in range(round(gauges.running)):
            age = self._chance.random() * self._chance.gammavariate(2, spread / 2 + 1e-9)
            self._decoding.append(Inferred(0.0, is_new=False, computed=0.0, began=-age))
        self._decoding.sort(key=_began)
        self._queue += (Inferred(0.0, is_new=False) for _ in range(round(gauges.waiting)))
        self._all += (*self._decoding, *self._queue)

    def _arrive(self, index: int, count: int, sizes: deque[Size]) -> int:
        if count <= 0:
            return 0
        start, end = self._times[index : index + 2]
        new: list[Inferred] = []
        while sizes and sizes[0].arrived_at < end and len(new) < count:
            at, prompt, output = sizes.popleft()
            if at > start - (end - start):
                new.append(Inferred(at, prompt=prompt, answer=output - 1))
        times = [self._chance.uniform(start, end) for _ in range(count - len(new))]
        new += [Inferred(at, times[0] - at) for at in times]
        new.sort(key=attrgetter("at"))
        self._queue += new
        self._all += new
        return count

    def _start(self, index: int, count: int) -> list[Inferred]:
        first, last = self._steps[index : index + 2]
        started = [self._queue.popleft() for _ in range(count)]
        for place, request in enumerate(started):
            request.began = first + (last - first) * (place + 0.5) / count
        self._decoding += started
        return started

    def _answers_of(self, index: int, tick: Tick) -> list[float]:
        """The steps that those which finished in it had."""
        total = tick.finished_tokens - tick.finished
        if tick.finished and isnan(total):
            now = (self._times[index] + self._times[index + 1]) / 2
            began = now - tick.decode_seconds / tick.finished
            total = tick.finished * (self._step_at(now) - self._step_at(began))
        return self._split(max(total, 0), round(tick.finished), self._answer_shape)

    def _finish(self, index: int) -> list[Inferred]:
        """Those whose ages best fit the lengths of the answers that finished."""
        first, last = self._steps[index : index + 2]
        doubt, finished = (last - first) * 0.75, list[Inferred]()
        longest = self._answers[-1]
        for steps in self._answers_in[index][: len(self._decoding)]:
            now = self._chance.uniform(first, last)
            # One that was passed over would stay for ever, if later picks did not make up for it.
            began = now - steps - (0 if finished else self._owed_steps)
            if self._decoding[0].began + longest < last:
                began = self._decoding[0].began
            place = bisect_left(self._decoding, began, key=_began)
            near = range(max(place - 1, 0), min(place + 1, len(self._decoding)))
            place = min(near, key=lambda at: abs(began - self._decoding[at].began))
            finished.append(request := self._decoding.pop(place))
            age = now - request.began
            self._owed_steps = max(self._owed_steps + steps - age, 0.0)
            if request.began < 0:
                request.answer = min(now, steps)
            elif request.answer is None:
                request.answer = max(min(max(steps, age - doubt), age + doubt, longest), 0.0)
                self._ended.append(request)
        return finished

    def _size_prompts(self, requests: Sequence[Inferred], tick: Tick) -> None:
        if not requests:
            return
        counted = tick.finished if self._sized_late else tick.first_tokens
        total = (tick.computed + tick.cached) * len(requests) / max(counted, len(requests))
        if not total > 0:
            return
        unknown = [request for request in requests if request.prompt is None]
        rest = total - sum(request.prompt or 0 for request in requests)
        rest = max(rest, total * len(unknown) / len(requests) / 4)
        parts = self._split_prompts(rest, len(unknown))
        for request, tokens in zip(unknown, parts, strict=True):
            request.prompt = tokens
        for request in requests:
            if request.computed is None:
                share = tick.computed / (tick.computed + tick.cached)
                request.computed = max((request.prompt or 0) * share, 1.0)

    def _drop_those_gone(self, tick: Tick, came: float, now: float) -> None:
        """Clients that hang up are in no count of finishes."""
        on_their_way = max(came, 0) + 1
        # Gauges and counts are not read at one instant, so two polls must agree.
        extra = round(len(self._decoding) - tick.running - tick.waiting)
        gone = max(min(extra, self._extra), 0)
        self._extra = extra - gone
        for _ in range(gone):
            was_guessed = self._decoding[0].began < 0
            place = 0 if was_guessed else self._chance.randrange(len(self._decoding))
            request = self._decoding.pop(place)
            request.answer = min(now - max(request.began, 0), self._answers[-1])
        prefilling = max(tick.running - len(self._decoding), 0)
        while len(self._queue) > tick.waiting + prefilling + on_their_way:
            self._queue.popleft().has_left = True

    def _fill_in(self, answers: Sequence[float]) -> None:
        """Requests that were not seen to the end are taken to be like those that were."""
        now, chance = self._steps[-1], self._chance
        sized = [request for request in self._all if request.prompt and request.computed]
        for request in self._decoding:
            age = now - request.began
            longer = answers[bisect_left(answers, age) :] or [age + statistics.fmean(answers)]
            request.answer = request.answer or chance.choice(longer) + min(request.began, 0)
        for request in self._all:
            if request.prompt is None or request.computed is None:
                like = sized[-1 - chance.randrange(len(sized) // 2 + 1)]
                request.prompt = request.prompt or like.prompt or 1
                if request.computed is None:
                    request.computed = request.prompt * (like.computed or 1) / (like.prompt or 1)
            if request.answer is None:
                request.answer = answers[chance.randrange(len(answers))]
        self._keep_the_total()

    def _keep_the_total(self) -> None:
        """Ages run on while a request is preempted, and are vague for short answers."""
        made = sum(tick.gaps for tick in self._ticks)
        if isnan(made) and not self._sized_late:
            made = sum(tick.output_tokens - tick.first_tokens for tick in self._ticks)
        fitted = sum(request.answer or 0 for request in self._ended)
        if isnan(made) or self._timed_late or not fitted:
            return
        now = self._steps[-1]
        so_far = sum(
            min(request.answer or 0, now - max(request.began, 0))
            for request in self._all
            if not isnan(request.began)
        )
        scale = min(max(1 + (made - so_far) / fitted, 0.5), 2)
        for request in self._ended:
            request.answer = (request.answer or 0) * scale

    def _split_prompts(self, total: float, count: int) -> list[float]:
        """Like those that came alone between two polls, whose sizes are known."""
        if count <= 1 or len(self._lone_prompts) < _FEWEST_LONE:
            return self._split(total, count, self._prompt_shape)
        draws = [self._chance.choices(self._lone_prompts, k=count) for _ in range(_DRAWS)]
        sizes = min(draws, key=lambda draw: abs(math.log(sum(draw) / total)))
        scale = total / sum(sizes)
        return [size * scale for size in sizes]

    def _split(self, total: float, count: int, shape: float) -> list[float]:
        if count <= 1:
            return [total] * count
        weights = [self._chance.gammavariate(shape, 1) + 1e-9 for _ in range(count)]
        each = total / sum(weights)
        return [weight * each for weight in weights]

    def _step_at(self, time: float) -> float:
        index = min(max(bisect_left(self._times, time), 1), len(self._steps) - 1)
        (start, end), (first, last) = (x[index - 1 : index + 1] for x in (self._times, self._steps))
        return first + (last - first) * (time - start) / (end - start)

    def _gap_in(self, tick: Tick, before: Tick) -> float:
        if tick.gaps > 0 and tick.gap_seconds > 0:
            return tick.gap_seconds / tick.gaps
        running = (tick.running + before.running) / 2
        if isnan(tick.gaps) and tick.output_tokens > 0 and running and not self._sized_late:
            return tick.seconds * running / tick.output_tokens
        return self._gap

    def _answer_total(self, tick: Tick) -> float:
        is_counted = not isnan(tick.finished_tokens)
        return tick.finished_tokens if is_counted else tick.decode_seconds / self._gap


def _usual_gap(ticks: Sequence[Tick]) -> float:
    timed = [tick for tick in ticks if tick.gaps > 0 and tick.gap_seconds > 0]
    if timed:
        return sum(tick.gap_seconds for tick in timed) / sum(tick.gaps for tick in timed)
    tokens = sum(tick.output_tokens for tick in ticks if tick.output_tokens > 0)
    return max(sum(tick.seconds * tick.running for tick in ticks), 1e-3) / max(tokens, 1)


def _shape(totals: Sequence[tuple[float, float]]) -> float:
    """Of a gamma distribution for single requests, from how the means of neighbours differ."""
    means = [(total / count, count) for total, count in totals if count >= 1 and total > 0]
    if not means:
        return _USUAL_SHAPE
    mean = statistics.fmean([m for m, _ in means], [count for _, count in means])
    spreads = [(a - b) ** 2 / (1 / m + 1 / n) / mean**2 for (a, m), (b, n) in pairwise(means)]
    usual = [1 / _USUAL_SHAPE] * _USUAL_WEIGHT  # a few polls say little
    return max(1 / statistics.fmean([*spreads, *usual]), 0.3)
