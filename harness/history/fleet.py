"""A large fleet's own series in a real Prometheus, with one incident of full slots.

A few replicas are simulated for a few laps. The rest repeat them, so that a week costs seconds.
"""

import functools
import itertools
import random
from typing import NamedTuple

from harness.real import remote_write
from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import T0
from ttft_exporter.sources import exposition

LAP, DRAIN, SIMULATED = 600, 60, 4
RATE, SURGE, SLOTS = 10, 2, 24
FINISHED = "vllm:request_queue_time_seconds_count"
_RISING = ("_total", "_sum", "_count", "_bucket")


class Truth(NamedTuple):
    start: float
    end: float
    incident: float  # its start
    requests: float


def store_in(store, replicas, seconds, interval, seed):
    chance = random.Random(f"fleet {seed}")
    laps = [chance.randrange(2) for _ in range(seconds // LAP)]
    laps[bad := chance.randrange(2, len(laps) - 1)] = 2
    onset, each = chance.randrange(0, 120, interval), LAP // interval
    played = [lap * each + index for lap in laps for index in range(each)]
    requests = 0
    for first in range(min(SIMULATED, replicas)):
        scrapes, encoded = list(_scrapes(chance, interval, onset)), {}
        pods = range(first, replicas, SIMULATED)
        offset = chance.uniform(-interval, 0)
        for series in scrapes[-1]:
            name = series.partition("{")[0]
            (labels,) = exposition.parse(f"{series} 0\n", {name})[name]
            course = name.endswith(_RISING), tuple(scrape.get(series, 0) for scrape in scrapes)
            if course not in encoded:
                values = _values(played, *course)
                points = zip(itertools.count(T0 + offset, interval), values)
                encoded[course] = remote_write.encode_samples(points), values[-1]
            samples, last = encoded[course]
            requests += last * len(pods) * (name == FINISHED)
            named = ({"__name__": name, **dict(labels), **_target(pod)} for pod in pods)
            remote_write.write(store, [remote_write.encode_series(of, samples) for of in named])
    return Truth(T0, T0 + seconds, T0 + bad * LAP + onset, requests)


def _values(played, is_rising, values):
    if not is_rising:
        return [values[0], *(values[index + 1] for index in played)]
    return list(itertools.accumulate((values[i + 1] - values[i] for i in played), initial=0))


@functools.cache
def _target(pod):
    address = f"10.0.{pod // 250}.{pod % 250}:8000"
    return {"job": "vllm", "namespace": "prod", "pod": f"llama-{pod}", "instance": address}


def _scrapes(chance, interval, onset):
    """A first one, two healthy laps and one with the incident. Each lap ends idle."""
    engine, at = (
        Engine(Tuning(slots=SLOTS, shows_arrivals=True, shows_steps=True), T0 - 7200, T0),
        T0,
    )
    for now in range(0, 3 * LAP + 1, interval):
        rate = RATE / 10 if now % LAP > LAP - DRAIN else RATE
        rate *= SURGE if 0 < now - 2 * LAP - onset <= 240 else 1
        while at < T0 + now:
            if (T0 - at) % LAP > 5:
                engine.submit(Job(at, chance.randrange(100, 500), 0, chance.randrange(20, 100)))
            at += chance.expovariate(rate)
        engine.advance(T0 + now)
        lines = (line.rpartition(" ") for line in engine.scrape_text().splitlines())
        yield {"up": 1.0} | {name: float(value) for name, _, value in lines if name[0] != "#"}
