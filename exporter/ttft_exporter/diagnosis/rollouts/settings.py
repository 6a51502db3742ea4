"""The settings that differ between two sides, as far as the engines show them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import Status


class SettingChange(NamedTuple):
    name: str
    before: str
    after: str


def settings_of(window: Window, pool: Pool) -> dict[str, str]:
    """Where replicas disagree, all their values."""
    values = defaultdict[str, set[str]](set)
    for status in window.engines.values():
        for name, value in _stated(status, pool):
            if value is not None:
                values[name].add(f"{value:,.0f}" if isinstance(value, float | int) else value)
    return {"model": pool.model} | {name: ", ".join(sorted(own)) for name, own in values.items()}


def differing(before: dict[str, str], after: dict[str, str]) -> list[SettingChange]:
    """One that only one side shows is not known to differ."""
    both = (SettingChange(name, before[name], after[name]) for name in before if name in after)
    return [change for change in both if change.before != change.after]


def _stated(status: Status, pool: Pool) -> Iterator[tuple[str, str | float | None]]:
    if pool in status.pools:
        yield "engine", status.engine or None
    schedulers = (
        [s for s in status.reading.series.values() if s.pool == pool] if status.reading else []
    )
    for series in schedulers:
        yield "data_parallel_ranks", max(len(schedulers), len(series.ranks))
        yield from series.settings.items()
        yield "slots", series.slots
        yield "kv_cache_tokens", series.kv_tokens
        yield "prefix_caching", {True: "on", False: "off", None: None}[series.prefix_caching]
