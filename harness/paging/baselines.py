"""The alerts that people write on the engine's own buckets, at a 95% target."""

from bisect import bisect_left

from harness.simulators.vllm_metrics import TTFT, TTFT_BOUNDS

P95, P95_FOR_5M, STANDARD_BURN = ALERTS = ("PlainP95", "PlainP95For5m", "StandardBurn")
TITLES = {P95: "Plain p95", P95_FOR_5M: "Plain p95, `for: 5m`", STANDARD_BURN: "Standard burn"}
_BUCKET, _BUDGET = f"vllm:{TTFT}_bucket", "baseline_budget_seconds"
_BURNS = (("1h", "5m", 14.4), ("6h", "30m", 6))


def samples(rank, budget):
    """Only the bounds on either side of the budget bear on these alerts.

    A burn alert needs one bound to stand for the budget, and gets the nearest.
    """
    above = bisect_left(TTFT_BOUNDS, budget)
    nearest = min(above - 1, above, key=lambda index: abs(TTFT_BOUNDS[index] - budget))
    yield _BUDGET, {}, budget
    for index in (above - 1, above, len(TTFT_BOUNDS) - 1):
        labels = {"le": str(TTFT_BOUNDS[index]).replace("inf", "+Inf")}
        labels |= {"nearest": "true"} if index == nearest else {}
        yield _BUCKET, labels, sum(n for i, n in rank.buckets[TTFT].items() if i <= index)


def group():
    p95 = (
        f"histogram_quantile(0.95, sum by (namespace, le) (rate({_BUCKET}[5m]))) "
        f"> on (namespace) max by (namespace) ({_BUDGET})"
    )
    burn = " or ".join(
        f"({_burning(short, factor)} and {_burning(long, factor)})"
        for long, short, factor in _BURNS
    )
    rules = [
        {"alert": P95, "expr": p95},
        {"alert": P95_FOR_5M, "expr": p95, "for": "5m"},
        {"alert": STANDARD_BURN, "expr": burn},
    ]
    return {"name": "baselines", "rules": rules}


def _burning(window, factor):
    within, every = (
        f"sum by (namespace) (rate({_BUCKET}{{{matcher}}}[{window}]))"
        for matcher in ('nearest="true"', 'le="+Inf"')
    )
    return f"1 - {within} / {every} > {factor} * 0.05"
