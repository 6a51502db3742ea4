"""The tour's stage in real time: a real sidecar polls the simulated engine over HTTP."""

import time
from dataclasses import replace

from ttft_exporter.config import Config, Engine
from ttft_exporter.demo.engine import SimulatedEngine
from ttft_exporter.demo.scheduler import Hardware
from ttft_exporter.demo.traffic import LoadGenerator
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.sidecar.app import Sidecar

LOAD_SECONDS = 4.0


def config_for(url: str, slots: int) -> Config:
    return Config(engines=(replace(Engine.at(url), slots=slots),))


class LiveStage:
    def __init__(self, sidecar: Sidecar, engine: SimulatedEngine) -> None:
        """`engine` has its port, and has not begun to load."""
        self._sidecar, self._engine = sidecar, engine
        self.send = LoadGenerator(engine.url).send

    def start_engine(self, slots: int) -> None:
        self._engine.stop()
        self._engine = SimulatedEngine(Hardware(slots), LOAD_SECONDS, self._engine.port)
        self._engine.start()
        self._sidecar.apply(config_for(self._engine.url, slots))

    def now(self) -> float:
        return time.time()

    def report(self, since: float) -> Report:
        return self._sidecar.monitor.report(since, time.time())

    def close(self) -> None:
        self._engine.stop()
