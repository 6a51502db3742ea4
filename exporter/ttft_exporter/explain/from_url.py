"""Watches a live engine or sidecar."""

import contextlib
import math
import threading
from collections.abc import Callable, Iterator

from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.errors import UnreadableError, naming
from ttft_exporter.sources.engine_poller import EnginePoller, only_pod

POLL_SECONDS = 1.0
MIN_POLLS = 5
GIVE_UP_SECONDS = 1.5


def explain_url(
    config: Config, window: float, *, own_budgets: bool, on_first_read: Callable[[], None]
) -> Report:
    return observe_url(config, window, own_budgets=own_budgets, on_first_read=on_first_read).report


def observe_url(
    config: Config,
    window: float,
    *,
    own_budgets: bool,
    on_first_read: Callable[[], None],
    ends_early_on: tuple[type[BaseException], ...] = (),
    slices: int = MAX_SLICES,
) -> Observed:
    engine = only_pod(config.engines[0])
    replay = Replay(
        engine, config, own_budgets=own_budgets, expects_records=engine.keeps_records, slices=slices
    )
    poller = EnginePoller(engine)
    polls = poller.polls(_interval(window), threading.Event(), window)
    with naming(str(engine.address)):
        began = None
        with contextlib.suppress(*ends_early_on):
            for poll in polls:
                began, had_read = began or poll.at, replay.readings
                replay.take(poll)
                if replay.readings and not had_read:
                    on_first_read()
                if not replay.readings and poll.at + poll.took - began >= GIVE_UP_SECONDS:
                    raise UnreadableError(replay.problem)
        return replay.conclude().noting(*poller.notes())


def watch_url(config: Config, window: float, *, own_budgets: bool) -> Iterator[Report]:
    """A report on the last `window` seconds after every poll, for ever."""
    engine = only_pod(config.engines[0])
    replay = Replay(
        engine,
        config,
        own_budgets=own_budgets,
        expects_records=engine.keeps_records,
        horizon=window,
    )
    poller = EnginePoller(engine)
    for poll in poller.polls(_interval(window), threading.Event(), math.inf):
        replay.take(poll)
        yield replay.observed().noting(*poller.notes()).report


def _interval(window: float) -> float:
    return max(min(POLL_SECONDS, window / MIN_POLLS), 0.1)
