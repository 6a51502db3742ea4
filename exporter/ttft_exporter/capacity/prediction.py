"""What would become of a demand on an engine, and how far that can be trusted."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ttft_exporter.capacity.demand import Demand
from ttft_exporter.capacity.fitting import Fit
from ttft_exporter.capacity.simulation import Bottleneck, EngineModel, simulate
from ttft_exporter.model.budgets import Budget, ModelBudgets

# Real steps and sizes vary more than a replay's, which in reruns lengthened the tail by this much.
ROUGHER = 1.1
# A token's cost is in doubt by this much, unless steps computed for this many times their constant.
HIDDEN_COST, CLEARLY_COMPUTING = 0.3, 2.0


class Prediction(NamedTuple):
    """Under the budget that fares worst."""

    excess: float  # the logarithm of the TTFT at its target over that budget: at most 0 if it holds
    over_budget: float
    p95: float  # of all requests
    per_token: float
    most_running: float
    bottleneck: Bottleneck


@dataclass(frozen=True, slots=True)
class Replica:
    """One scheduler with its demand, as it is or with something changed."""

    fit: Fit
    demand: Demand
    budgets: ModelBudgets
    change: Callable[[EngineModel], EngineModel] = lambda model: model

    @property
    def model(self) -> EngineModel:
        return self.change(self.fit.model)

    def with_demand(self, demand: Demand) -> Self:
        return replace(self, demand=demand)

    def with_slots(self, slots: float) -> Self:
        return replace(self, change=lambda model: self.change(model)._replace(slots=slots))

    def with_kv_scale(self, scale: float) -> Self:
        def scaled(model: EngineModel) -> EngineModel:
            return (model := self.change(model))._replace(kv_tokens=model.kv_tokens * scale)

        return replace(self, change=scaled)

    def with_gpu_speed(self, speed: float) -> Self:
        return replace(self, change=lambda model: self.change(model).faster(speed))

    def predict(self, traffic: float = 1.0) -> Prediction:
        demand = self.demand if traffic == 1 else self.demand.times(traffic)
        requests, unjudged = demand.sustained()
        run = simulate(requests, self.model)
        ttfts = [ROUGHER * ttft for ttft in run.ttfts[unjudged:]]
        by_budget: defaultdict[str, list[float]] = defaultdict(list)
        for request, ttft in (
            zip(requests[unjudged:], ttfts, strict=True) if self.budgets.sized else ()
        ):
            by_budget[self.budgets.for_prompt(round(request.prompt / demand.group)).name].append(
                ttft
            )
        judged = [(b, by_budget[b.name]) for b in self.budgets if by_budget[b.name]]
        excess, over = max(_judge(*each) for each in judged or [(self.budgets.unsized, ttfts)])
        waits = run.waited_for
        p95 = _quantile(sorted(ttfts), 0.95)
        return Prediction(
            excess, over, p95, run.per_token, run.most_running, max(waits, key=waits.__getitem__)
        )

    def doubt(self, most_running: float) -> float:
        """Of the rate that it can serve with up to so many running, from the doubt in the costs."""
        requests, group = self.demand.requests, self.demand.group
        answer = statistics.fmean(request.answer + 1 for request in requests)
        computed = statistics.fmean(request.computed for request in requests) / group
        context = statistics.fmean(
            (r.answer + 1) * (r.prompt / group + r.answer / 2) for r in requests
        )
        context /= answer

        def seconds_a_request(fitted: EngineModel) -> float:
            model = self.change(fitted)
            running = max(min(most_running, model.kv_tokens / context), 1)
            reading = model.step + model.context_token * context * running
            steps = answer / running + computed / model.tokens_per_step
            with_prompts = min(steps, 1 + computed / model.tokens_per_step)
            kinds = (
                (with_prompts, running + computed / with_prompts),
                (steps - with_prompts, running),
            )
            return sum(
                count
                * (
                    reading
                    + tokens * model.token
                    - model.overlap * min(reading, tokens * model.token)
                )
                for count, tokens in kinds
            )

        # Computing is partly hidden until it outlasts reading, so small steps do not show its cost.
        model, ticks = self.fit.model, self.fit.watched.ticks
        in_a_step = max(
            sum(t.computed for t in ticks if t.computed > 0) / self.fit.watched.seen.steps,
            _quantile(sorted(r.computed for r in requests), 0.9) / group,
        )
        unseen = max(1 - in_a_step * model.token / (CLEARLY_COMPUTING * model.step), 0.0)
        share = (computed + answer) * self.model.token / seconds_a_request(model)
        return math.hypot(
            self.fit.doubt_of(seconds_a_request), HIDDEN_COST * unseen * min(share, 1.0)
        )


def _judge(budget: Budget, ttfts: list[float]) -> tuple[float, float]:
    over = sum([ttft > budget.ttft for ttft in ttfts]) / len(ttfts)
    return math.log(_quantile(sorted(ttfts), budget.target) / budget.ttft), over


def _quantile(ordered: list[float], share: float) -> float:
    return ordered[max(math.ceil(share * len(ordered) - 1e-9) - 1, 0)]
