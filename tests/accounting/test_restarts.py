"""Restarts, cold starts and load balancers: whose counters are these?"""

import itertools
import random
from dataclasses import replace

import pytest

from harness.replays import each_second, replayed
from harness.simulators.vllm_metrics import T0, Rank, scrape_text
from ttft_exporter.accounting.polls.tracker import Tracker
from ttft_exporter.sources.engines import read_poll

OLD = T0 - 1000


def follow(polls):
    """The states, the requests counted, and the cold starts."""
    tracker, states, progress = Tracker(read_poll, stall_after=5), [], []
    for poll in polls:
        progress.append(tracker.observe(poll))
        states.append(tracker.status.state)
    progress.append(tracker.finish())
    requests = sum(step.finished.requests for p in progress for step in p.steps if step.finished)
    return states, requests, [start for p in progress for start in p.cold_starts]


def test_a_start_is_timed_from_the_process_start_even_if_we_came_in_late():
    ready = scrape_text(Rank().serve(2), started_at=T0 - 40)

    states, requests, (start,) = follow(each_second(None, None, None, ready))

    assert states == ["starting"] * 3 + ["ready"]
    assert (requests, start.seconds, start.estimated) == (2, 42.5, False)


def test_without_a_process_start_it_is_estimated_from_the_first_refusal():
    polls = each_second(*[None] * 30, scrape_text(Rank(), started_at=None))

    (start,) = replayed(polls)["cold_starts"]

    assert start == {"seconds": 30, "steps": {"other": 30}, "estimated": ["seconds"]}


def test_an_engine_whose_clock_is_off_is_timed_on_ours():
    polls = each_second(*[None] * 21, scrape_text(Rank(), started_at=T0 + 500))
    polls[-1] = replace(polls[-1], clock_offset=500)

    assert follow(polls)[2][0].seconds == 20.5


@pytest.mark.parametrize("started_at", [T0 - 86400, T0 - 600, T0 + 86400, None])
@pytest.mark.parametrize("refusals", [0, 3])
def test_a_warm_engine_has_no_cold_start_however_late_we_reach_it(started_at, refusals):
    warm = scrape_text(Rank().serve(900), started_at=started_at)

    assert follow(each_second(*[None] * refusals, warm, warm))[1:] == (0, [])


@pytest.mark.parametrize(("loaded_ago", "served"), [(560, 0), (40, 5)])
def test_an_engine_that_had_loaded_before_we_looked_has_no_cold_start(loaded_ago, served):
    created = f'vllm:time_to_first_token_seconds_created{{engine="0"}} {T0 - loaded_ago}\n'

    assert (
        follow(each_second(None, scrape_text(Rank().serve(served), started_at=T0 - 600) + created))[
            2
        ]
        == []
    )


@pytest.mark.parametrize("has_start_time", [True, False])
def test_after_a_restart_it_counts_from_zero(has_start_time):
    old, starts = Rank().serve(50), (OLD, T0 + 2) if has_start_time else (None, None)
    before = [scrape_text(old.serve(), started_at=starts[0]) for _ in range(6)]
    starts = (starts[0], starts[1] and T0 + 6)

    polls = each_second(*before, *[None] * 20, scrape_text(Rank().serve(3), started_at=starts[1]))
    states, requests, (start,) = follow(polls)

    assert states[-2:] == ["down", "ready"]
    assert requests == 5 + 3
    assert start.seconds == pytest.approx(20, abs=0.5)


def test_a_restart_is_seen_even_if_the_new_counts_are_higher():
    polls = each_second(
        scrape_text(Rank().serve(1)), None, scrape_text(Rank().serve(4), started_at=T0 + 1)
    )

    assert follow(polls)[1] == 4


@pytest.mark.parametrize("started_at", [OLD, None])
def test_an_outage_without_a_restart_loses_nothing_and_is_no_cold_start(started_at):
    rank = Rank().serve(9)
    before = scrape_text(rank, started_at=started_at)

    polls = each_second(before, None, None, scrape_text(rank.serve(4), started_at=started_at))

    assert follow(polls)[1:] == (4, [])


def test_a_service_that_moves_to_a_warm_pod_starts_from_a_new_baseline():
    other = Rank().serve(3000)
    scrapes = [scrape_text(other.serve(), started_at=OLD + 500) for _ in range(6)]

    states, requests, starts = follow(each_second(scrape_text(Rank().serve(10)), *scrapes))

    assert (set(states), requests, starts) == ({"ready"}, 5, [])


def test_one_replica_restarting_under_ray_does_not_recount_the_others():
    def ray(*ranks):
        return scrape_text(*ranks).replace("vllm:", "ray_vllm_")

    steady, restarted = Rank(ReplicaId="a").serve(10), Rank(ReplicaId="b").serve(10)
    scrapes = [ray(steady, restarted)] * 5 + [ray(steady.serve(), Rank(ReplicaId="b").serve(2))] * 5

    assert follow(each_second(*scrapes))[1] == 3


@pytest.mark.parametrize("has_start_time", [True, False])
@pytest.mark.parametrize("sizes", [(100, 5000), (5000, 100), (20, 30), (40, 300, 5000)])
@pytest.mark.parametrize("at_random", [False, True], ids=["round robin", "random"])
def test_a_balancer_is_unreadable_and_neither_traffic_nor_restarts(
    sizes, has_start_time, at_random
):
    engines = [
        (Rank().serve(size), OLD + index if has_start_time else None)
        for index, size in enumerate(sizes)
    ]
    turns = list(itertools.islice(itertools.cycle(engines), 40))
    if at_random:
        random.Random(3).shuffle(turns)

    scrapes = [scrape_text(rank.serve(), started_at=started_at) for rank, started_at in turns]
    states, requests, starts = follow(each_second(*scrapes))

    assert set(states[10:]) == {"unreadable"}
    assert starts == []
    assert requests <= 5  # only what one engine truly served before the first switch


def test_a_balancer_left_with_one_engine_is_read_again():
    a, b = Rank().serve(100), Rank().serve(5000)
    alternating = [scrape_text(a), scrape_text(b, started_at=OLD + 1)] * 3

    states, requests, _ = follow(
        each_second(*alternating, *(scrape_text(a.serve()) for _ in range(30)))
    )

    assert (states[5], states[-1], requests) == ("unreadable", "ready", 9)


def test_a_second_busier_replica_with_no_start_time_is_not_traffic():
    a, b = (scrape_text(Rank().serve(n, queue=3), started_at=None) for n in (40, 270))

    states, requests, _ = follow(each_second(*[a] * 8, *[b, a] * 5))

    assert (states[-1], requests) == ("unreadable", 0)


def test_a_true_burst_with_no_start_time_is_only_delayed():
    a, b = (scrape_text(Rank().serve(n), started_at=None) for n in (40, 270))

    assert follow(each_second(*[a] * 8, *[b] * 5))[1] == 230


def test_a_lightly_used_engine_reached_late_is_not_new():
    warm = scrape_text(Rank().serve(60, decode=8), started_at=None)

    assert follow(each_second(None, None, warm, warm))[1:] == (0, [])


def test_one_stray_scrape_near_the_end_does_not_cost_a_recording():
    rank = Rank()
    scrapes = [scrape_text(rank.serve()) for _ in range(40)]
    scrapes[35] = scrape_text(Rank().serve(5000), started_at=OLD - 5)

    report = replayed(each_second(*scrapes))

    assert (report["models"][0]["requests"], report["engines"][0]["state"]) == (34, "unreadable")
