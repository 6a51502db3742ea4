"""What the sidecar concludes, for alerts to repeat."""

from ttft_exporter.catalogue.metric import JUDGED, MODEL, section

_define = section("Verdicts")
VERDICT = _define(
    "verdict_seconds",
    "gauge",
    (*JUDGED, "phase", "cause", "advice", "basis", "doubt"),
    "What `explain` says of the last 5 minutes, if the budget was in trouble in them. The value is "
    "the time that requests lost to the phase, so it adds up over replicas and the largest is "
    "guilty. `target` is empty except for a probe. `advice` is text for people and may change.",
)
BUCKET_ADVICE = _define(
    "bucket_advice_info",
    "gauge",
    (*MODEL, "advice"),
    "1 while a budget lies between two of the engine's bucket bounds, so that its breaches are "
    "estimated. `advice` gives the flag that makes them exact, as text for people.",
)
