"""The gateway's vantage, from its own TTFT histogram.

A gateway is joined to a model's sidecars on the `group_by` labels and the model's name, and on
nothing looser: a wrong join would blame the wrong service.
"""

from collections.abc import Callable
from typing import NamedTuple

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Gateway
from ttft_exporter.diagnosis.pressure import MOSTLY
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    UNSEEN_FOR,
    Group,
    Grouping,
    Rule,
    block,
    by,
    either,
    group,
    labelled,
    last_minute,
    lately,
    on,
    over_time,
    per,
    record,
)
from ttft_exporter.model.phases import Phase

# Beyond these, the gateway and the engines are not counting the same requests.
SAME_REQUESTS = (0.8, 1.25)
# A request that waited for a replica is seen only at its first token or, by some, at its end.
COLD_FOR = "3m"


class GatewayMetric(NamedTuple):
    name: str
    model_label: str
    matcher: str = ""

    def series(self, suffix: str, *matchers: str) -> str:
        chosen = ", ".join(filter(None, (self.matcher, *matchers)))
        return f"{self.name}_{suffix}{{{chosen}}}" if chosen else f"{self.name}_{suffix}"

    def named(self, query: str) -> str:
        """With the model's name where the sidecar has it."""
        copy = f'"model_name", "$1", "{self.model_label}", "(.+)"'
        return f"label_replace({block(query)}, {copy})"


HISTOGRAMS = {
    Gateway.LITELLM: GatewayMetric("litellm_llm_api_time_to_first_token_metric", "model"),
    Gateway.ENVOY: GatewayMetric(
        "gen_ai_server_time_to_first_token_seconds", "gen_ai_request_model"
    ),
    # Without streaming, its TTFT is the whole response's time.
    Gateway.LLM_D: GatewayMetric(
        "llm_d_epp_request_ttft_seconds", "target_model_name", 'streaming="true"'
    ),
    Gateway.DYNAMO: GatewayMetric("dynamo_frontend_time_to_first_token_seconds", "model"),
}
_VANTAGE = {"serving_role": "both", "vantage": "gateway"}


def groups(s: Grouping) -> list[Group]:
    return [group("gateways", s.monitoring.interval, vantage(s) + phases(s) + verdict(s))]


def verdict(s: Grouping) -> list[Rule]:
    """A gateway has no tail of its own, so only a phase that is most of the mean is named."""
    mostly = f"{n.GATEWAY_PHASE_MEAN} >= ignoring (phase) group_left () {MOSTLY} * {n.GATEWAY_MEAN}"
    slow = f'{n.RECENT_BREACHES}{{vantage="gateway"}} > 0'
    joined = f"({slow})\n* {on(*s.model)} group_left (phase)\n({mostly})"
    named = f"group {by(*s.judged, 'phase')} {block(joined)}"
    return [record(n.PLAIN_VERDICT, named, basis="mean")]


def vantage(s: Grouping) -> list[Rule]:
    """Adds `vantage="gateway"` to the series that burn and the error budget are built on."""
    model = on(*s.model)
    # A gateway does not know a prompt's size, so it is held to the loosest of a model's budgets.
    engines = f'max {by(*s.model, "budget")} ({n.BUDGET}{{vantage="engine"}})'
    allowed = f'max {by(*s.model, "budget")} ({n.ALLOWED}{{vantage="engine"}})'
    seen = _first(s, lambda h: _summed(s, h, h.series("count")))

    def remembered(name: str, now: str) -> str:
        """The sidecars go when a service scales to zero, and their budget is needed just then."""
        return f"{now}\nor {model} last_over_time({name}[1h])"

    budget = f"topk {by(*s.model)} (1, {remembered(n.GATEWAY_BUDGET, engines)})"
    on_budget = f"* {model} group_right () ({n.GATEWAY_BUDGET} * 0 + 1)"
    of_vantage = '{vantage="gateway"}'
    return [
        record(n.GATEWAY_BUDGET, f"{budget}\nand {model} {block(seen)}"),
        record(
            n.GATEWAY_ALLOWED,
            f"{block(remembered(n.GATEWAY_ALLOWED, allowed))}\nand {n.GATEWAY_BUDGET}",
        ),
        record(n.GATEWAY_RATE, _rate(s, "count")),
        record(n.GATEWAY_SECONDS, _rate(s, "sum")),
        record(n.GATEWAY_BOUNDS, _bounds(s)),
        record(n.BUDGET, n.GATEWAY_BUDGET, **_VANTAGE),
        record(n.ALLOWED, n.GATEWAY_ALLOWED, **_VANTAGE),
        record(n.JUDGED_RATE, f"{n.GATEWAY_RATE}\n{on_budget}", **_VANTAGE),
        record(
            n.CERTAIN_RATE,
            f"{block(_first(s, lambda h: _breaches(s, h)))}\n{on_budget}",
            **_VANTAGE,
        ),
        record(n.BREACH_RATE, n.CERTAIN_RATE + of_vantage, **_VANTAGE),
        record(n.JUDGED_NOW, n.JUDGED_RATE + of_vantage, **_VANTAGE),
        record(n.BREACH_NOW, n.BREACH_RATE + of_vantage, **_VANTAGE),
    ]


