"""A monitor for a command that ends: it keeps as many slices as are asked for, and shows them."""

from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.accounting.history import History
from ttft_exporter.config import Config, Engine
from ttft_exporter.monitor.accounts import Booking, EngineAccount
from ttft_exporter.monitor.monitor import Monitor


class PastMonitor(Monitor):
    def __init__(self, config: Config, history: History) -> None:
        super().__init__(config)
        self._history = history

    def stand_for(
        self, account: EngineAccount, at: float, seconds: float, bookings: Sequence[Booking]
    ) -> None:
        """Lets the last poll speak for a gap that is too long for a live monitor."""
        if status := account.status:
            self._history.note_watched(account.engine.name, status, at, seconds)
            self._history.note_state(account.engine.name, status.state, at, seconds)
        self.book(account, bookings)


def alike_engine(config: Config) -> Engine:
    """What holds for all of the config's engines, for a source that does not say which it is."""
    engines = config.engines or Config().engines
    models, roles = {each.model for each in engines}, {each.serving_role for each in engines}
    return replace(
        engines[0],
        stall_after=max(each.stall_after for each in engines),
        model=engines[0].model if len(models) == 1 else None,
        serving_role=engines[0].serving_role if len(roles) == 1 else None,
        log=None,
    )
