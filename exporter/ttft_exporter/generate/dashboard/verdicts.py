"""The queries that judge: is a budget kept, and if not, which phase is guilty.

Budgets are never added up. Each is judged alone, and the headline is about the worst.
"""

from enum import IntEnum

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard import recorded
from ttft_exporter.generate.dashboard.scopes import (
    POOL,
    ROLE,
    SHOWN,
    ModelScope,
    ReplicaScope,
    chosen,
    grouped,
    series,
)
from ttft_exporter.generate.rules import names as n
from ttft_exporter.model.phases import Phase

VANTAGE = chosen("vantage", "vantage")
# Only the engine's vantage has pools.
_OTHER_POOLS = f"{q.ENGINE}, serving_role!~`${{role:regex}}`"


class Standing(IntEnum):
    WITHIN = 0
    WAS_OVER = 1
    OVER = 2
    STALLED = 3
    NO_ENGINE = 4
    QUEUED = 5


class Basis(IntEnum):
    """Below zero, so that none can be taken for a share."""

    BACKLOG = -1
    MEAN = -2
    SIGNS = -3


class Data(IntEnum):
    WHOLE = 0
    NO_RULES = 1
    NO_SIDECAR = 2


def keys(models: ModelScope) -> tuple[str, ...]:
    return (*models.group_by, *POOL, "budget", "vantage")


def each_budget(models: ModelScope) -> ModelScope:
    return models.all_roles().per(*keys(models))


def over(scope: ModelScope, match: str = "") -> str:
    return q.per(scope, c.BREACHES, c.BUDGET_REQUESTS, match)


def allowed(scope: ModelScope, match: str = "") -> str:
    return scope.over_range().limit(c.BUDGET_TARGET, match)


def burn(scope: ModelScope, match: str = "") -> str:
    """Above 1, the budget is broken."""
    return f"{over(scope, match)} / {allowed(scope, match)}"


def queued(scope: ModelScope) -> str:
    """1 where the queue alone breaks the budget, though no slow request need be counted yet."""
    # The verdict is held for a while after the queue has gone, as into a stall.
    guilty = scope.select(n.GUILTY, VANTAGE, 'basis="backlog"')
    return grouped("group", scope.by, f"{guilty} and ignoring (phase, basis) {n.LONG_QUEUE}")


def budget_left(scope: ModelScope) -> str:
    return grouped("min", scope.by, scope.select(n.ERROR_BUDGET_LEFT) + scope.among)


def worst(models: ModelScope) -> str:
    """The budget that burns fastest, over the time range or at its end."""
    each = each_budget(models)

    def share(scope: ModelScope) -> str:
        # A hair less breaks ties by traffic, so that all panels pick the same when none burns.
        breaches = f"({scope.rate(c.BREACHES, VANTAGE)} - 1e-9)"
        return q.ratio(breaches, scope.rate(c.BUDGET_REQUESTS, VANTAGE))

    shares = q.either(queued(each), share(each.over_range()), q.named(share(each), "at", "end"))
    burns = f"{grouped('max', each.by, shares)} / {allowed(each, VANTAGE)}"
    return f"topk(1, {burns} unless {allowed(each, _OTHER_POOLS)})"


def of_worst(models: ModelScope) -> ModelScope:
    return models.all_roles().only(keys(models), worst(models))


def standing(models: ModelScope) -> str:
    """One Standing, labelled with its model. A silent engine breaks no budget, so it goes first."""
    each = each_budget(models)
    now, whole = (f"{burn(scope, VANTAGE)} > 1 + 1e-9" for scope in (each, each.over_range()))
    judged = q.either(
        f"0 * ({now}) + {Standing.OVER:d}",
        f"{Standing.QUEUED:d} * {queued(each)}",
        f"0 * ({whole}) + {Standing.WAS_OVER:d}",
        f"0 * {each.over_range().rate(c.BUDGET_REQUESTS, VANTAGE)}",
    )
    stalled = engines(models.per("model_name"), "stalled")
    pools = models.per(*models.group_by, *POOL)
    unserved = f"{engines(pools, 'starting|down|unreadable')} unless {engines(pools, 'ready')}"
    return (
        f"topk(1, 0 * {stalled} + {Standing.STALLED:d})"
        f" or on () (({judged}) > 1 and {worst(models)})"
        f" or on () topk(1, 0 * ({unserved}) + {Standing.NO_ENGINE:d})"
        f" or on () (({judged}) and {worst(models)})"
    )


