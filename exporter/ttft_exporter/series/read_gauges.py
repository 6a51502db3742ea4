"""Reads sidecars' gauges back: their budgets, and their engines' state and load."""

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.steps import Load
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.status import BucketAdvice, Gauges, State, Status
from ttft_exporter.series.view import View

BUDGETS = (c.BUDGET, c.BUDGET_TARGET, c.BUDGET_PER_TOKEN, c.BUDGET_PHASE)
LOAD = (c.WAITING, c.RUNNING, c.KV_USAGE, c.DEFERRED)


def budget_of(model: str, name: str, gauges: View) -> Budget | None:
    ttft, target = gauges.largest(c.BUDGET), gauges.largest(c.BUDGET_TARGET)
    if not (ttft and target and target < 1):
        return None
    per_token, phases = gauges.largest(c.BUDGET_PER_TOKEN), gauges.phases(c.BUDGET_PHASE)
    return Budget(name, model, None, ttft, target, per_token, phases)


def statuses_of(gauges: View) -> dict[str, Status]:
    """By replica. One whose state is not among the gauges is taken to be ready."""
    wanted = gauges.only(c.STATE, c.ENGINE_INFO, c.LONGEST_WAIT, c.BUCKET_ADVICE, *LOAD)
    return {name: _status(replica) for name, replica in wanted.by_replica().items()}


def load_of(gauges: View, seconds: float, added: View) -> Load:
    """Where no counter was `added` to tell, the gauges are taken to have stood for that long."""
    waiting, running, kv_usage, deferred = map(gauges.largest, LOAD)
    waited, put_off = added.get(c.WAITING_SECONDS), added.get(c.DEFERRED_SECONDS)
    if waited is None:
        waited, put_off = (gauge and gauge * seconds for gauge in (waiting, deferred))
    return Load(waiting, running, kv_usage, waited, deferred_seconds=put_off, seconds=seconds)


def _status(replica: View) -> Status:
    is_in = replica.by(c.STATE, "state")
    state = next((state for state in State if is_in.get(state)), State.READY)
    pools = {}
    for pool, view in replica.by_pool().items():
        waiting, running, kv_usage, deferred = map(view.largest, LOAD)
        wait = view.largest(c.LONGEST_WAIT) or 0.0
        advice = max(map(BucketAdvice.of_label, view.by(c.BUCKET_ADVICE, "advice")), default=None)
        if view.rows(c.ENGINE_INFO):
            stalled = state is State.STALLED
            pools[pool] = Gauges(
                waiting, running, kv_usage, wait, stalled, deferred, bucket_advice=advice
            )
    return Status(state, pools=pools, engine=max(replica.by(c.ENGINE_INFO, "engine"), default=""))
