"""The sidecar's own health."""

from ttft_exporter.catalogue.metric import ENGINE, MODEL, section

_define = section("The sidecar itself")
BUILD_INFO = _define("exporter_build_info", "gauge", ("version",), "Always 1.")
POLLS = _define(
    "exporter_polls_total", "counter", (*ENGINE, "result"), "Polls of the engine: ok or failed."
)
POLL_DURATION = _define(
    "exporter_poll_duration_seconds", "gauge", ENGINE, "How long the last poll took."
)
LAST_READ = _define(
    "exporter_last_read_timestamp_seconds", "gauge", ENGINE, "When a poll last gave a reading."
)
DISCARDED = _define(
    "exporter_discarded_requests_total",
    "counter",
    (*MODEL, "reason"),
    "Finished requests left out of the split because the engine's sums were torn, poisoned or "
    "contradictory.",
)
SPANS = _define(
    "exporter_spans_total",
    "counter",
    ("result",),
    "Spans received: matched to a polled request, unmatched, duplicate, invalid, other (not a "
    "request's), unassigned (to any engine) or dropped (too many at once).",
)
SPAN_BATCHES = _define(
    "exporter_span_batches_total",
    "counter",
    ("result",),
    "OTLP requests: accepted, malformed, too_large, unsupported or busy (asked to come again).",
)
FORWARDED = _define(
    "exporter_forwarded_batches_total",
    "counter",
    ("result",),
    "OTLP requests for the collector: sent or dropped.",
)
SOURCE_UP = _define(
    "exporter_source_up",
    "gauge",
    (*ENGINE, "source"),
    "For each optional source that is configured, 1 if its last read worked.",
)
CONFIG_OK = _define(
    "exporter_config_last_reload_successful",
    "gauge",
    (),
    "0 while the config or the web config is bad; the last good one, or the defaults, apply.",
)
WORKER_RESTARTS = _define(
    "exporter_worker_restarts_total", "counter", (), "Threads that died and were started again."
)
