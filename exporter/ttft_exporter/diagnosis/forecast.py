"""Whether the breach would have ended without a limit, by replaying the incident's traffic."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.capacity.rough.replay import Outcome, Setup, Traffic, replay, traffic_of
from ttft_exporter.capacity.rough.step_costs import CostRange, learn_costs
from ttft_exporter.diagnosis.incidents import Incident
from ttft_exporter.model.budgets import Budget

# Only those with the longest queues are replayed, and stand for the rest.
SCHEDULERS_REPLAYED = 4
# The engine's limit on a step's prompt tokens is in no metric. It is about what the fullest steps
# held if steps were often full, and otherwise one of the usual ones.
ABOVE_THE_FULLEST = (1.25, 1.1, 1.0)
TOKENS_PER_STEP, SMALL_STEPS = (8192, 4096, 2048), (1024, 1024, 512)
# Sizes vary more than the replay's, which makes real queues longer.
DEMAND = (0.97, 1.02, 1.1)
# Each of those has a value for the least, the likely and the most that the traffic costs.
_LEAST, _LIKELY, _MOST = range(3)


class Holds(Enum):
    YES = auto()
    PERHAPS = auto()
    NO = auto()


class _Scheduler(NamedTuple):
    traffic: Traffic
    costs: CostRange
    work: Workload
    had_full_steps: bool

    def setup(self, case: int, most_running: float) -> Setup:
        costs, (fewest, most) = self.costs[:3][case], self.traffic.answer_steps
        seen = self.costs.fullest_step * ABOVE_THE_FULLEST[case]
        usual = SMALL_STEPS[case] if self.had_full_steps else TOKENS_PER_STEP[case]
        return Setup(
            costs._replace(prompt_token=costs.prompt_token * DEMAND[case]),
            (fewest + (most - fewest) * case / 2) * DEMAND[case],
            max(usual, seen),
            most_running,
        )


@dataclass(frozen=True, slots=True)
class Forecast:
    schedulers: Sequence[_Scheduler]
    budget: Budget
    allowed: float  # late requests, among these schedulers'

    @classmethod
    def of(cls, incident: Incident, budget: Budget, *, had_full_steps: bool) -> Self | None:
        """None unless the costs are known of schedulers that had most of the wait."""
        during = incident.during
        by_name = during.scheduler_slices()
        # A replica that stands out may have become slower since.
        before = None if incident.peers else incident.before
        earlier = before.scheduler_slices() if before else {}
        sums = {name: Workload.sum(slices) for name, slices in by_name.items()}
        waits = {name: work.get(Work.WAITING_SECONDS, 0) for name, work in sums.items()}
        longest = sorted(waits, key=waits.__getitem__, reverse=True)[:SCHEDULERS_REPLAYED]
        schedulers = [
            _Scheduler(traffic, costs, sums[name], had_full_steps)
            for name in longest
            if waits[name]
            and (traffic := traffic_of(by_name[name]))
            and (costs := learn_costs(earlier.get(name, ()), by_name[name]))
        ]
        covered = sum(scheduler.work[Work.WAITING_SECONDS] for scheduler in schedulers)
        if not covered or covered < sum(waits[name] for name in longest) / 2:
            return None
        allowed = (1 - budget.target) * during.whole[Work.ARRIVALS] * covered / sum(waits.values())
        return cls(schedulers, budget, allowed)

    def holds(self, *, kv_as_it_is: bool = False) -> Holds:
        """With no limit on slots, and none on KV unless that is kept."""

        def late(case: int) -> float:
            return sum(outcome.late for outcome in self._replays(case, kv_as_it_is))

        if late(_MOST) <= self.allowed:
            return Holds.YES
        # Advice against a remedy takes a clear miss.
        return Holds.PERHAPS if late(_LEAST) <= 2 * self.allowed else Holds.NO

    @property
    def steps_were_full(self) -> bool:
        return all(scheduler.costs.were_all_full for scheduler in self.schedulers)

    @property
    def steps_had_room(self) -> bool:
        return all(s.costs.mean_step < s.costs.fullest_step / 3 for s in self.schedulers)

    def wait_left_by_faster_prefill(self) -> float | None:
        """The share of the wait that would remain if prompt tokens cost half as much."""
        as_it_is = faster = seen = 0.0
        for scheduler in self.schedulers:
            traffic, work = scheduler.traffic, scheduler.work
            setup = scheduler.setup(_LIKELY, work[Work.RUNNING_SECONDS] / work[Work.BUSY_SECONDS])
            setup = setup._replace(most_running=math.ceil(setup.most_running))
            cheaper = setup.costs._replace(prompt_token=setup.costs.prompt_token / 2)
            as_it_is += replay(traffic, setup, self.budget.ttft).waited
            faster += replay(traffic, setup._replace(costs=cheaper), self.budget.ttft).waited
            seen += work[Work.WAITING_SECONDS]
        # A replay that does not give the queue that was seen cannot say what would shorten it.
        return min(faster / as_it_is, 1.0) if seen / 3 <= as_it_is <= 3 * seen else None

    def _replays(self, case: int, kv_as_it_is: bool) -> Iterator[Outcome]:
        for scheduler in self.schedulers:
            most_running = 1 / scheduler.traffic.kv_each if kv_as_it_is else math.inf
            yield replay(scheduler.traffic, scheduler.setup(case, most_running), self.budget.ttft)
