"""The recorded series behind each metric, and the rules for those that only dashboards read."""

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard.standings import standings
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    SLOW_SECONDS,
    Group,
    Grouping,
    block,
    by,
    group,
    on,
    record,
)
from ttft_exporter.model.phases import Phase

SIDECARS = "fleet:ttft_exporter_build_info:count"
READY_AT = "model:ttft_engine_ready_timestamp_seconds:max"

_SHARED = {
    c.ATTRIBUTED.name: n.ATTRIBUTED_RATE,
    c.PHASE_SECONDS.name: n.PHASE_RATE,
    c.PREEMPTIONS.name: n.PREEMPTION_RATE,
    c.PROMPT_TOKENS.name: n.PROMPT_TOKEN_RATE,
    c.OUTPUT_TOKENS.name: n.OUTPUT_TOKEN_RATE,
    c.REQUESTS.name: n.OUTCOME_RATE,
    f"{c.FIRST_TOKEN}_bucket": n.TTFT_BUCKETS,
}
_OWN = (
    (c.FINISHED_PROMPT_TOKENS, ""),
    (c.FINISHED_COMPUTED_TOKENS, ""),
    (c.FINISHED_OUTPUT_TOKENS, ""),
    (c.SIZED_SECONDS, ""),
    (c.SIZED_REQUESTS, ""),
    (c.GPU_WATCHED, ""),
    (c.GPU_SLOWED, ""),
    (c.INTER_TOKEN, "_sum"),
    (c.INTER_TOKEN, "_count"),
    (c.REQUEST_DURATION, "_bucket"),
    (c.PROBE_FIRST_TOKEN, "_count"),
    (c.PROBE_PHASE_SECONDS, ""),
    (c.PROBE_REQUESTS, ""),
)
# One is added up over time and divided by the other, so both must be recorded at the same moments.
_SLOW = (c.SLOW_PHASE_SECONDS, c.SLOW_REQUESTS)

# How each gauge adds up over replicas.
LEVELS = {c.WAITING: "sum", c.RUNNING: "sum", c.KV_USAGE: "max"}
LIMITS = {
    c.BUDGET: n.BUDGET,
    c.BUDGET_TARGET: n.ALLOWED,  # 1 less the target
    c.BUDGET_PHASE: "model:ttft_budget_phase_seconds:min",
    c.BUDGET_PER_TOKEN: "model:ttft_budget_per_token_seconds:min",
}


def rate_of(metric: c.Metric, suffix: str = "") -> str:
    operation = "increase5m" if metric in _SLOW else "rate5m"
    own = f"model:{metric.name.removesuffix('_total')}{suffix}:{operation}"
    return _SHARED.get(f"{metric}{suffix}", own)


def level_of(gauge: c.Metric) -> str:
    return f"model:{gauge}:{LEVELS[gauge]}"


def dashboard_rule_groups(monitoring: Monitoring) -> list[Group]:
    s = Grouping(monitoring)

    def kept(metric: c.Metric, suffix: str = "") -> tuple[str, ...]:
        labels = (label for label in metric.labels if label != "target")
        return (*s.place, *labels, *(["le"] if suffix == "_bucket" else []))

    def limit(gauge: c.Metric, *matchers: str) -> str:
        """On each model that is judged against a budget of that name."""
        budget = (*s.place, "budget")
        tightest = f"min {by(*budget)} ({s.raw(gauge, *matchers)})"
        return f"0 * {n.BUDGET}\n+ {on(*budget)} group_left ()\n{tightest}"

    ready_at = (
        f"{s.raw(c.ENGINE_INFO)}\n* ignoring (model_name, serving_role, engine) group_left ()"
    )
    levels = [
        record(SIDECARS, f"count {by(*s.place)} ({s.raw(c.BUILD_INFO)})"),
        record(READY_AT, f"max {by(*s.model)} {block(f'{ready_at} {s.raw(c.READY_AT)}')}"),
        record(LIMITS[c.BUDGET_PER_TOKEN], limit(c.BUDGET_PER_TOKEN)),
        *(
            record(LIMITS[c.BUDGET_PHASE], limit(c.BUDGET_PHASE, f'phase="{phase}"'), phase=phase)
            for phase in (Phase.QUEUE, Phase.PREFILL)
        ),
        *(record(level_of(m), f"{how} {by(*kept(m))} ({s.raw(m)})") for m, how in LEVELS.items()),
    ]
    rates = [
        *(record(rate_of(m), f"sum {by(*kept(m))} (increase({s.raw(m)}[5m]))") for m in _SLOW),
        *(record(rate_of(m, end), s.rate(f"{m}{end}", kept(m, end))) for m, end in _OWN),
    ]
    return [
        group("standings", monitoring.interval, standings(s)),
        group("dashboards", SLOW_SECONDS, levels),
        group("dashboard-rates", SLOW_SECONDS, rates),
    ]
