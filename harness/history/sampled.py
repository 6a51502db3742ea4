"""A drawn incident as a Prometheus would have sampled it, with no Prometheus in between."""

import random
from dataclasses import replace

from harness.interventions.incidents import draw
from harness.interventions.runs import run
from harness.interventions.scores import score_report
from harness.interventions.truth import Truth, watch
from ttft_exporter.accounting.history import History
from ttft_exporter.config import Config
from ttft_exporter.explain.past import PastMonitor
from ttft_exporter.explain.prometheus.few_scrapes import without_unproven_limits
from ttft_exporter.explain.prometheus.sparse_polls import SparsePolls, as_scraped


def scores(seed, intervals):
    """By interval, with 1 for a sidecar. None if this seed's service has no incident."""
    truth = Truth(draw(seed))
    if not truth.is_incident:
        return None
    watched = run(truth.incident, is_watched=True)
    reports = {1: watch(watched)} | {interval: sampled(watched, interval) for interval in intervals}
    return {interval: score_report(truth, watched, r) for interval, r in reports.items() if r}


def sampled(watched, interval):
    """Each server is scraped at its own second. None if none was scraped twice."""
    config, chance = (
        Config().with_ttft(watched.incident.budget),
        random.Random(watched.incident.seed),
    )
    first, last = (int(watched.polls[index][0].at) for index in (0, -1))
    monitor = PastMonitor(config, History(edges=range(first - 1, last + interval, interval)))
    for number, polls in enumerate(zip(*watched.polls, strict=True)):
        replica = SparsePolls(replace(config.engines[0], name=f"pod-{number}"), monitor)
        for poll in polls[chance.randrange(interval) :: interval]:
            replica.take(poll, interval)
        replica.finish()
    return next(map(without_unproven_limits, as_scraped(monitor.window()).report().models), None)
