"""Replays one scheduler's own arrivals and prompt sizes, with other limits or costs.

It assumes that requests are served in order. If the running count never varied, it also assumes
that more requests add little to a step but their KV.
"""

import itertools
import math
import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ttft_exporter.accounting.workload import MIN_REQUESTS, Work, Workload
from ttft_exporter.capacity.rough.step_costs import StepCosts

# Requests are replayed in groups, so that the cost does not grow with the traffic.
GROUPS_RUNNING, MAX_GROUPS = 12, 4000


@dataclass(frozen=True, slots=True)
class Traffic:
    arrivals: Sequence[tuple[float, float]]  # each group's time, and one request's prompt tokens
    group: float  # requests in each
    seconds: float
    answer_steps: tuple[float, float]  # the least and the most that an answer takes on average
    kv_each: float  # the share of the cache that a running request holds

    @property
    def requests(self) -> float:
        return self.group * len(self.arrivals)

    @property
    def prompt_tokens(self) -> float:
        return self.group * sum(tokens for _, tokens in self.arrivals)


class Setup(NamedTuple):
    costs: StepCosts
    answer_steps: float
    tokens_per_step: float
    most_running: float = math.inf


class Outcome(NamedTuple):
    late: float  # requests that their wait put over budget
    waited: float  # seconds, in all


def traffic_of(slices: Sequence[Workload]) -> Traffic | None:
    """None if too few requests were served to tell their sizes."""
    whole = Workload.sum(slices)
    started, finished = whole.get(Work.REQUESTS, 0), whole.get(Work.FINISHED, 0)
    kv_each = whole.ratio(Work.KV_SECONDS, Work.RUNNING_SECONDS)
    steps = whole.get(Work.TOKEN_GAPS) or whole.get(Work.OUTPUT_TOKENS, 0)
    if min(started, finished) < MIN_REQUESTS or not (kv_each and whole.get(Work.COMPUTED_TOKENS)):
        return None
    running = whole[Work.RUNNING_SECONDS] / whole[Work.BUSY_SECONDS]
    requests = max(started, sum(max(work[Work.ARRIVALS], 0) for work in slices))
    group = max(1.0, min(running, started) / GROUPS_RUNNING, requests / MAX_GROUPS)
    evenly = _reached([(w[Work.ARRIVALS], w[Work.SECONDS]) for w in slices], group)
    # When in its slice each came is not known, and evenly would be too kind.
    chance, width = random.Random(0), whole[Work.SECONDS] / len(slices) / group
    times = sorted(at + chance.uniform(0, width) for at in evenly)
    tokens = _reached([(w[Work.REQUESTS], w.get(Work.COMPUTED_TOKENS, 0)) for w in slices], group)
    sizes = [(later - earlier) / group for earlier, later in itertools.pairwise([0.0, *tokens])]
    # Those still waiting are taken to be like those that were served.
    if not (arrivals := list(zip(times, itertools.cycle(sizes)))):
        return None
    fewest, most = steps / max(started, finished), steps / min(started, finished)
    return Traffic(arrivals, group, whole[Work.SECONDS], (fewest, most), kv_each)


def _reached(rises: Sequence[tuple[float, float]], every: float) -> Iterator[float]:
    """The second running total, each time that the first has risen by `every`."""
    count = total = 0.0
    wanted = every
    for more, amount in rises:
        while more > 0 and wanted <= count + more + 1e-9:
            yield total + amount * (wanted - count) / more
            wanted += every
        count, total = count + more, total + amount


def replay(traffic: Traffic, setup: Setup, budget: float) -> Outcome:
    """First come, first served. Prompts are computed in chunks, within the others' decode steps."""
    costs, group = setup.costs, traffic.group
    ends: deque[float] = deque()  # of each running group, on a clock that counts steps
    now = steps = late = waited = 0.0

    def step_seconds() -> float:
        return costs.decode_step(len(ends) * group * traffic.kv_each)

    for at, tokens in traffic.arrivals:
        while ends:
            until_an_end = max(ends[0] - steps, 0.0) * step_seconds()
            has_room = (len(ends) + 0.5) * group + 0.5 <= setup.most_running
            if has_room and until_an_end > max(at - now, 0.0):
                steps += max(at - now, 0.0) / step_seconds()
                break
            now, steps = now + until_an_end, max(steps, ends.popleft())
        now = max(now, at)
        chunks = tokens / setup.tokens_per_step
        own = tokens * costs.prompt_token + (chunks + 1.5) * step_seconds()
        # A prompt that misses the budget on an idle engine is late only if it waits long too.
        alone = tokens * costs.prompt_token + chunks * costs.constant
        # Those that come while it waits join its step, and make that longer.
        own += min(now - at, setup.tokens_per_step * costs.prompt_token)
        late += group * (now - at + own > (budget if alone <= budget else 4 * alone))
        waited += group * (now - at)
        now += group * (tokens * costs.prompt_token + chunks * step_seconds())
        steps += group * chunks
        ends.append(steps + setup.answer_steps)
    return Outcome(late, waited)
