"""Measures of requests. Each reads a whole model or one replica, as its scope says."""

from collections.abc import Iterable

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard.scopes import ModelScope, QueryScope, grouped
from ttft_exporter.generate.rules import names as n
from ttft_exporter.model.phases import Phase

OUTSIDE = (Phase.NETWORK, Phase.GATEWAY, Phase.COLD_START, Phase.DELIVERY)
INSIDE = tuple(phase for phase in Phase if phase not in OUTSIDE)
ENGINE = 'vantage="engine"'


def ratio(above: str, below: str) -> str:
    """Absent, rather than NaN, when there is nothing to divide by."""
    return f"{above} / ({below} > 0)"


def first_label(query: str, label: str, *sources: str) -> str:
    """Sets a label to the first of these others that a series has."""
    for source in reversed(sources):
        query = f'label_replace({query}, "{label}", "$1", "{source}", "(.+)")'
    return query


def either(*queries: str) -> str:
    return " or ".join(f"({query})" for query in queries)


def per(scope: QueryScope, above: c.Metric, below: c.Metric, match: str = "") -> str:
    return ratio(scope.rate(above, match), scope.rate(below, match))


def per_finish(scope: QueryScope, tokens: c.Metric) -> str:
    """Tokens are of every finished request, also of those that the split leaves out."""
    split, ok = scope.rate(c.ATTRIBUTED), scope.rate(c.REQUESTS, 'outcome="ok"')
    return ratio(scope.rate(tokens), f"({ok} > {split} or {split})")


def one_of(phases: Iterable[Phase]) -> str:
    return f'phase=~"{"|".join(phases)}"'


def engine_time(scope: QueryScope, *phases: Phase) -> str:
    """For each finished request."""
    return ratio(scope.rate(c.PHASE_SECONDS, one_of(phases)), scope.rate(c.ATTRIBUTED))


def probe_time_by_origin(scope: QueryScope, phase: Phase) -> str:
    """`origin` is `probe_location`, or `location` where a prober is too old to have that."""
    labels = ("probe_location", "location")

    def by_origin(rates: str) -> str:
        return grouped("sum", ["origin"], first_label(rates, "origin", *labels))

    each = scope.per(*labels)
    seconds = each.rate(c.PROBE_PHASE_SECONDS, one_of([phase]))
    return ratio(by_origin(seconds), by_origin(probes(each)))


def probes(scope: QueryScope) -> str:
    return scope.rate(c.PROBE_FIRST_TOKEN, suffix="_count")


def outside(models: ModelScope, *phases: Phase) -> str:
    """Each of these phases' means: a probe's, or where none sees the gateway, the gateway's own."""
    each = models.per("phase")
    probed = for_each(each.rate(c.PROBE_PHASE_SECONDS, one_of(phases)), probes(models))
    if not {Phase.GATEWAY, Phase.COLD_START} & set(phases):
        return probed

    def gateways(scope: ModelScope, name: str, match: str = "") -> str:
        rates = scope.summed(scope.select(name, match, has_role=False))
        return grouped("sum", scope.by, rates + scope.among)

    seconds = gateways(each, n.GATEWAY_PHASE_RATE, one_of(phases))
    own = for_each(seconds, gateways(models, n.GATEWAY_RATE))
    return either(
        probed,
        f"{own} >= 0 unless on () {models.rate(c.PROBE_PHASE_SECONDS, one_of([Phase.GATEWAY]))}",
    )


def for_each(seconds: str, requests: str) -> str:
    return f"{seconds} / on () group_left () ({requests} > 0)"


def time_in(models: ModelScope, phase: Phase) -> str:
    return engine_time(models, phase) if phase in INSIDE else f"sum({outside(models, phase)})"


def quantile(
    scope: QueryScope, share: float, metric: c.Metric = c.FIRST_TOKEN, match: str = ""
) -> str:
    # With no requests the result is NaN, which the comparison drops.
    return f"histogram_quantile({share}, {scope.per('le').rate(metric, match, '_bucket')}) >= 0"


def quantiles(scope: QueryScope) -> dict[str, str]:
    return {f"p{share}": quantile(scope, share / 100) for share in (50, 95, 99)}


def mean(scope: QueryScope, histogram: c.Metric) -> str:
    return ratio(*(scope.rate(histogram, suffix=suffix) for suffix in ("_sum", "_count")))


def hit_ratio(scope: QueryScope, source: str) -> str:
    return ratio(scope.rate(c.PROMPT_TOKENS, f'source="{source}"'), scope.rate(c.PROMPT_TOKENS))


def prefill_speed(scope: QueryScope) -> str:
    """Tokens computed for each second that a request spent in prefill."""
    seconds = scope.rate(c.PHASE_SECONDS, one_of([Phase.PREFILL]))
    return ratio(scope.rate(c.FINISHED_COMPUTED_TOKENS), seconds)


def failures(scope: QueryScope, metric: c.Metric) -> str:
    """The share of each outcome but ok."""
    return for_each(scope.per("outcome").rate(metric, 'outcome!="ok"'), scope.rate(metric))


def phase_limit(scope: QueryScope, phase: Phase) -> str:
    return scope.limit(c.BUDGET_PHASE, f'phase="{phase}"')
