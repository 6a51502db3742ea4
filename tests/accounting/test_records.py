"""Records and polls make one account, whatever happens to the records."""

import itertools
import math
import random

import pytest

from harness.captures import means
from harness.replays import each_second
from harness.simulators.vllm_metrics import T0, Rank, Request, polls_of, record_of, scrape_text
from ttft_exporter.config import Config
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.budgets import Budget
from ttft_exporter.outputs.as_json import report_json

SIZED = Config(budgets=(Budget("chat", max_prompt_tokens=8000), Budget("documents", ttft=15)))


def traffic(seed, count=200):
    chance = random.Random(seed)
    return [
        Request(
            at=T0 + chance.uniform(0, 60),
            overhead=chance.uniform(0.003, 0.03),
            queue=chance.choice([0, 0, chance.uniform(0, 4)]),
            prefill=chance.uniform(0.02, 0.6),
            decode=chance.uniform(0.1, 12),
        )
        for _ in range(count)
    ]


def reports(requests, deliveries, config=None, polls=None):
    """The model's report after each poll, and at the end. Deliveries are (when, record)."""
    config = config or Config()
    replay = Replay(config.engines[0], config, expects_records=True)
    waiting = sorted(deliveries, key=lambda delivery: -delivery[0])
    for poll in polls or polls_of(requests, linger=40):
        due = []
        while waiting and waiting[-1][0] <= poll.at:
            due.append(waiting.pop()[1])
        replay.take(poll, due)
        yield lambda: report_json(replay.report())["models"]
    yield lambda: report_json(replay.finish())["models"]


def final(*arguments, **options):
    *_, last = reports(*arguments, **options)
    return last()


def batched(requests):
    """As an engine sends them: every five seconds."""
    return [
        (math.ceil(r.finished_at / 5) * 5, record_of(r, n))
        for n, r in enumerate(requests)
        if not r.hangs_up
    ]


def test_with_every_record_the_tail_and_the_breaches_are_exact():
    requests = traffic(1)
    slow = [request for request in requests if request.ttft > 2]

    (model,) = final(requests, batched(requests))

    assert (model["fidelity"], model["estimated"]) == ("per_request", ["what_if"])
    assert model["requests"] == model["exact_requests"] == model["budget"]["requests"] == 200
    assert model["phases"] == pytest.approx(means(requests))
    assert model["tail"]["phases"] == pytest.approx(means(slow))
    assert model["budget"]["breaches"] == model["budget"]["certain_breaches"] == len(slow)
    assert model["slowest"][0]["ttft"] == max(request.ttft for request in requests)


MISHAPS = {
    "sampled": lambda sent, chance: [d for d in sent if chance.random() < 0.3],
    "repeated": lambda sent, _: sent + [(at + 2, record) for at, record in sent],
    "late": lambda sent, chance: [(at + chance.uniform(0, 30), record) for at, record in sent],
    "stop": lambda sent, _: [d for d in sent if d[0] < T0 + 30],
    "begin late": lambda sent, _: [d for d in sent if d[0] > T0 + 40],
    "never come": lambda *_: [],
    "another engine's": lambda _, chance: batched(traffic(chance.random())),
    "clock 2 s off": lambda sent, _: [
        (t, r._replace(arrived_at=r.arrived_at - 2)) for t, r in sent
    ],
    "clock a day off": lambda sent, _: [(t, r._replace(arrived_at=T0 + 86400)) for t, r in sent],
}


@pytest.mark.parametrize("config", [Config(), SIZED], ids=["one budget", "sized budgets"])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mishap", MISHAPS.values(), ids=MISHAPS)
def test_totals_hold_whatever_happens_to_the_records(mishap, seed, config):
    requests = traffic(seed)

    (model,) = final(requests, mishap(batched(requests), random.Random(seed)), config)

    assert model["requests"] == 200
    assert sum(budget["requests"] for budget in model.get("budgets", [model["budget"]])) == 200
    assert model["phases"] == pytest.approx(means(requests), abs=1e-3)
    assert model.get("exact_requests", 0) <= 200


def test_sampled_records_are_not_taken_for_the_whole_tail():
    requests = traffic(5, count=600)
    slow = [request for request in requests if request.ttft > 2]

    (model,) = final(requests, batched(requests)[::4])

    assert (model["exact_requests"], model["fidelity"]) == (150, "aggregate")
    assert model["tail"]["requests"] == pytest.approx(len(slow), rel=0.1)
    assert model["tail"]["phases"] == pytest.approx(means(slow), abs=0.15)


def test_a_breach_does_not_wait_for_its_record():
    requests = [Request(queue=2.2, decode=30)]

    fifth_second = [report() for report in reports(requests, batched(requests))][4][0]

    assert fifth_second["budget"]["certain_breaches"] == 1
    assert fifth_second["requests"] == 0


def test_a_few_long_documents_do_not_put_chat_in_breach():
    chat = [Request(at=T0 + n / 2) for n in range(40)]
    documents = [Request(at=T0 + n, prefill=9, decode=100, prompt=100_000) for n in range(8)]
    requests = chat + documents

    (model,) = final(requests, batched(requests), SIZED)

    found = {b["name"]: (b["requests"], b["breaches"]) for b in model["budgets"]}
    assert found == {"chat": (40, 0), "documents": (8, 0)}
    assert [size["requests"] for size in model["prefill"]["by_size"]] == [40, 8]


