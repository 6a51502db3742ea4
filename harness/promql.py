"""What the usual PromQL gives on the same scrapes, worked out by its documented formulas."""

import itertools
import math
import re
from collections import Counter

TTFT = "time_to_first_token_seconds"
SUBTRACTED = ("request_queue_time_seconds", "request_prefill_time_seconds")
_SAMPLE = re.compile(
    rf"^vllm:((?:{'|'.join((TTFT, *SUBTRACTED))})_(?:sum|count|bucket))\{{(.*)\}} (\S+)$", re.M
)


def samples(body):
    found = Counter()
    for name, labels, value in _SAMPLE.findall(body):
        bound = re.search(r'\ble="([^"]+)"', labels)
        found[name, float(bound[1]) if bound else None] += float(value)
    return found


def increase(scrapes):
    """Like increase(), less its extrapolation: a fall is a reset."""
    total = Counter()
    for earlier, later in itertools.pairwise(scrapes):
        for key, value in later.items():
            total[key] += value - earlier[key] if value >= earlier[key] else value
    return total


def subtracted_overhead(risen):
    """Mean TTFT less mean queue less mean prefill."""
    counts = [risen[f"{name}_count", None] for name in (TTFT, *SUBTRACTED)]
    if not all(counts):
        return None
    ttft, queue, prefill = (
        risen[f"{name}_sum", None] / count
        for name, count in zip((TTFT, *SUBTRACTED), counts, strict=True)
    )
    return ttft - queue - prefill


def histogram_quantile(share, risen):
    rank, low, below = share * risen[f"{TTFT}_count", None], 0.0, 0.0
    for bound, count in _buckets(risen):
        if count >= rank:
            return (
                low if math.isinf(bound) else low + (bound - low) * (rank - below) / (count - below)
            )
        low, below = bound, count
    return math.nan


def _buckets(risen):
    return sorted((bound, n) for (name, bound), n in risen.items() if name == f"{TTFT}_bucket")
