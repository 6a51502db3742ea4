import pytest

from harness.replays import each_second, replayed
from harness.simulators.vllm_metrics import T0, Rank, Request, polls_of, scrape_text
from harness.verdicts import one_by_one, verdict
from ttft_exporter.model.phases import Phase


def test_guilt_is_the_tails_overrun_not_the_largest_mean():
    (model,) = replayed(one_by_one((18, {"prefill": 1.0}), (2, {"queue": 3.0})))["models"]

    assert model["phases"]["prefill"] > model["phases"]["queue"]
    assert model["verdict"]["phase"] == "queue"


def test_a_phase_overruns_only_beyond_its_own_budget():
    polls = one_by_one((3, {"queue": 0.9, "prefill": 1.3}))

    assert verdict(polls).phase == "prefill"
    assert verdict(polls, phases={Phase.QUEUE: 0.5, Phase.PREFILL: 1.2}).phase == "queue"


def test_phase_budgets_too_loose_to_explain_a_breach_are_called_out():
    polls = one_by_one((3, {"queue": 1.4, "prefill": 1.4}))

    found = verdict(polls, phases={Phase.QUEUE: 1.5, Phase.PREFILL: 1.5})

    assert "the phases' own budgets add up to more than the TTFT's" in found.advice


@pytest.mark.parametrize(("slow", "holds"), [(0, True), (1, True), (2, False)])
def test_the_budget_holds_up_to_exactly_its_allowance(slow, holds):
    polls = one_by_one((10 - slow, {}), (slow, {"queue": 3.0}))

    assert verdict(polls, target=0.9).within_budget is holds


def test_with_nothing_over_budget_the_slowest_are_named():
    (model,) = replayed(one_by_one((19, {}), (1, {"queue": 1.5})))["models"]

    assert (model["verdict"]["within_budget"], model["verdict"]["phase"]) == (True, "queue")
    assert "The budget holds" in model["verdict"]["advice"]
    assert model["tail"]["over"] == model["ttft"]["p95"]


def test_no_requests_is_no_verdict():
    (model,) = replayed(each_second(scrape_text(Rank()), scrape_text(Rank())))["models"]

    assert model["verdict"].keys() == {"advice"}
    assert not model.keys() & {"ttft", "phases", "tail", "decode"}


@pytest.mark.parametrize(
    ("running", "kv", "overhead", "cause"),
    [
        (8, 0.97, 0.01, "kv_cache_full"),
        (8, 0.2, 0.01, "slots_full"),
        (8, 0.2, 0.8, "long_steps"),
        (8, 0.7, 0.01, "slots_full"),  # three more would fit
        (2, 0.7, 0.01, "kv_cache_full"),  # a third such request would not fit
    ],
)
def test_a_queues_cause_is_named_only_on_evidence(running, kv, overhead, cause):
    rank = Rank().set(running=running, waiting=5, kv=kv)

    found = verdict(
        each_second(
            *(
                scrape_text(rank.serve(2, queue=4, overhead=overhead, prefill=0.3, prompt=3000))
                for _ in range(9)
            )
        )
    )

    assert (found.phase, found.cause) == ("queue", cause)


def test_large_overhead_is_called_hidden_queueing():
    found = verdict(one_by_one((3, {"overhead": 1.9, "prefill": 0.7, "prompt": 3000})))

    assert (found.phase, found.cause) == ("overhead", "long_steps")
    assert "hidden queueing" in found.advice


def test_slow_steps_with_short_prompts_are_not_put_down_to_the_prompts():
    found = verdict(one_by_one((3, {"overhead": 1.9, "prefill": 0.7, "prompt": 100})))

    assert (found.phase, found.cause) == ("overhead", None)


def test_a_verdict_that_the_bounds_leave_open_says_probably():
    rank = Rank()
    polls = each_second(scrape_text(rank), scrape_text(rank.serve(queue=1.3).serve(queue=2.1)))

    assert verdict(polls).headline.startswith("Probably")


def test_alike_requests_in_one_wide_bucket_get_no_made_up_slow_prefill():
    requests = [Request(at=T0 + n / 4, overhead=0.02, prefill=0.075) for n in range(80)]

    (model,) = replayed(polls_of(requests))["models"]

    assert model["tail"]["phases"] == pytest.approx(
        {"overhead": 0.02, "queue": 0, "prefill": 0.075}, abs=0.004
    )
