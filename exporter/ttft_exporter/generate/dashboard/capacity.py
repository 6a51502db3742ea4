"""The budget dashboard's row on capacity."""

from ttft_exporter.capacity.outlook import SPARE
from ttft_exporter.diagnosis.sizing.wording import LIMIT_WORDS
from ttft_exporter.generate.dashboard import styles, verdicts
from ttft_exporter.generate.dashboard.causes import HEIGHT
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, Text, graph, tile
from ttft_exporter.generate.dashboard.scopes import ModelScope
from ttft_exporter.generate.rules import names as n

_GAPS = "There is no estimate at low load, just after a start, or for prefill and decode pools."


def row(models: ModelScope) -> Row:
    def total(name: str) -> str:
        return f"sum({models.select(name)})"

    def of_all(name: str) -> str:
        """Absent while a cluster has no estimate, since the sum would then be too low."""
        lacking = f"{models.select(n.SERVING)} unless {models.select(name)}"
        return f"{total(name)} unless on () ({lacking})"

    load = graph(
        About(
            "Offered load and capacity (estimate)",
            "Offered load counts every request that arrives, served or not. Capacity is the most "
            f"that the ready replicas serve within budget. {_GAPS} Bad: the load is close to it.",
            "reqps",
            "No request was seen.",
        ),
        {"offered": total(n.OFFERED), "capacity": of_all(n.CAPACITY)},
        {"capacity": styles.LIMIT},
        width=3,
    )
    replicas = graph(
        About(
            "Replicas needed (estimate) and ready",
            f"Enough to leave {SPARE:.0%} headroom at the peak of the last 10 minutes. {_GAPS} "
            "Bad: more are needed than are ready.",
            "none",
            "No ready replica was seen.",
        ),
        {"ready": total(n.SERVING), "needed": of_all(n.REPLICAS_NEEDED)},
        {"needed": styles.LIMIT},
        width=3,
    )
    limit = verdicts.of_worst_pool(models, models.select(n.CAPACITY_LIMIT), "limit", "advice")
    for name, text in LIMIT_WORDS.items():
        limit = f'label_replace({limit}, "words", "{text}", "limit", "{name}")'
    first = tile(
        About(
            "What runs out first? (estimate)",
            "The limit that most replicas would reach first, and how far to raise it. Bad: "
            "raising any other limit, which adds no capacity.",
            "none",
            "No estimate",
        ),
        {
            "A replica runs out of {{words}} first. {{advice}}": limit,
            _GAPS: f"vector(1) unless on () {models.select(n.CAPACITY_LIMIT)}",
        },
        text=Text.SENTENCES,
        width=2,
    )
    return Row("Capacity: how much more load fits?", [Line(HEIGHT, [load, replicas, first])])
