"""The queries of the first screen. Budgets are never added up: it is about the worst one."""

from collections.abc import Iterable
from enum import IntEnum

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard import recorded
from ttft_exporter.generate.dashboard.scopes import POOL, RANGE, ModelScope, chosen, grouped, series
from ttft_exporter.generate.dashboard.standings import BURN, EXCESS, STANDING, Action, Standing
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import COUNT_SECONDS, SLOW_SECONDS, labelled, on

NONE = "none"
STALLED = -1  # in place of a replica's share over budget
REPLICAS_SHOWN = 3
# Only the engine's vantage has pools.
_OTHER_POOLS = f"{{{q.ENGINE}, serving_role!~`${{role:regex}}`}}"


class Data(IntEnum):
    WHOLE = 0
    NO_RULES = 1
    NO_SIDECAR = 2


def keys(models: ModelScope) -> tuple[str, ...]:
    return (*models.group_by, *POOL, "budget", "vantage")


def each_budget(models: ModelScope) -> ModelScope:
    return models.all_roles().per(*keys(models))


def ranks(models: ModelScope, vantage: str = "") -> str:
    """Each standing at the end of the time range, and one more for a budget broken across it."""
    now, excess = (models.all_roles().select(name, vantage) for name in (STANDING, EXCESS))
    past = f"{Standing.WAS_OVER + 1} - 1 / (1 + (sum_over_time({excess}[{RANGE}]) > 1e-6))"
    return f"{now} or {labelled(past, action=Action.ENDED)}"


def worst(models: ModelScope, budgets_only: bool = False) -> str:
    either = ranks(models, chosen("vantage", "vantage", or_absent=not budgets_only))
    other = f"last_over_time({n.BUDGET}{_OTHER_POOLS}[{RANGE}])"
    return f"topk(1, ({either}) unless on (serving_role, vantage) {other})"


def of_worst(models: ModelScope, query: str, *by: str, alike: Iterable[str] = ()) -> str:
    """Of a value for each budget, or for each set of the labels `alike`, the worst budget's."""
    return grouped("max", by, f"({query}) and {on(*alike or keys(models))} {worst(models, True)}")


def worst_model(models: ModelScope) -> str:
    """Failing a verdict, as when it has scaled to zero, one that had a budget in the range."""
    earlier = f"topk(1, {last_known(models, n.BUDGET)})"
    return f"group by (model_name) ({worst(models)} or on () {earlier})"


def standing(models: ModelScope) -> str:
    return f"floor(max by (model_name) ({worst(models)}))"


def action(models: ModelScope) -> str:
    return _or_none(f"group by (action) ({worst(models)})", "action")


def finding(models: ModelScope, label: str) -> str:
    """The `phase` or the `cause`: of now, or the commonest in an incident that has ended."""
    found = models.all_roles().select(STANDING, 'phase!=""')
    ended = f"floor({worst(models)}) == {Standing.WAS_OVER:d}"
    history = f"sum_over_time({found}[{RANGE}]) and {on(*keys(models))} {ended}"
    commonest = f"topk(1, sum by (phase, cause) ({history}))"
    return _or_none(f"group by ({label}) ({commonest} or on () {worst(models)})", label)


def _or_none(query: str, label: str) -> str:
    """A tile that shows names has no text for an empty result."""
    return f'label_replace({query} or on () vector(1), "{label}", "{NONE}", "{label}", "")'


def blamed_replicas(models: ModelScope) -> str:
    """Those that an alert names, with their share over budget. `where` is the pod or sidecar."""
    stalled = models.all_roles().select(n.REPLICA_STATE, 'state="stalled"')
    same = on(*models.group_by, *POOL, "budget")
    slow = f"{models.select(n.BLAMED_REPLICAS)} and {same} {worst(models)} >= {Standing.OVER:d}"
    found = f"topk({REPLICAS_SHOWN}, {STALLED} * {stalled} or on () ({slow}))"
    return q.first_label(found, "where", "pod", "instance")


def over_now(models: ModelScope) -> str:
    return models.all_roles().select(n.breach_ratio("5m"))


