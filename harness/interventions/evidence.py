"""Checks each sentence of a verdict's evidence against what the simulator knows to be so."""

import re
import statistics
from collections import Counter

from harness.interventions.truth import LIMITS
from harness.simulators.vllm_metrics import T0

# A figure is false if it is further than this factor from the truth.
FIGURE = 1.3
_NUMBER, _TIME, _SHARE = r"([\d,.]+)", r"([\d,.]+ (?:ms|s|min))", r"[<>]?([\d.]+)%"
_UNITS = {"ms": 1e-3, "s": 1.0, "min": 60.0}
_CHECKS = []


def false_sentences(truth, watched, report):
    """A sentence that no check knows counts as false."""
    facts = _Facts(truth, watched, report)
    return [sentence for sentence in report.verdict.evidence if not _is_true(sentence, facts)]


def _is_true(sentence, facts):
    for pattern, check in _CHECKS:
        if found := pattern.match(sentence):
            return check(facts, *map(_value, found.groups()))
    return False


def _value(text):
    number, _, unit = text.replace(",", "").partition(" ")
    return float(number) * _UNITS.get(unit, 1)


def _near(said, true, factor=FIGURE, slack=0.0):
    return true / factor - slack <= said <= true * factor + slack


def _or_more(said, true):
    return said <= true * FIGURE + 1


def _mean(values):
    values = list(values)
    return statistics.fmean(values) if values else 0.0


class _Facts:
    def __init__(self, truth, watched, report):
        self.incident, self.tuning = watched.incident, watched.incident.tuning
        self.truth, self.watched = truth, watched
        self.window = T0 + self.incident.watched_from, T0 + self.incident.seconds
        start, end = report.worst_stretch or self.window
        self.during = max(start, self.window[0]), min(end, self.window[1])
        self.before = report.baseline
        self.blamed = {int(name[-1]) for name in report.verdict.replicas}
        self.peers = set(range(self.incident.replicas)) - self.blamed
        self.stopped_by, self.waited_on_prompts = Counter(), 0.0
        for (blocker, is_prefilling), seconds in watched.blocked.items():
            share = seconds / (watched.blocked.total() or 1)
            self.stopped_by[blocker] += share
            self.waited_on_prompts += share * is_prefilling

    def jobs(self, when, moment="first_token_at", replicas=None):
        return [
            job
            for replica, job in self.watched.jobs
            if when[0] <= getattr(job, moment) <= when[1] and replica in (replicas or {replica})
        ]

    def per_minute(self, when, moment="at", replicas=None):
        count = len(self.jobs(when, moment, replicas)) / len(replicas or [0])
        return 60 * count / (when[1] - when[0])

    def has(self, *events):
        """Whether one of these truly happened within the window."""
        is_seen = self.incident.watched_from < self.incident.onset
        return is_seen and bool(self.incident.events.keys() & events)


def _checks(pattern):
    def register(check):
        _CHECKS.append((re.compile(pattern), check))
        return check

    return register


@_checks(rf"Requests waited while a replica was running {_NUMBER} at once\.")
def _ceiling(facts, count):
    return _near(count, facts.tuning.slots, 1.1) and facts.stopped_by.get("slots", 0) >= 0.3


@_checks(rf"The KV cache had no room for one more request for {_SHARE}")
def _kv_full(facts, share):
    """Where the slots were full too, the simulator books them first."""
    fullest = max(usage for _, usage in facts.watched.waits)
    return fullest >= 0.5 and (facts.stopped_by.get("kv_cache", 0) > 0.1 or fullest >= 0.9)


@_checks("Requests waited while slots were free and the steps had room")
def _neither(facts):
    return facts.stopped_by.get("kv_cache", 0) >= 0.5


@_checks(rf"The KV cache was {_SHARE} used while")
def _kv_usage(facts, share):
    waiting, usages = zip(*facts.watched.waits, strict=True)
    return _near(share / 100, statistics.fmean(usages, waiting), slack=0.01)


@_checks(rf"Running requests were preempted {_NUMBER}")
def _preempted(facts, times):
    return times == facts.watched.preemptions


@_checks("The engine was computing prompts nearly all through the wait")
def _computing(facts):
    return facts.waited_on_prompts >= 0.6


@_checks("By an estimate, with no limit on slots or KV this traffic would still miss")
def _still_misses(facts):
    return not facts.truth.ends_with(*LIMITS)


