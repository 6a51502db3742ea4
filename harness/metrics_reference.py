"""Writes docs/metrics.md from the catalogue. `make generate` runs this."""

from harness.paths import ROOT
from ttft_exporter import catalogue

PATH = ROOT / "docs" / "metrics.md"
INTRODUCTION = """\
# Metrics

<!-- Made by `make generate` from exporter/ttft_exporter/catalogue/. -->

Values come from the last background poll; a scrape never waits for an engine. What an engine does
not report has no series. While it cannot be read, its gauges vanish and its counters stand still.

*Model* stands for the labels `target` (the engine's name, by default host:port), `model_name` and
`serving_role` (`both`, `prefill` or `decode`). `vantage` is `engine`, or `client` for a probe.
Names in brackets are vLLM's.
"""


def reference():
    lines = [INTRODUCTION]
    for title, metrics in catalogue.SECTIONS.items():
        lines += [f"## {title}\n", "| Name | Type | Labels | Meaning |", "|---|---|---|---|"]
        for metric in metrics:
            labels = ", ".join(f"`{label}`" for label in metric.labels)
            labels = labels.replace("`target`, `model_name`, `serving_role`", "*model*")
            lines.append(f"| `{metric.name}` | {metric.kind} | {labels} | {metric.help} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PATH.write_text(reference())
