"""The tour in simulated time: the demo's engine and traffic, and the sidecar's own code."""

from collections import deque

import pytest

from ttft_exporter.capacity.outlook import SPARE
from ttft_exporter.capacity.remedies import Lever
from ttft_exporter.demo import tour
from ttft_exporter.demo.engine import MODEL
from ttft_exporter.demo.engine_metrics import EngineMetrics
from ttft_exporter.demo.live import LOAD_SECONDS, config_for
from ttft_exporter.demo.scheduler import Hardware, Request, Scheduler
from ttft_exporter.demo.traffic import SYSTEM_PROMPT, Questions
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.readings import Poll
from ttft_exporter.monitor.pipeline import Pipeline
from ttft_exporter.sidecar.capacities import EVERY_SECONDS
from ttft_exporter.sidecar.monitor import SidecarMonitor

BEGAN, URL = 1_800_000_000.0, "127.0.0.1:8000"


class SimulatedStage:
    def __init__(self, seed=1):
        self.at, self.slots, self.questions = BEGAN, [], Questions(seed)
        self.monitor = SidecarMonitor(config_for(URL, tour.FIRST_SLOTS), BEGAN)

    def start_engine(self, slots):
        self.slots.append(slots)
        self.scheduler, self.metrics = Scheduler(Hardware(slots)), EngineMetrics(MODEL, self.at)
        self.arrivals, self.ready_at = deque(), self.at + LOAD_SECONDS
        self.engine_at = self.ready_at
        self.monitor.config = config = config_for(URL, slots)
        self.pipeline = Pipeline(
            config.engines[0], self.monitor, in_sidecar=True, expects_records=False
        )

    def send(self, per_second, seconds):
        for question in self.questions.between(self.at, self.at + seconds, per_second):
            prompt = f"{SYSTEM_PROMPT} {question.text}".split()
            self.arrivals.append(Request(prompt, question.max_tokens, question.at))
        self.at += seconds
        while self.engine_at < self.at:
            self.step()
        if self.at < self.ready_at:
            self.pipeline.take(Poll(self.at, None, error="connection refused", refused=True))
        else:
            self.pipeline.take(Poll(self.at, 200, self.metrics.text().decode()))
        if (self.at - BEGAN) % EVERY_SECONDS == 0:
            self.monitor.refresh_outlooks(self.at)

    def step(self):
        while self.arrivals and self.arrivals[0].arrived_at <= self.engine_at:
            self.scheduler.enqueue(self.arrivals.popleft(), self.engine_at)
        self.engine_at += self.scheduler.begin_step(self.engine_at)
        self.metrics.observe_step(self.scheduler, self.scheduler.end_step(), self.engine_at)

    def now(self):
        return self.at

    def report(self, since):
        return self.monitor.report(since, self.at)


def test_the_tour_warns_breaks_applies_the_sidecars_remedy_and_recovers():
    shown = list(tour.tour(stage := SimulatedStage()))
    titles, (start, busy, incident, restart, recovery) = shown[::2], shown[1::2]
    (busy,), (incident,), (recovery,) = busy.models, incident.models, recovery.models
    remedy = incident.outlook.remedies[0]

    assert [len(report.cold_starts) for report in (start, restart)] == [1, 1]
    assert (busy.verdict.within_budget, busy.outlook.headroom.ratio < SPARE) == (True, True)
    assert "headroom" in busy.verdict.advice
    assert (incident.verdict.within_budget, incident.verdict.cause) == (False, Cause.SLOTS_FULL)
    assert (remedy.lever, stage.slots) == (Lever.SLOTS, [remedy.before, remedy.after])
    assert f"with {remedy.after} slots" in titles[3]
    assert (recovery.verdict.within_budget, recovery.incidents) == (True, [])
    assert recovery.outlook.headroom.most > 1.15 * busy.outlook.headroom.most
    assert stage.at - BEGAN <= 150


def test_the_tour_stops_and_says_why_if_the_sidecar_gives_no_estimate(monkeypatch):
    monkeypatch.setattr(tour, "PATIENCE_SECONDS", 12)

    with pytest.raises(TtftError, match=r"gave no estimate\. It needs at least 15 polls"):
        list(tour.tour(SimulatedStage()))
