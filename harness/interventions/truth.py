"""Which changes end an incident, and whether a verdict agrees.

A draw is an incident if at least 20% of requests miss the budget, the service is well without the
drawn changes, and some remedy ends it. It has ended when at most 5% miss the budget. A cause is
right if what it advises ends it, and what it says will not help does not.
"""

from dataclasses import replace
from functools import cached_property

from harness.interventions.runs import run
from ttft_exporter.config import Config
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.monitor.pipeline import Pipeline

# An incident has at least the share over budget that pages. It ends at what the target allows.
PAGES, ALLOWED = 0.2, 0.05
LIMITS = ("slots", "kv_cache")
# The change that each cause tells on-call to make.
REMEDIES = {
    "slots_full": "slots",
    "kv_cache_full": "kv_cache",
    "long_steps": "gpu",
    "decode_starves_prefill": "answers",
    "longer_prompts": "prompts",
    "lost_cache_hits": "cache_hits",
    "uneven_routing": "routing",
    "slow_replica": "replica",
    "api_server": "api_server",
}


class Truth:
    def __init__(self, incident):
        self.incident, self.shares = incident, {}

    def over_budget(self, *changes):
        if (key := frozenset(changes)) not in self.shares:
            self.shares[key] = run(self.incident, key).over_budget
        return self.shares[key]

    def ends_with(self, *changes):
        return self.over_budget(*changes) <= ALLOWED

    @property
    def is_incident(self):
        """It is bad enough to page, it was well before its events, and some change ends it."""
        events = self.incident.events
        was_well = self.over_budget() >= PAGES and (not events or self.ends_with(*events))
        return was_well and self.kind is not None

    @cached_property
    def kind(self):
        """The least change that ends it; None if it takes several of unlike kinds."""
        events = [event for event in self.incident.events if event != "traffic"]
        for changes in (*zip(events), *zip(LIMITS), LIMITS, ("gpu",)):
            if self.ends_with(*changes):
                return " and ".join(changes)
        return None

    def bears_out(self, verdict):
        """Doing what it says ends the breach, and doing what it warns against does not."""
        change, advice = REMEDIES.get(verdict.cause), verdict.remedy
        if change in LIMITS and "raise both" in advice:
            return self.ends_with(*LIMITS)
        if change == "kv_cache" and "enough slots to use it" in advice:
            return not self.ends_with("slots") and self.ends_with(*LIMITS)
        useless = [
            ("more slots or KV memory will not end it", LIMITS),
            ("a faster GPU or more slots will not help", ["gpu", "slots"]),
        ]
        if any(words in advice and self.ends_with(*changes) for words, changes in useless):
            return False
        if change in ("replica", "routing"):
            first = "rank 0" if self.incident.are_ranks else "pod-0"
            return list(verdict.replicas) == [first] and self.ends_with(change)
        return change is not None and self.ends_with(change)


def watch(watched):
    """The report of a sidecar that polled each server once a second."""
    config = Config().with_ttft(watched.incident.budget)
    monitor, pipelines = Monitor(config), []
    for number in range(len(watched.polls[0])):
        engine = replace(config.engines[0], name=f"pod-{number}")
        pipelines.append(Pipeline(engine, monitor, in_sidecar=False, expects_records=False))
    for polls in watched.polls:
        for pipeline, poll in zip(pipelines, polls, strict=True):
            pipeline.take(poll)
    return monitor.report(watched.polls[0][0].at, watched.polls[-1][0].at).models[0]
