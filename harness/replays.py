"""Runs polls and records through the product without sockets or waiting."""

from harness.simulators.vllm_metrics import T0
from ttft_exporter.config import Config
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.readings import Poll
from ttft_exporter.outputs.as_json import report_json


def explained(*paths, budget=2.0):
    """The first model of what `ttft explain --json` gives."""
    config = Config().with_ttft(budget)
    return report_json(explain_files(list(map(str, paths)), config, own_budgets=True))["models"][0]


def replayed(polls, budget=2.0):
    config = Config().with_ttft(budget)
    replay = Replay(config.engines[0], config)
    for poll in polls:
        replay.take(poll)
    return report_json(replay.finish())


def each_second(*answers, start=T0):
    """Each answer is a scrape's text, or None for a refused connection."""
    return [
        Poll(start + second, 200, answer)
        if answer is not None
        else Poll(start + second, None, error="connection refused", refused=True)
        for second, answer in enumerate(answers)
    ]
