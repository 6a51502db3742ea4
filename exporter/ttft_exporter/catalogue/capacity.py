"""What the sidecar's model of its engine says that the replica can serve."""

from ttft_exporter.catalogue.metric import MODEL, section

_define = section("Capacity")
CAPACITY = _define(
    "capacity_requests_per_second",
    "gauge",
    MODEL,
    "An estimate of the most that this replica serves within budget, with today's traffic mix. "
    "Absent when the sidecar cannot tell, as at low load, just after a start, and for separate "
    "prefill and decode pools.",
)
CAPACITY_BOUND = _define(
    "capacity_bound_requests_per_second",
    "gauge",
    (*MODEL, "bound"),
    "The `low` and the `high` bound of that estimate. In reruns, they held the truth about seven "
    "times in eight.",
)
CAPACITY_INFO = _define(
    "capacity_info",
    "gauge",
    (*MODEL, "limit", "advice"),
    "1 beside ttft_capacity_requests_per_second. `limit` is what runs out first: slots, kv_cache "
    "or compute. `advice` says how far to raise it, as text for people, or is empty.",
)
