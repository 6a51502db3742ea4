"""What a sidecar has seen, in simulated time, and reports of the kinds that people save."""

import math
import random
from dataclasses import replace
from functools import cache

import pytest

from harness.captures import CAPTURES
from harness.drills.scenarios import Scenario
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0
from harness.weeks.made_up import MONDAY, Spell, window_of
from ttft_exporter.config import Config
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Poll

DAY = 86400
# T0 is 22:13:20 UTC, so each fault begins at 22:15:20.
SURGE = Scenario("traffic", begins=120, lasts=40, seconds=156)
HEALTHY = replace(SURGE, fault="none", slots=32, interval=2)


def _polls(scenario, model="llama"):
    return [
        [replace(poll, body=poll.body.replace('"llama"', f'"{model}"')) for poll in polls]
        for polls in scenario.polls()
    ]


def _side_by_side(*services):
    return [[poll for polls in moment for poll in polls] for moment in zip(*services, strict=True)]


SCENES = {
    "healthy": lambda: _polls(HEALTHY),
    "near-capacity": lambda: _polls(replace(SURGE, fault="none", rate=7.2, seconds=240)),
    "start": lambda: [
        [Poll(T0 + second, None, error="connection refused", refused=True)] for second in range(41)
    ],
    "breach": lambda: _polls(SURGE),
    "recovery": lambda: _polls(replace(SURGE, seconds=420)),
    "stall": lambda: _polls(replace(HEALTHY, fault="stall")),
    "outage": lambda: _polls(replace(HEALTHY, fault="restart")),
    "after-outage": lambda: _polls(replace(HEALTHY, fault="restart", lasts=48, seconds=240)),
    "replica-down": lambda: _polls(replace(HEALTHY, fault="restart", replicas=3)),
    "two-models": lambda: _side_by_side(
        _polls(replace(HEALTHY, interval=1), "aya"), _polls(SURGE, "zephyr")
    ),
}


@cache
def watched(scene):
    """The sidecar's monitor, and the time of its last poll."""
    moments = SCENES[scene]()
    sidecar = OfflineSidecar(Config(), T0, name="vllm-0")
    others = [sidecar.watch_too(name=f"vllm-{n}") for n in range(1, len(moments[0]))]
    for polls in moments:
        for take, poll in zip([sidecar.take, *others], polls, strict=True):
            take(poll)
    sidecar.monitor.refresh_outlooks(moments[-1][0].at)
    return sidecar.monitor, moments[-1][0].at


def capture(name, *more):
    if not (folder := CAPTURES / name).exists():
        pytest.skip(f"needs {folder}")
    paths = [str(folder / file) for file in ("scrapes.jsonl.gz", *more)]
    return explain_files(paths, Config(), own_budgets=False)


def week():
    """After a calm one, with a queue on Tuesday, slow prefill on Thursday and a Saturday outage."""
    chance, width, spells = random.Random(1), 1800, []
    for at in range(-7 * DAY, 7 * DAY, width):
        requests = round(width * (6 - 4 * math.cos(2 * math.pi * at / DAY)))
        spell = Spell(requests, round(requests * chance.uniform(0.005, 0.02)))
        if 1.5 * DAY <= at < 1.625 * DAY:
            spell = Spell(requests, round(0.6 * requests))
        elif 3.625 * DAY <= at < 3.6875 * DAY:
            spell = Spell(requests, round(0.3 * requests), Phase.PREFILL)
        elif at == 5.25 * DAY:
            spell = Spell(0, is_down=True)
        spells.append(spell)
    report = window_of(spells, width, since=7 * DAY).report()
    return replace(report, start=MONDAY + 7 * DAY, end=MONDAY + 14 * DAY)
