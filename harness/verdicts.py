"""Requests with chosen times, and the verdict on them."""

from harness.simulators.vllm_metrics import T0, Request, polls_of
from ttft_exporter.config import Config
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.budgets import Budget


def one_by_one(*kinds):
    """Each kind is (how many, their timing). They are far enough apart to be seen singly."""
    timings = [timing for count, timing in kinds for _ in range(count)]
    return list(polls_of([Request(at=T0 + 12 * n, **t) for n, t in enumerate(timings)], interval=4))


def verdict(polls, **budget):
    config = Config(budgets=(Budget(**budget),))
    replay = Replay(config.engines[0], config)
    for poll in polls:
        replay.take(poll)
    return replay.finish().models[0].verdict