def test_without_records_sized_budgets_fall_back_soon_and_say_so():
    requests = [Request(at=T0 + n, queue=3) for n in range(30)]

    at_25_seconds = [report() for report in reports(requests, [], SIZED)][25][0]

    assert at_25_seconds["budget"]["name"] == "documents"
    assert at_25_seconds["budget"]["requests"] == 22
    assert "cannot apply without per-request records" in at_25_seconds["notes"][0]


def test_a_client_that_hangs_up_is_still_judged_under_sized_budgets():
    rank, served = Rank(), Request(at=T0 + 0.2)
    before = scrape_text(rank)
    rank.serve().first_token(Request(queue=20))
    polls = each_second(before, *[scrape_text(rank)] * 20)

    (model,) = [report() for report in reports([], batched([served]), SIZED, polls)][-2]

    found = {b["name"]: (b["requests"], b["breaches"]) for b in model["budgets"]}
    assert found == {"chat": (1, 0), "documents": (1, 1)}


def test_a_span_finds_its_model_among_several():
    a, b = Rank("a"), Rank("b")
    requests = [Request(at=T0 - 5, queue=5), Request(at=T0, queue=0)]
    polls = each_second(scrape_text(a, b), *[scrape_text(a.serve(queue=0), b.serve(queue=5))] * 9)

    models = final([], batched(requests), polls=polls)

    assert [m["slowest"][0]["phases"]["queue"] for m in models] == [0, 5]


def judged(model):
    return {
        b["name"]: (b["requests"], b["breaches"]) for b in model.get("budgets", [model["budget"]])
    }


def test_a_span_that_fits_several_models_is_given_to_none():
    requests = [
        Request(at=T0 + n, overhead=late, decode=3.5 - late)
        for n in range(20)
        for late in (0.01, 2.6)
    ]
    polls = list(polls_of(requests, ranks=[Rank("fast"), Rank("slow")] * 20))
    twins = list(polls_of([Request()] * 2, ranks=[Rank("a"), Rank("b")]))

    fast, slow = final([], batched(requests), polls=polls)

    assert (fast["budget"].get("overruns"), slow["tail"]["requests"]) == (None, 20)
    assert fast["slowest"][0]["ttft"] < 1 < slow["slowest"][-1]["ttft"]
    assert not any("exact_requests" in m for m in final([], batched([Request()] * 2), polls=twins))


def test_spans_are_exact_over_several_ranks():
    requests, ranks = traffic(7, count=600), [Rank(engine=str(n)) for n in range(4)]
    polls = list(polls_of(requests, linger=10, ranks=ranks * 150))

    (model,) = final([], batched(requests), SIZED, polls)

    assert model["exact_requests"] == 600
    assert judged(model) == {"chat": (600, sum(request.ttft > 2 for request in requests))}


def test_a_sized_breach_waits_for_its_own_span_and_no_other():
    requests = [Request(queue=3), Request(queue=3, decode=300)]

    at_12_seconds = next(itertools.islice(reports(requests, batched(requests), SIZED), 12, None))

    assert judged(at_12_seconds()[0]) == {"chat": (1, 1)}


def test_clients_that_hang_up_do_not_push_long_decodes_into_the_wrong_budget():
    requests = [
        Request(at=T0 + 2 * n, queue=3, decode=1 if n % 10 == 9 else 90, hangs_up=n % 10 == 9)
        for n in range(150)
    ]

    (model,) = final(requests, batched(requests), SIZED)

    # Until a first span shows how long decodes are, a few are given up on.
    assert judged(model)["chat"][0] >= 135 - 5
    assert sum(requests for requests, _ in judged(model).values()) == 150


def test_one_request_without_a_span_does_not_turn_records_off():
    requests = [Request(), *(Request(at=T0 + 5 + n, queue=3, decode=40) for n in range(30))]

    (model,) = final(requests, batched(requests)[1:], SIZED)

    assert judged(model) == {"chat": (30, 30), "documents": (1, 0)}


def test_sized_judgements_of_long_decodes_are_in_the_present_window():
    requests = [Request(at=T0 + n, queue=3, decode=40) for n in range(20)]
    replay = Replay(SIZED.engines[0], SIZED, expects_records=True, horizon=10)
    for poll in polls_of(requests):
        replay.take(poll, [record_of(r) for r in requests if 0 <= poll.at - r.finished_at < 1])

    assert replay.report().models[0].verdict.within_budget is False


@pytest.mark.parametrize(("skew", "counted"), [(0, 2), (0.5, 1), (2, 1)])
def test_spans_add_what_a_restart_lost_only_if_their_clock_is_ours(skew, counted):
    polled, lost = Request(at=T0 + 0.2), Request(at=T0 + 1.5)
    restarted = scrape_text(Rank(), started_at=T0 + 10)
    polls = each_second(
        scrape_text(Rank()), scrape_text(Rank().serve()), *[None] * 30, restarted, restarted
    )
    sent = [(at, r._replace(arrived_at=r.arrived_at + skew)) for at, r in batched([polled, lost])]

    (model,) = final([], sent, polls=polls)

    assert (model["requests"], model["budget"]["requests"]) == (counted, counted)
