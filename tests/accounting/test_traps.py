"""Ways in which a well-formed scrape misleads."""

import copy
import re

import pytest

from harness.replays import each_second, explained, replayed
from harness.simulators.vllm_metrics import (
    DECODE,
    E2E,
    PREFILL,
    QUEUE,
    T0,
    TTFT,
    Rank,
    Request,
    drop,
    scrape_text,
)
from ttft_exporter.accounting.polls.tracker import Tracker
from ttft_exporter.sources.engines import read_poll

HEALTHY = {"overhead": 0.01, "queue": 0, "prefill": 0.1}
UPTIME = 86400.0


def only_model(*scrapes):
    (model,) = replayed(each_second(*scrapes))["models"]
    return model


def states(*scrapes):
    tracker = Tracker(read_poll, stall_after=5)
    return [tracker.observe(poll) and tracker.status.state for poll in each_second(*scrapes)]


def torn(rank):
    """Scraped after one more request's e2e sample, and before its other three."""
    rank = copy.deepcopy(rank)
    rank.observe(E2E, 0.61)
    return scrape_text(rank)


def poison(rank, queue=-UPTIME):
    for name, value in {TTFT: 0.2, E2E: 0.2, QUEUE: queue, PREFILL: UPTIME, DECODE: 0}.items():
        rank.observe(name, value)
    return rank


def test_slow_first_tokens_do_not_leak_into_the_split_of_other_requests():
    rank = Rank()
    before = scrape_text(rank)
    rank.serve(5)
    for _ in range(5):
        rank.first_token(Request(queue=9))

    model = only_model(before, scrape_text(rank.set(running=5)))

    assert model["phases"] == pytest.approx(HEALTHY)
    assert (model["requests"], model["budget"]["requests"], model["budget"]["breaches"]) == (
        5,
        10,
        5,
    )
    assert "phase" not in model["verdict"]


def test_the_first_reading_is_a_baseline():
    rank = Rank().serve(100, queue=9)

    assert only_model(scrape_text(rank), scrape_text(rank.serve(2)))["phases"] == pytest.approx(
        HEALTHY
    )


def test_a_torn_scrape_is_caught_up_with_at_the_next():
    rank = Rank().serve(3)

    model = only_model(scrape_text(rank), torn(rank.serve(2)), scrape_text(rank.serve(1)))

    assert model["requests"] == 3
    assert model["phases"] == pytest.approx(HEALTHY)


def test_a_torn_baseline_costs_only_its_own_interval():
    rank = Rank().serve(3)

    model = only_model(torn(rank), scrape_text(rank.serve(2)), scrape_text(rank.serve(4)))

    assert model["requests"] == 4
    assert model["phases"] == pytest.approx(HEALTHY)


def test_counts_that_disagree_for_good_do_not_stop_the_split():
    rank = Rank().serve(3)
    scrapes = [scrape_text(rank)]
    rank.observe(E2E, 30)
    scrapes += [scrape_text(rank)] * 6 + [scrape_text(rank.serve(4))]

    assert only_model(*scrapes)["phases"] == pytest.approx(HEALTHY)


def test_a_sum_read_before_its_bucket_is_not_lost():
    rank = Rank()
    scrapes = [scrape_text(rank)]
    ahead = copy.deepcopy(rank)
    ahead.sums[TTFT] += 2.21
    scrapes += [scrape_text(ahead), scrape_text(rank.serve(queue=2.1))]

    assert only_model(*scrapes)["budget"]["certain_breaches"] == 1


def test_a_torn_dump_is_split_only_if_the_tear_cannot_matter(save):
    long_life, short_life = (explained(save(torn(Rank().serve(n)))) for n in (5000, 5))

    assert long_life["phases"] == pytest.approx(HEALTHY, abs=1e-4)
    assert "phases" in long_life["estimated"]
    assert short_life["phases"] == pytest.approx({"unattributed": 0.11})


@pytest.mark.parametrize("queue", [-UPTIME, 0], ids=["failed KV load", "aborted by the core"])
def test_a_poisoned_interval_is_left_out_and_is_no_restart(queue):
    rank = Rank().serve(50)

    model = only_model(
        scrape_text(rank),
        scrape_text(rank.serve(2)),
        scrape_text(poison(rank, queue)),
        scrape_text(rank.serve(3)),
    )

    assert model["requests"] == 5
    assert model["phases"] == pytest.approx(HEALTHY, abs=1e-9)
    assert "leaves out 1 request" in model["notes"][0]


def test_poison_that_a_long_life_hides_from_the_sums_is_still_found(save):
    result = explained(save(scrape_text(poison(Rank().serve(10_000, queue=20)))))

    assert result["phases"].keys() == {"unattributed"}


def test_clock_noise_gives_no_negative_overhead():
    rank = Rank()

    assert (
        only_model(scrape_text(rank), scrape_text(rank.serve(overhead=-0.004)))["phases"][
            "overhead"
        ]
        == 0
    )


