"""Reads sidecars' gauges back: their budgets, and their engines' state and load."""

from collections.abc import Iterable, Iterator

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.steps import Load
from ttft_exporter.diagnosis.report import absence
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.gauges import Gauges
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import State
from ttft_exporter.series.view import Replica, View, replica_of

BUDGETS = (c.BUDGET, c.BUDGET_TARGET, c.BUDGET_PER_TOKEN, c.BUDGET_PHASE)
LOAD = (c.WAITING, c.RUNNING, c.KV_USAGE, c.DEFERRED)


def budgets_of(model: str, names: Iterable[str], gauges: View) -> ModelBudgets:
    """`gauges` are one sidecar's, since two may give one name to different budgets."""
    named = gauges.only(*BUDGETS).grouped("budget")
    budgets = list(filter(None, (budget_of(model, name, named[name,]) for name in names)))
    return ModelBudgets(tuple(budgets[:-1]), budgets[-1] if budgets else Budget())


def budget_of(model: str, name: str, gauges: View) -> Budget | None:
    ttft, target = gauges.largest(c.BUDGET), gauges.largest(c.BUDGET_TARGET)
    if not (ttft and target and target < 1):
        return None
    per_token, phases = gauges.largest(c.BUDGET_PER_TOKEN), gauges.phases(c.BUDGET_PHASE)
    return Budget(name, model, None, ttft, target, per_token, phases)


def states_of(gauges: View) -> dict[Replica, State]:
    return dict(_states(gauges))


def now_of(pool: Pool, gauges: View) -> Gauges:
    view = gauges.of(pool)
    kinds = list(view.by(c.ENGINE_INFO, "engine"))
    serving = {replica_of(labels) for labels, _ in view.rows(c.ENGINE_INFO)}
    states = [state for replica, state in _states(gauges) if replica in serving]
    return Gauges(
        view.get(c.WAITING),
        view.get(c.RUNNING),
        view.largest(c.KV_USAGE),
        view.largest(c.LONGEST_WAIT) or 0.0,
        stalled=State.STALLED in states,
        absent=absence(states),
        deferred=view.get(c.DEFERRED),
        role=pool.role,
        engine=kinds[0] if len(kinds) == 1 else None,
    )


def load_of(replica: View, seconds: float) -> Load:
    """As if its gauges had stood like this for that long."""
    waiting, running, kv_usage, deferred = map(replica.largest, LOAD)
    waited = waiting and waiting * seconds
    return Load(
        waiting, running, kv_usage, waited, deferred_seconds=deferred and deferred * seconds
    )


def _states(gauges: View) -> Iterator[tuple[Replica, State]]:
    for labels, is_present in gauges.rows(c.STATE):
        if is_present and labels.get("state") in tuple(State):
            yield replica_of(labels), State(labels["state"])
