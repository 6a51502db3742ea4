"""Queries of single replicas, their starts and their GPUs. They read raw series."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard import verdicts
from ttft_exporter.generate.dashboard.scopes import (
    POOL,
    RANGE,
    RATE,
    ModelScope,
    ReplicaScope,
    grouped,
)
from ttft_exporter.generate.rules import names as n
from ttft_exporter.model.status import State

RANKED = 20
_STEP_SECONDS = 15


def replica(scope: ReplicaScope) -> tuple[str, ...]:
    return (*scope.group_by, "instance", "target")


def each(scope: ReplicaScope) -> ReplicaScope:
    return scope.per(*replica(scope), *POOL)


def of_slowest(scope: ReplicaScope, query: str) -> str:
    """By mean TTFT over the time range, which is exact. Any with requests stuck in it is too."""
    mean = q.mean(each(scope).over_range(), c.FIRST_TOKEN)
    stalled = scope.select(c.STATE, 'state="stalled"')
    labels = ", ".join((*replica(scope), *POOL))
    stuck = f"{scope.select(c.ENGINE_INFO)} and on ({', '.join(replica(scope))}) {stalled} == 1"
    return f"({query}) and on ({labels}) (topk({RANKED}, {mean}) or topk({RANKED}, {stuck}))"


def state(scope: ReplicaScope) -> str:
    """1, with the label `state`, for each model of each replica in the scope."""
    on = ", ".join(replica(scope))
    present = grouped("group", (*replica(scope), "state"), f"{scope.select(c.STATE)} == 1")
    serving = grouped("group", scope.by, scope.select(c.ENGINE_INFO))
    return f"{serving} * on ({on}) group_left (state) {present}"


def against_peers(scope: ReplicaScope, busiest: str) -> str:
    """The highest replica of each pool, as a multiple of that pool's mean replica."""
    pool = (*scope.group_by, *POOL)
    spread = q.ratio(grouped("max", pool, busiest), grouped("avg", pool, busiest))
    return f"max by (model_name, serving_role) ({spread})"


def states_over_range(scope: ReplicaScope) -> dict[str, str]:
    """The share of the time range in each state that occurred, the present one first."""
    states = scope.select(c.STATE)
    shares = f"max by (state) (avg_over_time({states}[{RANGE}]))"
    present = f"on (state) {states} == 1"
    return {
        "{{state}} now": f"{shares} and {present}",
        "{{state}} earlier": f"{shares} > 0 unless {present}",
    }


def risen(scope: ReplicaScope, counter: c.Metric, *labels: str) -> str:
    """How much an engine's own counter rose, also on pods that have come or gone since.

    `increase` would stretch whole counts, and miss what a new pod counted before its first scrape.
    """
    values = scope.select(counter)
    top = f"max_over_time({values}[{RANGE}])"
    before = f"last_over_time({values}[5m] offset {RANGE})"
    return grouped("sum", labels, _of_model(scope, f"{top} - {before} or {top}", RANGE))


def longest_under_way(scope: ReplicaScope) -> str:
    return f"max({_of_model(scope, f'time() - {scope.select(c.STARTING_SINCE)} >= 0', '5m')})"


def of_last_start(scope: ReplicaScope, gauge: c.Metric, match: str = "") -> str:
    """For the engines whose starts are the latest in the time range, with their models."""

    def last(metric: c.Metric, match: str = "") -> str:
        return f"last_over_time({scope.select(metric, match)}[{RANGE}])"

    on = ", ".join(replica(scope))
    serving = grouped("group", (*replica(scope), *POOL), last(c.ENGINE_INFO))
    latest = f"topk({RANKED}, {last(c.READY_AT)} * 1000 > $__from and on ({on}) {serving})"
    values = grouped("max", replica(scope), f"{last(gauge, match)} and on ({on}) {latest}")
    return f"{serving} * on ({on}) group_left () {values}"


def _of_model(scope: ReplicaScope, query: str, window: str) -> str:
    """Keeps an engine's own series if it served a chosen model."""
    return f"({query}) and on ({', '.join(replica(scope))}) {scope.engines(window)}"


def short_names(query: str) -> str:
    """The start of a GPU's UUID is enough to tell it from the engine's others."""
    return f'label_replace({query}, "gpu", "$1", "gpu", "(.{{12}}).*")'


def unserved_seconds(models: ModelScope) -> str:
    """For each pool, the time with a replica on its way up and none ready."""
    pools = models.per(*models.group_by, *POOL)
    unserved = f"{verdicts.engines(pools, 'starting')} unless {verdicts.engines(pools, 'ready')}"
    return f"{_STEP_SECONDS} * count_over_time(({unserved})[{RANGE}:{_STEP_SECONDS}s])"


def unserved_share_of_budget(models: ModelScope) -> str:
    pools = models.per(*models.group_by, *POOL)
    share = pools.over_range().limit(c.BUDGET_TARGET, q.ENGINE)
    allowed = f"{models.monitoring.period_days * 86400} * {share}"
    return f"{unserved_seconds(models)} / ({allowed})"


def replicas_by_state(models: ModelScope) -> dict[str, str]:
    """The worst moment of each step, since a step can be far longer than a start."""

    def at_worst(state: State) -> str:
        count = f"{verdicts.engines(models, state)} or 0 * {verdicts.engines(models)}"
        worst = "min" if state is State.READY else "max"
        return f"{worst}_over_time(({count})[$__interval:{_STEP_SECONDS}s])"

    return {state.value: at_worst(state) for state in State}


def pod_steps(models: ModelScope) -> str:
    return f"avg by (step) (last_over_time({models.select(n.POD_START_STEP)}[{RANGE}]))"


def gpu(scope: ReplicaScope, gauge: c.Metric) -> str:
    return f"max by (gpu) ({scope.select(gauge)})"


def events(scope: ReplicaScope, counter: c.Metric, *labels: str) -> str:
    return grouped("sum", labels, f"increase({scope.select(counter)}[{RATE}])")
