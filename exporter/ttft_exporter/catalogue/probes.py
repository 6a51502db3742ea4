"""The client's vantage. A probe's `target` is its name."""

from ttft_exporter.catalogue.metric import section

# The last two have one value. Google's managed Prometheus puts its own region in `location`.
PROBE = ("target", "model_name", "location", "probe_location")

_define = section("Probes")
PROBE_FIRST_TOKEN = _define(
    "probe_first_token_seconds",
    "histogram",
    PROBE,
    "From before DNS to the first real token at the client.",
)
PROBE_PHASE_SECONDS = _define(
    "probe_phase_seconds_total",
    "counter",
    (*PROBE, "phase"),
    "The sum of ttft_probe_first_token_seconds by phase. Divide by that histogram's count.",
)
PROBE_REQUESTS = _define(
    "probe_requests_total",
    "counter",
    (*PROBE, "outcome"),
    "Probes by how they ended: ok, error, rejected, timeout, rate_limited or unauthorized.",
)
PROBE_BUFFERED = _define(
    "probe_buffered_total", "counter", PROBE, "Probes whose stream a proxy held back."
)
PROBE_FIRST_REASONING = _define(
    "probe_first_reasoning_token_seconds",
    "histogram",
    PROBE,
    "To the first reasoning token, of probes that the model reasoned about. Absent until one is.",
)
PROBE_FIRST_ANSWER = _define(
    "probe_first_answer_token_seconds",
    "histogram",
    PROBE,
    "To the first token of the answer, of those among them that reached it within max_tokens.",
)