@pytest.mark.parametrize("junk", ["NaN", "+Inf", "1e400"])
@pytest.mark.parametrize("sample", [f"{QUEUE}_sum", f"{TTFT}_sum", "generation_tokens_total"])
def test_a_value_that_is_no_number_loses_and_invents_nothing(sample, junk):
    rank = Rank().serve(7)
    before = scrape_text(rank)
    spoilt = re.sub(rf"({sample}\S+) \S+", rf"\1 {junk}", scrape_text(rank.serve(2)))

    model = only_model(before, spoilt, scrape_text(rank.serve(1)))

    assert (model["requests"], model["budget"]["requests"]) == (3, 3)
    assert model["phases"] == pytest.approx(HEALTHY)


def test_a_family_missing_from_one_scrape_is_not_counted_from_zero_on_the_next():
    rank = Rank().serve(70)

    model = only_model(
        scrape_text(rank), drop(scrape_text(rank.serve(2)), DECODE, E2E), scrape_text(rank.serve(1))
    )

    assert model["requests"] == 3


def test_clients_that_hang_up_give_no_split_and_are_not_denied():
    rank = Rank()
    before = scrape_text(rank)
    for _ in range(5):
        rank.first_token(Request())

    model = only_model(
        before, scrape_text(rank.set(running=5)), scrape_text(rank.set()), scrape_text(rank)
    )

    assert model["requests"] == 0
    assert "phases" not in model
    assert model["notes"][0].startswith("At least 5 requests ended early")


def test_requests_still_decoding_are_not_taken_for_aborted():
    rank = Rank()
    before = scrape_text(rank)
    rank.first_token(Request())

    # In the second scrape the gauge was read before the request came.
    assert "notes" not in only_model(before, scrape_text(rank), scrape_text(rank.set(running=1)))


def test_frozen_metrics_are_a_stall_until_a_token_comes():
    rank = Rank().serve(3).set(running=3)

    seen = states(*[scrape_text(rank)] * 7, scrape_text(rank.serve()))

    assert seen == ["ready"] * 5 + ["stalled"] * 2 + ["ready"]


def test_one_frozen_rank_is_a_stall_and_the_verdict_says_so():
    frozen, working = Rank().set(running=1), Rank(engine="1").set(running=1)

    verdict = only_model(*(scrape_text(frozen, working.serve()) for _ in range(8)))["verdict"]

    assert verdict["cause"] == "stall"
    assert "phase" not in verdict


def test_idling_a_long_prefill_and_sleep_are_no_stall():
    asleep = Rank().set(waiting=2)
    asleep.values['engine_sleep_state|sleep_state="awake"'] = 0
    prefilling = [scrape_text(Rank().set(running=1, kv=step / 100)) for step in range(20)]

    assert set(states(*[scrape_text(Rank().serve())] * 20)) == {"ready"}
    assert set(states(*prefilling)) == {"ready"}
    assert set(states(*[scrape_text(asleep)] * 20)) == {"sleeping"}


@pytest.mark.parametrize(("answered", "state"), [(0, "stalled"), (1, "ready")])
def test_arrivals_that_get_no_answer_are_a_stall_even_with_idle_gauges(answered, state):
    def with_http(arrivals, responses):
        return scrape_text(Rank()) + (
            f'vllm:request_render_duration_seconds_count{{model_name="llama"}} {arrivals}\n'
            f'http_requests_total{{method="POST",status="4xx"}} {responses}\n'
        )

    assert states(with_http(9, 9), *[with_http(10, 9 + answered)] * 17)[-1] == state


def test_a_building_queue_is_blamed_before_anything_slow_has_a_token():
    rank = Rank()
    scrapes = [scrape_text(rank), scrape_text(rank.serve(20))]
    scrapes += [scrape_text(rank.set(running=4, waiting=n, kv=n / 100)) for n in range(1, 6)]

    model = only_model(*scrapes)

    assert model["verdict"]["phase"] == "queue"
    assert model["verdict"]["within_budget"] is True
    assert "verdict.phase" in model["estimated"]
    assert model["backlog"]["longest_wait"] == 4


def test_no_waiting_time_is_made_up_across_an_outage():
    waiting = scrape_text(Rank().set(running=1, waiting=10))
    tracker = Tracker(read_poll, stall_after=5)

    polls = each_second(waiting, waiting, None, None, waiting, start=T0)
    steps = [step for poll in polls for step in tracker.observe(poll).steps]

    assert [step.load.waiting_seconds for step in steps if step.first_tokens] == [0, 10, 0]


def test_a_family_that_stays_away_makes_ttft_unattributed_and_nothing_counts_twice():
    rank = Rank().serve(9)
    scrapes = [scrape_text(rank), *(drop(scrape_text(rank.serve()), DECODE) for _ in range(10))]

    model = only_model(*scrapes, scrape_text(rank), scrape_text(rank.serve(2)))

    assert model["requests"] == 6 + 2  # the first four were waited for
    assert model["phases"]["unattributed"] == pytest.approx(0.11 * 6 / 8)
    assert "filtered out" in model["notes"][0]


def test_a_sleeping_engine_is_not_told_to_add_replicas():
    asleep = Rank().set(waiting=5)
    asleep.values['engine_sleep_state|sleep_state="awake"'] = 0

    verdict = only_model(*[scrape_text(asleep)] * 9)["verdict"]

    assert verdict["advice"].startswith("The engine is sleeping.")
    assert "phase" not in verdict
