"""Counts wakes from sleep mode, given the engine's own totals of sleep and wake calls."""

from ttft_exporter.cold_starts.endpoints import SleepTotals
from ttft_exporter.model.text import counted, duration


class Wakes:
    """A wake may take several calls (weights, then KV cache); a call while awake is none."""

    def __init__(self) -> None:
        self.count, self.seconds = 0, 0.0
        self._totals: SleepTotals | None = None
        self._sleeps = self._calls = self._call_seconds = 0.0

    def start_over(self) -> None:
        """A new process counts from zero."""
        self._totals = SleepTotals()
        self._sleeps = self._calls = self._call_seconds = 0.0

    def observe(self, totals: SleepTotals, *, asleep: bool, counts: bool = True) -> None:
        """Unless it `counts`, a better source is timing the same wakes."""
        earlier, self._totals = self._totals or totals, totals
        if totals == earlier and not (asleep or self._calls):
            return
        rise = SleepTotals(*(now - then for now, then in zip(totals, earlier, strict=True)))
        if min(rise) < 0 or not counts:
            rise = SleepTotals()
        self._sleeps = max(self._sleeps + rise.sleeps, int(asleep))
        self._calls += rise.wake_calls
        self._call_seconds += rise.wake_seconds
        if self._calls and not asleep:
            if wakes := int(min(self._calls, self._sleeps)):
                self.count += wakes
                self.seconds += self._call_seconds
            self._sleeps = self._calls = self._call_seconds = 0.0


def wake_notes(count: float, seconds: float) -> list[str]:
    if not count:
        return []
    mean = duration(seconds / count) + (" on average" if count > 1 else "")
    return [f"{counted(count, 'wake')} from sleep took {mean}."]
