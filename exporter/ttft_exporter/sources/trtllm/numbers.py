"""A number from one of its JSON entries, if there is a sound one."""

from collections.abc import Mapping
from typing import Any

from ttft_exporter.model.readings import LATEST_TIME


def number_at(entry: Mapping[str, Any], key: str) -> float | None:
    value = entry.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < LATEST_TIME * 1e5 else None