@_checks(rf"Arrivals rose from about {_NUMBER} a minute to {_NUMBER} or more")
def _arrivals(facts, then, now):
    true_then, true_now = facts.per_minute(facts.before), facts.per_minute(facts.during)
    return true_now > true_then and _near(then, true_then) and _or_more(now, true_now)


@_checks(rf"Answers grew from about {_NUMBER} to {_NUMBER}")
def _answers(facts, then, now):
    pairs = ((then, facts.before), (now, facts.during))
    return facts.has("answers") and all(
        _near(said, _mean(job.output for job in facts.jobs(when, "finished_at")))
        for said, when in pairs
    )


@_checks(rf"Prompts grew from {_NUMBER} to {_NUMBER}")
def _prompts(facts, then, now):
    pairs = ((then, facts.before), (now, facts.during))
    return facts.has("prompts") and all(
        _near(said, _mean(job.prompt for job in facts.jobs(when))) for said, when in pairs
    )


@_checks(rf"Prompts averaged {_NUMBER}")
def _prompt_size(facts, tokens):
    return _near(tokens, _mean(job.prompt for job in facts.jobs(facts.during)))


@_checks(rf"Prefix cache hits fell from {_SHARE} to {_SHARE}")
def _hits(facts, then, now):
    def true(when):
        jobs = facts.jobs(when)
        return 100 * sum(job.cached for job in jobs) / sum(job.prompt for job in jobs)

    pairs = ((then, facts.before), (now, facts.during))
    return facts.has("cache_hits") and all(abs(said - true(when)) <= 10 for said, when in pairs)


def _prefill_per_token(jobs):
    seconds = sum(job.first_token_at - job.scheduled_at for job in jobs)
    return 1000 * seconds / sum(job.prompt - job.cached for job in jobs)


@_checks(rf"Prefill took {_TIME} per 1,000 computed tokens, against {_TIME} before")
def _prefill_before(facts, now, then):
    pairs = ((then, facts.before), (now, facts.during))
    return all(_near(s, _prefill_per_token(facts.jobs(when, "finished_at"))) for s, when in pairs)


@_checks(rf"Prefill took {_TIME} per 1,000 computed tokens, against {_TIME} on its peers")
def _prefill_on_peers(facts, slow, calm):
    return all(
        _near(said, _prefill_per_token(facts.jobs(facts.during, "finished_at", replicas)))
        for said, replicas in ((slow, facts.blamed), (calm, facts.peers))
    )


@_checks(rf"Mean TTFT was {_TIME} on .*, and {_TIME} on")
def _ttfts(facts, slow, calm):
    return all(
        _near(said, _mean(j.first_token_at - j.at for j in facts.jobs(facts.during, replicas=of)))
        for said, of in ((slow, facts.blamed), (calm, facts.peers))
    )


@_checks(rf"A slow \w+ got {_NUMBER} requests a minute or more, .* the others about {_NUMBER}\.")
def _routed(facts, busy, idle):
    true = (facts.per_minute(facts.during, replicas=of) for of in (facts.blamed, facts.peers))
    is_uneven = "routing" in facts.incident.events
    return is_uneven and _or_more(busy, next(true)) and _near(idle, next(true), slack=1)


@_checks(rf"It served {_NUMBER} a minute, and an even share is {_NUMBER} or more")
def _room(facts, served, even):
    true_served = facts.per_minute(facts.during, "first_token_at", facts.blamed)
    true_even = facts.per_minute(facts.during) / facts.incident.replicas
    return _near(served, true_served, slack=1) and _or_more(even, true_even)


@_checks(r"(?:A step|Prefill of 1,000 tokens) took .* there and .* on its peers, for no more work")
def _slower(facts):
    return "replica" in facts.incident.events and facts.blamed == {0}


@_checks(rf"The API server took {_TIME} to prepare a request")
@_checks(rf"Slow requests had {_TIME} of overhead, and the engine's steps took up to")
def _api(facts, seconds):
    slowest = facts.incident.events.get("api_server", 0) * facts.incident.budget
    return slowest / 4 <= seconds <= slowest * FIGURE + facts.incident.budget


@_checks(rf"Requests waited {_TIME} for the running step")
def _step_wait(facts, seconds):
    return "api_server" not in facts.incident.events
