"""Gives each series its model's name and its serving role, where the scrape alone does not."""

from collections.abc import Iterable
from dataclasses import replace

from ttft_exporter.model.readings import UNKNOWN_MODEL, Reading, Record, Role, Series


class Identity:
    """What is configured wins. A role, once detected, is kept while the scrape leaves it open."""

    def __init__(self, model: str | None = None, role: Role | None = None) -> None:
        self._model, self._role = model, role
        self._kind = ""
        self._detected: dict[str, Role] = {}
        self._recorded: Role | None = None

    def learn(self, records: Iterable[Record]) -> None:
        self._recorded = next((record.role for record in records if record.role), self._recorded)

    def of(self, reading: Reading, served_model: str = "") -> Reading:
        if reading.engine != self._kind:
            self._recorded = None if self._kind else self._recorded
            self._kind, self._detected = reading.engine, {}
        every = reading.series.values()
        models = {series.model for series in every}
        self._detected = {model: role for model, role in self._detected.items() if model in models}
        self._detected |= {series.model: series.role for series in every if not series.role_is_open}
        name = None
        if len(models) == 1:
            name = self._model or (served_model if _lacks_a_name(reading) else None)
        named = {key: self._named(series, name) for key, series in reading.series.items()}
        return reading if named == reading.series else replace(reading, series=named)

    def _named(self, series: Series, name: str | None) -> Series:
        role = series.role
        if series.role_is_open:
            role = self._detected.get(series.model) or self._recorded or role
        role, name = self._role or role, name or series.model
        if (name, role) == series.pool:
            return series
        return replace(series, model=name, role=role)


def _lacks_a_name(reading: Reading) -> bool:
    """Its series name no model, or only the folder that the model was loaded from."""
    return any(
        series.model == UNKNOWN_MODEL or dict(key).get("model_name", "").startswith("/")
        for key, series in reading.series.items()
    )
