"""Traffic whose clients may give up, and what the sidecar's accounts make of it."""

import math
import random
from bisect import bisect_right
from dataclasses import dataclass, field

from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import (
    T0,
    Rank,
    Request,
    Timetable,
    api_server_text,
    scrape_text,
)
from ttft_exporter.accounting.accountant import Accountant
from ttft_exporter.accounting.polls.tracker import Tracker
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.config import Config
from ttft_exporter.model.readings import Count, Poll, Timer
from ttft_exporter.sources.engines import read_poll

SECONDS_IN_A_SLOT = 2.0


def arrivals(seed, *stretches):
    """Poisson times, for stretches of (seconds, requests a second)."""
    chance, start = random.Random(seed), T0
    for seconds, rate in stretches:
        at = start
        while rate and (at := at + chance.expovariate(rate)) < start + seconds:
            yield at
        start += seconds


def engine_for(capacity, **tuning):
    """An engine that serves about this many requests a second, and the tokens of an answer."""
    slots = math.ceil(capacity * SECONDS_IN_A_SLOT)
    tuning = {"step_seconds": 0.04, "running_seconds": 0.0, "token_seconds": 1e-6, **tuning}
    tuning = Tuning(**{"slots": slots, "kv_tokens": 10**9, "tokens_per_step": 10**5, **tuning})
    return Engine(tuning, T0 - 1000, T0), round(slots / capacity / tuning.step_seconds)


def jobs_at(times, tokens, seed, patience=lambda chance: math.inf, prompt=100):
    chance = random.Random(seed)
    return [
        Job(at, prompt, 0, round(tokens * chance.uniform(0.5, 1.5)), patience=patience(chance))
        for at in times
    ]


def polls_of_engine(engine, jobs, seconds, interval=1.0, before_poll=lambda second: None):
    for job in jobs:
        engine.submit(job)
    for number in range(int(seconds / interval) + 1):
        before_poll(number * interval)
        engine.advance(T0 + number * interval)
        yield Poll(T0 + number * interval, 200, engine.scrape_text())


@dataclass
class Accounts:
    tally: Tally = field(default_factory=Tally)
    history: list = field(default_factory=list)  # (second, abandoned, those against the budget)

    @property
    def judged(self):
        return self.tally.budgets["default"]

    @property
    def abandoned(self):
        return self.tally.counts.get(Count.ABANDONED)

    @property
    def against_budget(self):
        return self.judged.requests - self.tally.timers[Timer.FIRST_TOKEN].count


def accounts_of(polls, budget=2.0):
    accounts, tracker = Accounts(), Tracker(read_poll, stall_after=5)
    budgets_for = Config().with_ttft(budget).budgets_for
    accountant = Accountant(budgets_for, lambda _, __, tally: accounts.tally.merge(tally))
    for poll in polls:
        accountant.advance(poll.at, tracker.observe(poll))
        accounts.history.append((poll.at - T0, accounts.abandoned, accounts.against_budget))
    return accounts


def polls_of_requests(requests, seconds, interval=1.0, *, shows_arrivals=False):
    """Of an engine that serves each request at its own times, in whatever order that makes."""
    rank = Rank()
    timetable = Timetable([rank])
    for request in requests:
        timetable.add(rank, request)
    arrived, ended = sorted(r.at for r in requests), sorted(r.finished_at for r in requests)
    for number in range(int(seconds / interval) + 1):
        timetable.advance(now := T0 + number * interval)
        rank.values["generation_tokens_total"] += rank.values["num_requests_running"]
        api = api_server_text(bisect_right(arrived, now), bisect_right(ended, now))
        yield Poll(now, 200, scrape_text(rank) + api * shows_arrivals)


def polls_with_leavers(requests, leavers, seconds):
    """Each leaver is its arrival and its patience, all of which it spends in the queue."""
    came, left = sorted(at for at, _ in leavers), sorted(map(sum, leavers))
    rank = Rank()
    timetable = Timetable([rank])
    for request in requests:
        timetable.add(rank, request)
    arrived = sorted([*came, *(r.at for r in requests)])
    ended = sorted([*left, *(r.finished_at for r in requests)])
    for now in (T0 + second for second in range(seconds)):
        timetable.advance(now)
        rank.values["num_requests_waiting"] += bisect_right(came, now) - bisect_right(left, now)
        api = api_server_text(bisect_right(arrived, now), bisect_right(ended, now))
        yield Poll(now, 200, scrape_text(rank) + api)


def patient_requests(seed, rate, seconds, queue=0.0, prefill=0.1, low_priority=0.0, **more):
    """With a burst of 30 s in every 200, through which the queue grows to 8 s and shrinks."""
    chance, requests = random.Random(seed), []
    for at in arrivals(seed, (seconds, rate)):
        burst = max(8 - abs((at - T0) % 200 - 100) * 8 / 15, 0)
        wait = chance.uniform(60, 240) if chance.random() < low_priority else queue + burst
        times = (wait * chance.lognormvariate(0, 0.1), prefill * chance.lognormvariate(0, 0.6))
        timing = {name: chance.random() < share for name, share in more.items()}
        requests.append(Request(at, 0.01, *times, decode=chance.uniform(1, 8), **timing))
    return requests
