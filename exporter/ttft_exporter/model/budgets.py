"""Latency budgets, and which of them a request falls under."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ttft_exporter.model.phases import Phases

PAGE_FACTOR = 4  # times the share that the target allows


@dataclass(frozen=True, slots=True)
class Budget:
    name: str = "default"
    model: str = "*"
    max_prompt_tokens: int | None = None
    ttft: float = 2.0
    target: float = 0.95
    per_token: float | None = None
    phases: Phases = field(default_factory=dict)
    page_at: float | None = None

    @property
    def paging_share(self) -> float:
        """The share over budget that pages when it lasts."""
        allowed = 1 - self.target
        return self.page_at or round(min(PAGE_FACTOR * allowed, (1 + allowed) / 2), 9)

    def covers(self, model: str) -> bool:
        return model == self.model or fnmatchcase(model, self.model)

    def shadows(self, later: "Budget") -> bool:
        limit, later_limit = (b.max_prompt_tokens or math.inf for b in (self, later))
        return self.model in ("*", later.model) and limit >= later_limit

    def overruns(self, phases: Phases) -> Phases:
        """A phase without a budget overruns by its whole time."""
        return {p: max(seconds - self.phases.get(p, 0.0), 0.0) for p, seconds in phases.items()}


@dataclass(frozen=True, slots=True)
class ModelBudgets:
    """The budgets that one model's requests can fall under."""

    sized: tuple[Budget, ...]
    unsized: Budget

    def __iter__(self) -> Iterator[Budget]:
        return iter((*self.sized, self.unsized))

    def for_prompt(self, tokens: int | None) -> Budget:
        if tokens is not None:
            for budget in self.sized:
                if tokens <= (budget.max_prompt_tokens or 0):
                    return budget
        return self.unsized