def phases(s: Grouping) -> list[Rule]:
    """The gateway's mean less the engines': `cold_start` while no replica is ready."""
    model, whole = by(*s.model), '{serving_role="both"}'
    cold = f"{on(*s.model)} present_over_time({n.GATEWAY_COLD}[{COLD_FOR}])"
    seconds, count = (
        s.recent_rate(f"{c.FIRST_TOKEN}_sum", s.pool),
        n.FIRST_TOKEN_RATE,
    )
    engine_mean = f"sum {model} {block(per(seconds, count + whole))}"
    gap = f"{n.GATEWAY_SECONDS} - {n.GATEWAY_RATE} * {engine_mean}"
    low, high = SAME_REQUESTS
    # The time in a replica that is not scraped would be taken for the gateway's.
    alike = f"{n.GATEWAY_COVERAGE} >= {low} <= {high} unless {on(*s.model)} {n.UNSCRAPED}"
    requests = over_time(n.GATEWAY_RATE, "5m")
    breaches = f'sum {model} ({n.CERTAIN_RATE}{{vantage="gateway"}})'
    # One minute's gap can be negative, since the two sides count at different moments.
    unsettled = f"sum_over_time({n.GATEWAY_PHASE_RATE}[5m])"
    return [
        record(n.GATEWAY_MEAN, per(over_time(n.GATEWAY_SECONDS, "5m"), requests)),
        record(
            n.GATEWAY_COVERAGE, per(requests, f"sum {model} ({over_time(count + whole, '5m')})")
        ),
        record(n.GATEWAY_COLD, _no_ready_replica(s)),
        record(
            n.GATEWAY_PHASE_RATE,
            f"{block(gap)}\n* {on(*s.model)} group_right ()\n"
            + block(
                either(
                    labelled(
                        f"group {model} ({n.GATEWAY_RATE} and {cold})", phase=Phase.COLD_START
                    ),
                    labelled(f"group {model} ({alike} unless {cold})", phase=Phase.GATEWAY),
                )
            ),
        ),
        record(n.GATEWAY_PHASE_MEAN, f"{block(per(unsettled, requests, 'phase'))} >= 0"),
        record(n.COLD_REQUEST_RATE, f"({breaches} and {cold}) or 0 * {n.GATEWAY_RATE}"),
        record(
            n.COLD_START_SHARE,
            per(over_time(n.COLD_REQUEST_RATE, "1h"), over_time(n.GATEWAY_RATE, "1h")),
        ),
    ]


def _no_ready_replica(s: Grouping) -> str:
    """It takes a sign: one failed scrape, or a rule that runs late, also hides a ready replica."""
    model = on(*s.model)
    ready = f'{n.REPLICAS}{{state=~"ready|stalled|unreadable"}}'
    signs = f"{n.REPLICAS} or {n.GATEWAY_RATE} == 0"
    suspected = either(
        f"{n.GATEWAY_BUDGET} and {model} ({signs})",
        f'{n.GATEWAY_BUDGET} and {on(*s.place)} {n.REPLICAS}{{model_name=""}}',  # a successor
    )
    serving_unseen = f"{lately(n.UNSCRAPED, UNSEEN_FOR)} and {model} {n.GATEWAY_RATE} > 0"
    unserved = f"{block(suspected)}\nunless {model} {block(either(ready, serving_unseen))}"
    return f"group {by(*s.model)} {block(unserved)}"


def _first(s: Grouping, query: Callable[[GatewayMetric], str]) -> str:
    """A model behind several gateways is seen by the one that is listed first."""
    queries = (query(HISTOGRAMS[gateway]) for gateway in s.monitoring.gateways)
    return f"\nor {on(*s.model)}\n".join(queries)


def _summed(s: Grouping, histogram: GatewayMetric, query: str, *labels: str) -> str:
    inner = f"sum {by(*s.place, histogram.model_label, *labels)} {block(query)}"
    return f"sum {by(*s.model, *labels)} ({histogram.named(inner)})"


def _rate(s: Grouping, suffix: str) -> str:
    rate = _first(s, lambda h: _summed(s, h, last_minute(h.series(suffix))))
    return f"{block(rate)}\nand {on(*s.model)} {n.GATEWAY_BUDGET}"


def _bounds(s: Grouping) -> str:
    """Each finite `le` at or above the budget, however it is spelled, with its value.

    PromQL cannot read a label as a number, but the top quantile of a lone bucket is its bound.
    """
    buckets = _first(s, lambda h: _summed(s, h, h.series("bucket", 'le!="+Inf"'), "le"))
    lone = (
        f'label_replace(group {by(*s.model, "le")} {block(buckets)}, "bound", "$1", "le", "(.+)")'
    )
    values = f"histogram_quantile(1, {block(lone + chr(10) + 'or ' + labelled(lone, le='+Inf'))})"
    named = f'max {by(*s.model, "le")} (label_replace({values}, "le", "$1", "bound", "(.+)"))'
    return f"{named}\n>= {on(*s.model)} group_left () {n.GATEWAY_BUDGET}"


def _breaches(s: Grouping, histogram: GatewayMetric) -> str:
    """The requests beyond the first bound that is not below the budget."""
    buckets, count = histogram.series("bucket"), histogram.series("count")
    # A bucket that was just renamed, as 1 is to 1.0 by Prometheus 3, has too low a rate.
    samples = (f"count_over_time({series}[3m])" for series in (buckets, count))
    whole = " == ignoring (le) group_left () ".join(samples)
    beyond = f"{block(last_minute(count))}\n- ignoring (le) group_right ()\n" + block(
        f"{block(last_minute(buckets))}\nand {whole}"
    )
    by_bound = _summed(s, histogram, beyond, "le")
    usable = f"{by_bound}\nand {on(*s.model, 'le')} {n.GATEWAY_BOUNDS}"
    return f"clamp_min(max {by(*s.model)} {block(usable)}, 0)"