def over_range(models: ModelScope) -> str:
    breaches, requests = (
        f"sum_over_time({models.all_roles().select(name)}[{RANGE}])"
        for name in (n.BREACH_RATE, n.JUDGED_RATE)
    )
    return q.ratio(breaches, requests)


def last_known(models: ModelScope, name: str) -> str:
    return f"last_over_time({models.all_roles().select(name)}[{RANGE}])"


def over_by_vantage(models: ModelScope) -> str:
    return f"max by (vantage) ({over_now(models)} unless {n.BUDGET}{_OTHER_POOLS})"


def burn_by_pool(models: ModelScope) -> str:
    return grouped("max", POOL, models.select(BURN, q.ENGINE))


def budget_left(models: ModelScope) -> str:
    return models.all_roles().select(n.ERROR_BUDGET_LEFT)


def seconds_counted(models: ModelScope) -> str:
    """How much of the error budget's period the store holds."""
    counts = f"{models.all_roles().select(n.JUDGED_COUNT)}[{models.monitoring.period_days}d]"
    return f"{COUNT_SECONDS} * count_over_time({counts})"


def abandoned(models: ModelScope) -> dict[str, str]:
    rates = models.select(n.OUTCOME_RATE, 'outcome="abandoned"')
    return {
        "last 5 min": f"round(300 * sum({rates}))",
        "time range": f"round({SLOW_SECONDS} * sum(sum_over_time({rates}[{RANGE}])))",
    }


def of_worst_pool(models: ModelScope, query: str, *by: str) -> str:
    return of_worst(models, query, *by, alike=models.group_by or ["model_name"])


def typical(models: ModelScope) -> dict[str, str]:
    model = models.over_range()
    inside = model.per("phase").rate(c.PHASE_SECONDS)
    requests = model.rate(c.ATTRIBUTED)
    # Without the engine's part, the few phases around it would pass for a whole request.
    around = f"({q.outside(model, *q.OUTSIDE)}) and on () {requests} > 0"
    return _waterfall(models, q.either(q.for_each(inside, requests), around), f"{requests} > 0")


def slow(models: ModelScope) -> dict[str, str]:
    """The mean of the requests that broke the worst budget, as their own vantage saw them."""
    each = each_budget(models).over_range()
    seconds, requests = each.per("phase").rate(c.SLOW_PHASE_SECONDS), each.rate(c.SLOW_REQUESTS)
    means = f"{seconds} / ignoring (phase) group_left () ({requests} > 0)"
    any_slow = f"{of_worst(models, requests)} > 0"
    return _waterfall(models, of_worst(models, means, "phase"), any_slow)


def _waterfall(models: ModelScope, phases: str, has_requests: str) -> dict[str, str]:
    """The budget never stands alone, since Grafana drops the name of a lone bar."""
    budget = of_worst(models, last_known(models, n.BUDGET))
    return {
        "{{phase}}": phases,
        "total": f"sum({phases})",
        "budget": f"{budget} and {has_requests}",
    }


def engines(scope: ModelScope, states: str = ".+") -> str:
    return grouped("sum", scope.by, scope.select(n.REPLICAS, f'state=~"{states}"'))


def split_pools(models: ModelScope) -> str:
    return models.select(n.REPLICAS, 'serving_role=~"prefill|decode"')


def data(models: ModelScope) -> str:
    """One Data. It reads raw series too, so it can tell why the other panels are empty."""
    sidecars = series(c.BUILD_INFO, models.monitoring.selector, *models.place)

    def any_of(name: str) -> str:
        return f"group({series(name, *models.place)})"

    judging = f"group({series(n.JUDGED_RATE, *models.place)} > 0)"
    # One series from each file of rules that the panels need.
    loaded = (
        f"{any_of(recorded.SIDECARS)} and ({any_of(n.REPLICAS)} or {any_of(n.JUDGED_RATE)})"
        f" unless ({judging} unless {any_of(n.ERROR_BUDGET_LEFT)})"
    )
    return (
        f"{Data.WHOLE:d} * ({loaded}) or {Data.NO_RULES:d} * group({sidecars})"
        f" or vector({Data.NO_SIDECAR:d})"
    )
