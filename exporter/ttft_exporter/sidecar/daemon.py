"""The sidecar as a process of its own: with files to follow and signals to obey."""

import gc
import itertools
import sys
import threading
from dataclasses import dataclass, replace

from ttft_exporter.config import Config, Records
from ttft_exporter.config.loader import load_config
from ttft_exporter.config.overrides import Overrides
from ttft_exporter.model.errors import ConfigError, TtftError
from ttft_exporter.model.text import printable
from ttft_exporter.plumbing.notices import log
from ttft_exporter.sidecar.access import AccessControl
from ttft_exporter.sidecar.app import Sidecar
from ttft_exporter.sidecar.reload import Reloadable, Reloader
from ttft_exporter.sidecar.signals import Signals

# After each system call a scrape waits this long for each busy thread. Python's default is 5 ms.
QUICK_SWITCH_SECONDS = 0.0005
# But each thread that waits also wakes that often, and a crowd of them would leave no CPU for work.
CROWD_THREADS, CROWD_SWITCH_SECONDS = 32, 0.02
# A collection stops every thread. At Python's default of 700, a flood of spans sets off many.
GC_AFTER_OBJECTS, GC_EVERY_TURNS, TURN_SECONDS = 100_000, 10, 3.0


@dataclass(frozen=True, slots=True)
class Options:
    overrides: Overrides
    config_path: str | None
    web_config_path: str | None
    fallback: bool
    listen: tuple[str, int]
    interval: float


def run(options: Options, signals: Signals) -> None:
    """Until it is told to stop."""
    sidecar, access, reloadables = Sidecar(options.interval), None, []
    if options.web_config_path:
        access = AccessControl(options.web_config_path)
        reloadables.append(Reloadable(access.path, access.load, access.files))
        try:
            reloadables[-1].load()
        except TtftError as error:
            _fall_back(options, error, "only /-/healthy answers")
    reloadables.append(_follow_config(options, sidecar))
    reloader = Reloader(reloadables)
    sidecar.keep("the reloader", reloader.run, reloader.collect)
    signals.on_hangup = reloader.ask
    with sidecar.running(options.listen, access):
        _tune_interpreter_until(signals.stop)


def _tune_interpreter_until(stop: threading.Event) -> None:
    gc.set_threshold(GC_AFTER_OBJECTS)
    for turn in itertools.count(1):
        is_crowd = threading.active_count() > CROWD_THREADS
        sys.setswitchinterval(CROWD_SWITCH_SECONDS if is_crowd else QUICK_SWITCH_SECONDS)
        if stop.wait(TURN_SECONDS):
            return
        if turn % GC_EVERY_TURNS == 0:
            gc.collect()


def _follow_config(options: Options, sidecar: Sidecar) -> Reloadable:
    path = options.config_path

    def read(path: str | None) -> Config:
        return options.overrides.over(load_config(path))

    reloadable = Reloadable(path, lambda: sidecar.apply(read(path)), lambda: [path])
    try:
        reloadable.load()
    except TtftError as error:
        is_file_bad = isinstance(error, ConfigError)  # or else a port for spans is taken
        lost = "the defaults are in force" if is_file_bad else "no spans are received"
        _fall_back(options, error, lost)
        config = read(None if is_file_bad else path)
        try:
            sidecar.apply(config)
        except TtftError:
            sidecar.apply(replace(config, records=Records()))
    return reloadable


def _fall_back(options: Options, error: TtftError, meanwhile: str) -> None:
    if not options.fallback:
        raise error
    log.error("%s; until that is mended, %s", printable(str(error)), meanwhile)
