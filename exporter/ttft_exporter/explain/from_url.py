"""Watches a live engine or sidecar."""

import contextlib
import math
import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence

from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.replicas import ReplicaReplays
from ttft_exporter.model.errors import UnreadableError, naming
from ttft_exporter.model.readings import Poll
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
    apart: bool = False,
) -> Observed:
    """Of all the config's engines. `apart`: each gets its own report."""
    engines = [only_pod(engine) for engine in config.engines]
    replays = ReplicaReplays(engines, config, own_budgets=own_budgets, apart=apart, slices=slices)
    pollers, shown = list(map(EnginePoller, engines)), [str(e.address) for e in engines]
    polls, began, had_read = _polls(pollers, window, window), dict[int, float](), False
    with contextlib.suppress(*ends_early_on), contextlib.closing(polls):
        for index, poll in polls:
            (replay := replays.each[index]).take(poll)
            if not had_read and (had_read := all(each.readings for each in replays.each)):
                on_first_read()
            waited = poll.at + poll.took - began.setdefault(index, poll.at)
            if not replay.readings and waited >= GIVE_UP_SECONDS:
                with naming(shown[index]):
                    raise UnreadableError(replay.problem)
    return _noted(replays.conclude(shown), pollers)


def watch_url(
    config: Config, window: float, *, own_budgets: bool, apart: bool = False
) -> Iterator[Report]:
    """A report on the last `window` seconds after every round of polls, for ever."""
    engines = [only_pod(engine) for engine in config.engines]
    replays = ReplicaReplays(engines, config, own_budgets=own_budgets, apart=apart, horizon=window)
    pollers, polled = list(map(EnginePoller, engines)), set[int]()
    for count, (index, poll) in enumerate(_polls(pollers, window, math.inf), 1):
        replays.each[index].take(poll)
        polled.add(index)
        if len(polled) == len(pollers) and count % len(pollers) == 0:
            yield _noted(replays.observed(), pollers).report


def _polls(
    pollers: Sequence[EnginePoller], window: float, seconds: float
) -> Generator[tuple[int, Poll], None, None]:
    """With the number of its poller. Each has a thread, so that one that hangs delays no other."""
    stop, interval = threading.Event(), _interval(window)
    if len(pollers) == 1:
        yield from ((0, poll) for poll in pollers[0].polls(interval, stop, seconds))
        return
    arrived = queue.Queue[tuple[int, Poll] | None](len(pollers))

    def follow(index: int) -> None:
        try:
            for poll in pollers[index].polls(interval, stop, seconds):
                arrived.put((index, poll))
        finally:
            arrived.put(None)

    for index in range(len(pollers)):
        threading.Thread(target=follow, args=(index,), daemon=True).start()
    try:
        for _ in pollers:
            yield from iter(arrived.get, None)
    finally:
        stop.set()


def _noted(observed: Observed, pollers: Sequence[EnginePoller]) -> Observed:
    return observed.noting(*dict.fromkeys(note for poller in pollers for note in poller.notes()))


def _interval(window: float) -> float:
    return max(min(POLL_SECONDS, window / MIN_POLLS), 0.1)