def over_by_vantage(models: ModelScope) -> str:
    each = each_budget(models)
    other_pools = each.rate(c.BUDGET_REQUESTS, _OTHER_POOLS)
    return f"max by (vantage) ({over(each)} unless {other_pools})"


def worst_model(models: ModelScope) -> str:
    """Failing a verdict, as when nothing was asked of it, any model that has an engine."""
    idle = f"topk(1, {engines(models.per('model_name'))})"
    return f"group by (model_name) (({standing(models)}) or on () {idle})"


def broken(scope: ModelScope) -> str:
    """Over the time range or at its end."""
    return q.either(*(f"{burn(each)} > 1 + 1e-9" for each in (scope, scope.over_range())))


def blamed(models: ModelScope) -> str:
    """The guilty phase of the worst budget, if that is broken: now, or else over the range."""
    each = each_budget(models)
    same = f"on ({', '.join(each.by)})"
    phase = f"{_guilty_now(each)} or {same} {guilty(each.over_range())}"
    return _of_the_worst(models, f"({phase}) and {same} ({broken(each)} or {queued(each)})")


def guilty(scope: ModelScope) -> str:
    """The phase with the largest overrun, and its share of the whole overrun."""
    by = ", ".join(scope.by)
    largest = f"topk by ({by}) (1, {scope.per('phase').rate(c.OVERRUN)} > 0)"
    return f"{largest} / ignoring (phase) group_left () {scope.rate(c.OVERRUN)}"


def guilty_now(models: ModelScope) -> str:
    """As an alert names it. Where no overrun is known yet, the value is a Basis and not a share."""
    return _of_the_worst(models, _guilty_now(each_budget(models)))


def _guilty_now(each: ModelScope) -> str:
    early = q.either(
        *(
            f"""{basis:d} * {each.select(n.GUILTY, f'basis="{basis.name.lower()}"')}"""
            for basis in (Basis.BACKLOG, Basis.MEAN)
        )
    )
    named = f"{each.select(n.OVERRUN_SHARE)} and ignoring (basis) {n.GUILTY}"
    return f" or on ({', '.join(each.by)}) ".join((f"({early})", f"({named})", guilty(each)))


def _of_the_worst(models: ModelScope, phases: str) -> str:
    """It is picked once, at the end: its query is long, and VictoriaMetrics takes 16 kB."""
    return f"max by (phase) (({phases}){of_worst(models).among})"


def queue_cause(models: ModelScope) -> str:
    scope = of_worst(models)
    queue = scope.select(n.GUILTY, q.ENGINE, f'phase="{Phase.QUEUE}"') + scope.among
    pool = ", ".join((*models.group_by, *POOL))
    cause = f"{scope.select(n.QUEUE_CAUSE)} and on ({pool}) ({queue})"
    return f"{Basis.SIGNS:d} * group by (cause) ({cause})"


def renamed(guilty_phase: str, name: str) -> str:
    """Gives unattributed time a name that is not a phase's."""
    return f'label_replace({guilty_phase}, "phase", "{name}", "phase", "{Phase.UNATTRIBUTED}")'


def typical(models: ModelScope) -> dict[str, str]:
    model = models.over_range()
    inside = model.per("phase").rate(c.PHASE_SECONDS)
    requests = model.rate(c.ATTRIBUTED)
    # Without the engine's part, the few phases around it would pass for a whole request.
    around = f"({q.outside(model, *q.OUTSIDE)}) and on () {requests} > 0"
    return _waterfall(models, q.either(q.for_each(inside, requests), around))


def slow(models: ModelScope) -> dict[str, str]:
    """The mean of the requests that broke the worst budget, as their own vantage saw them."""
    scope = of_worst(models).over_range()
    seconds = scope.per("phase").rate(c.SLOW_PHASE_SECONDS)
    return _waterfall(models, q.for_each(seconds, scope.rate(c.SLOW_REQUESTS)))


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


def exemplars(models: ModelScope) -> str:
    """Exemplars hang on the raw buckets, and their look-up ignores an offset.

    So this finds them without reading a single sample of every replica's histogram.
    """
    buckets = ReplicaScope(models.monitoring).select(c.FIRST_TOKEN, SHOWN, ROLE, suffix="_bucket")
    return f"{buckets} offset 20y"


def _waterfall(models: ModelScope, phases: str) -> dict[str, str]:
    return {
        "{{phase}}": phases,
        "total": f"sum({phases})",
        "budget": of_worst(models).over_range().limit(c.BUDGET),
    }
