"""A cold start in words and in JSON."""

from collections.abc import Iterator
from typing import Any

from ttft_exporter.attribution.report import Report
from ttft_exporter.attribution.starts import ColdStart
from ttft_exporter.outputs.layout import clock
from ttft_exporter.text import duration


def start_json(start: ColdStart) -> dict[str, Any]:
    return {
        "seconds": start.seconds,
        "steps": {"other": start.seconds},
        "estimated": ["seconds"] if start.estimated else None,
    }


def cold_starts(report: Report) -> Iterator[str]:
    for start in report.cold_starts:
        estimate = " (estimate)" if start.estimated else ""
        yield (
            f"Cold start: {duration(start.seconds)}{estimate} from process start to first answer, "
            f"ready at {clock(start.ready_at)} UTC. It is in no request's TTFT at the engine."
        )
