"""The dashboard's PromQL. It reads the sidecar's own series, so it needs no recording rule."""

from ttft_exporter import catalogue as c

RATE, RANGE = "$__rate_interval", "$__range"
_PLACE = 'cluster=~"$cluster", namespace=~"$namespace"'


def selected(metric: c.Metric, suffix: str = "", extra: str = "") -> str:
    model = 'model_name=~"$model"' if "model_name" in metric.labels else ""
    return f"{metric}{suffix}{{{', '.join(filter(None, [_PLACE, model, extra]))}}}"


def rate(metric: c.Metric, window: str, by: str = "", suffix: str = "", extra: str = "") -> str:
    return f"sum by ({by}) (rate({selected(metric, suffix, extra)}[{window}]))"


def over_budget(breaches: c.Metric, window: str) -> str:
    return f"{rate(breaches, window)} / ({rate(c.BUDGET_REQUESTS, window)} > 0)"


def of_budgets_in_use(gauge: c.Metric) -> str:
    judging = "ignoring (target, model_name, serving_role, vantage)"
    return f"{selected(gauge)} and {judging} ({selected(c.BUDGET_REQUESTS)} > 0)"


def mean_phases(seconds: c.Metric, requests: c.Metric, window: str, phase: str) -> str:
    return f"""{rate(seconds, window, extra=f'phase="{phase}"')} / ({rate(requests, window)} > 0)"""


def guilty_phase(window: str) -> str:
    overrun = rate(c.OVERRUN, window, "phase")
    return f"topk(1, {overrun} > 0) / scalar({rate(c.OVERRUN, window)})"


def ttft_quantile(share: float, window: str) -> str:
    return f"histogram_quantile({share}, {rate(c.FIRST_TOKEN, window, 'le', '_bucket')}) >= 0"


def hit_ratio(window: str) -> str:
    hits = rate(c.PROMPT_TOKENS, window, extra='source="local_cache"')
    return f"{hits} / ({rate(c.PROMPT_TOKENS, window)} > 0)"


def time_per_token(window: str) -> str:
    total, count = (rate(c.INTER_TOKEN, window, suffix=suffix) for suffix in ("_sum", "_count"))
    return f"{total} / ({count} > 0)"
