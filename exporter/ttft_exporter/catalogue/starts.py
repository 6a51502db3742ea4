"""Cold starts and wakes."""

from ttft_exporter.catalogue.metric import ENGINE, section

_define = section("Cold starts")
COLD_STARTS = _define("cold_starts_total", "counter", ENGINE, "Starts seen and timed.")
COLD_START_SECONDS = _define(
    "cold_start_seconds_total",
    "counter",
    ENGINE,
    "Their time, from the engine's process start to its first answer.",
)
LAST_COLD_START = _define("last_cold_start_seconds", "gauge", ENGINE, "The last start's time.")
LAST_COLD_START_ESTIMATED = _define(
    "last_cold_start_estimated",
    "gauge",
    ENGINE,
    "1 if that is an estimate, as when it is timed from the first refused poll.",
)
READY_AT = _define(
    "engine_ready_timestamp_seconds", "gauge", ENGINE, "When the last start that was seen ended."
)
LAST_COLD_START_STEP = _define(
    "last_cold_start_step_seconds",
    "gauge",
    (*ENGINE, "step"),
    "The last start by step. They add up to ttft_last_cold_start_seconds.",
)
COLD_START_STEP_SECONDS = _define(
    "cold_start_step_seconds_total",
    "counter",
    (*ENGINE, "step"),
    "ttft_cold_start_seconds_total by step. It follows by up to 30 s where spans are awaited.",
)
COLD_START_PENALTY = _define(
    "last_cold_start_penalty_seconds",
    "gauge",
    ENGINE,
    "An estimate of the extra TTFT of each slow first request after the last start.",
)
STARTING_SINCE = _define(
    "engine_starting_timestamp_seconds",
    "gauge",
    ENGINE,
    "When the start that is in progress began. Absent at other times.",
)
STARTING_STEP = _define(
    "engine_starting_step", "gauge", (*ENGINE, "step"), "1 for the step that such a start is in."
)
FAILED_STARTS = _define(
    "failed_starts_total",
    "counter",
    ENGINE,
    "Starts that failed, or gave way to another without ever answering. From the log or spans.",
)
WAKES = _define("wakes_total", "counter", ENGINE, "Wakes from sleep mode that were timed.")
WAKE_SECONDS = _define("wake_seconds_total", "counter", ENGINE, "Their time.")
