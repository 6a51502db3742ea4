"""Lines of a scrape, for engines whose metrics are known only from their source."""

import math

from harness.simulators.vllm_metrics import TTFT_BOUNDS


def line(name, value, **labels):
    written = ",".join(f'{label}="{text}"' for label, text in sorted(labels.items()))
    return f"{name}{{{written}}} {float(value)}\n"


def histogram(name, values, bounds=TTFT_BOUNDS, **labels):
    """As in multiprocess mode: the sum comes first, and there is nothing before the first value."""
    if not values:
        return ""
    text = f"# TYPE {name} histogram\n" + line(f"{name}_sum", sum(values), **labels)
    for bound in bounds:
        below = sum(value <= bound for value in values)
        text += line(f"{name}_bucket", below, le="+Inf" if bound == math.inf else bound, **labels)
    return text + line(f"{name}_count", len(values), **labels)


def by(requests, at, moment):
    """Those whose moment of that name has come."""
    return [request for request in requests if getattr(request, moment) <= at]
