"""Clients that leave before a first token: all are counted, and nobody else is."""

import math
import re
from dataclasses import replace

import pytest

from harness.captures import DATA
from harness.engine_samples import sglang
from harness.engine_samples.tensorrt_llm import main_scrape
from harness.real.servers import Scrape
from harness.replays import each_second, explained
from harness.simulators.impatient_clients import (
    accounts_of,
    arrivals,
    engine_for,
    jobs_at,
    patient_requests,
    polls_of_engine,
    polls_of_requests,
    polls_with_leavers,
)
from harness.simulators.metric_lines import line
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0, Rank, Request, api_server_text, drop, scrape_text
from ttft_exporter.config import Config
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Role

BOTH_WAYS = pytest.mark.parametrize("shows_arrivals", [True, False], ids=["counted", "estimated"])


def overload(rate, *, shows_arrivals, patience=1.5, seconds=40, interval=1.0, seed=0, load=2.0):
    """The polls, and when each client gave up."""
    engine, tokens = engine_for(rate / load, shows_arrivals=shows_arrivals)
    times = arrivals(seed, (6, rate / load / 2), (seconds, rate))
    jobs = jobs_at(times, tokens, seed, lambda chance: patience)
    polls = list(polls_of_engine(engine, jobs, seconds + 12 + 2 * interval, interval))
    return polls, sorted(job.gave_up_at - T0 for job in jobs if job.gave_up_at < math.inf)


def case(name):
    if not (path := DATA / name).exists():
        pytest.skip("needs the shared data")
    return path


@pytest.mark.parametrize(("rate", "interval"), [(1, 1), (10, 5), (200, 1), (50, 15)])
def test_replies_give_the_exact_number(rate, interval):
    seconds = 60 if rate < 200 else 15
    polls, gave_up = overload(rate, shows_arrivals=True, interval=interval, seconds=seconds)
    accounts = accounts_of(polls)

    assert accounts.history[0][1] == 0
    assert accounts.abandoned == len(gave_up)
    assert accounts.against_budget >= 0.75 * len(gave_up)
    assert accounts.judged.certain >= accounts.against_budget
    assert accounts.tally.counts[Count.ABORTED] == 0
    first_seen = next(second for second, _, against in accounts.history if against)
    assert first_seen - gave_up[0] <= max(15, 2 * interval)


@pytest.mark.parametrize("rate", [10, 50])
def test_time_spent_waiting_gives_an_estimate_that_is_never_certain(rate):
    polls, gave_up = overload(rate, shows_arrivals=False)
    accounts = accounts_of(polls, budget=5.0)
    judged = accounts.judged

    assert accounts.abandoned == pytest.approx(len(gave_up), rel=0.25)
    assert judged.breaches == judged.possible == accounts.abandoned
    assert judged.certain == 0
    assert judged.slow.means() == {Phase.QUEUE: pytest.approx(1.5, rel=0.25)}
    assert any("estimate from time spent waiting" in note for note in accounts.tally.notes)
    assert next(second for second, gone, _ in accounts.history if gone) - gave_up[0] <= 15


def test_quick_cancels_on_an_idle_engine_are_counted_but_are_no_breach():
    engine, tokens = engine_for(100, shows_arrivals=True)
    times = arrivals(0, (30, 20))
    jobs = jobs_at(times, tokens, 0, lambda chance: chance.choice([0.02, math.inf]))
    accounts = accounts_of(polls_of_engine(engine, jobs, 40), budget=0.3)

    assert accounts.abandoned == sum(job.gave_up_at < math.inf for job in jobs) > 200
    assert accounts.against_budget == accounts.judged.breaches == 0


@pytest.mark.parametrize("share", [0.25, 0.5])
def test_those_who_are_passed_over_until_they_leave_are_breaches(share):
    served = [Request(at, decode=2) for at in arrivals(0, (60, 20 * (1 - share)))]
    leavers = [(at, 6.0) for at in arrivals(1, (60, 20 * share))]
    accounts = accounts_of(polls_with_leavers(served, leavers, 60))

    assert accounts.abandoned > 200
    assert accounts.judged.breaches == accounts.abandoned
    assert accounts.judged.slow.means() == {Phase.QUEUE: pytest.approx(6, rel=0.4)}


def test_the_estimate_is_quick_though_the_queue_was_never_empty_before():
    before = [Request(at, queue=0.9, decode=2) for at in arrivals(0, (60, 40))]
    served = [Request(at + 60, queue=1.1, decode=2) for at in arrivals(1, (45, 20))]
    leavers = [(at + 60, 1.4) for at in arrivals(2, (45, 20))]
    polls = polls_with_leavers([*before, *served], leavers, 105)
    accounts = accounts_of(replace(p, body=drop(p.body, "http_", "render")) for p in polls)

    assert 60 < next(second for second, gone, _ in accounts.history if gone) <= 95


@pytest.mark.parametrize(("wait", "cancels_from"), [(60, 300), (300, 0)])
def test_quick_cancels_are_not_given_the_wait_of_requests_of_low_priority(wait, cancels_from):
    times = arrivals(0, (400, 10))
    served = [Request(at, queue=wait * (n % 25 == 24), decode=2) for n, at in enumerate(times)]
    leavers = [(at, 0.05) for at in arrivals(1, (400, 10)) if at > T0 + cancels_from]
    accounts = accounts_of(polls_with_leavers(served, leavers, 400))

    assert accounts.abandoned > 900
    assert accounts.against_budget == 0


def test_those_who_give_up_while_long_answers_hold_every_slot_are_breaches():
    engine, _ = engine_for(2, shows_arrivals=True)
    holders = jobs_at([T0 + 0.1] * 4, 500, 0)
    jobs = jobs_at([T0 + 1 + n / 4 for n in range(12)], 2, 0, lambda chance: 2.5)
    accounts = accounts_of(polls_of_engine(engine, holders + jobs, 35))

    assert accounts.abandoned == accounts.judged.breaches == 12
    assert accounts.judged.slow.means() == {Phase.QUEUE: pytest.approx(2.5, rel=0.4)}


def test_clients_that_give_up_on_a_stalled_engine_are_breaches_with_no_phase():
    rank = Rank().serve(20).set(running=4)
    polls = each_second(*(scrape_text(rank) + api_server_text(24 + n, 20 + n) for n in range(30)))
    accounts = accounts_of(polls)

    assert 20 <= accounts.judged.breaches <= 29 - 4  # the four that ran may have had a token
    assert not accounts.judged.overruns


@BOTH_WAYS
@pytest.mark.parametrize("interval", [1, 15])
def test_an_overload_of_patient_clients_invents_none(shows_arrivals, interval):
    polls, _ = overload(20, shows_arrivals=shows_arrivals, patience=math.inf, interval=interval)
    assert accounts_of(polls).abandoned == 0


@BOTH_WAYS
@pytest.mark.parametrize(("rate", "queue"), [(1, 0.3), (10, 0.0), (10, 1.2)])
def test_low_priorities_and_bursts_invent_none(shows_arrivals, rate, queue):
    requests = patient_requests(0, rate, 130, queue=queue, low_priority=0.02)
    polls = polls_of_requests(requests, 130, 2, shows_arrivals=shows_arrivals)
    assert accounts_of(polls).abandoned == 0


def test_clients_that_hang_up_after_a_long_prefill_are_not_taken_for_those_before():
    requests = patient_requests(0, 10, 50, prefill=2.0, hangs_up=0.3)
    accounts = accounts_of(polls_of_requests(requests, 80, shows_arrivals=True))

    assert accounts.abandoned <= 0.01 * len(requests)
    assert accounts.tally.counts[Count.ABORTED] == sum(request.hangs_up for request in requests)


@BOTH_WAYS
def test_a_stall_and_a_restart_invent_none(shows_arrivals):
    engine, tokens = engine_for(10, shows_arrivals=shows_arrivals)
    jobs = jobs_at(arrivals(0, (40, 12)), tokens, 0)

    def freeze(second):
        engine.tuning.frozen = 15 <= second < 30

    polls = list(polls_of_engine(engine, jobs, 45, before_poll=freeze))
    again = [
        replace(poll, at=poll.at + 60, body=poll.body.replace(str(T0 - 1000), str(T0 + 50)))
        for poll in polls[:15]
    ]
    assert accounts_of(polls + again).abandoned == 0


@BOTH_WAYS
def test_preempted_requests_wait_again_and_have_not_left(shows_arrivals):
    rank, texts = Rank().serve(5), []
    for second in range(40):
        preempted = 12 if 5 <= second < 30 else 0
        rank.values["num_preemptions_total"] += preempted * (second == 5)
        rank.serve(10, queue=1.0).set(running=30 - preempted, waiting=10 + preempted)
        texts.append(scrape_text(rank) + api_server_text(0, 10 * second) * shows_arrivals)
    assert accounts_of(each_second(*texts)).abandoned == 0


def test_replies_that_were_never_for_a_first_token_are_not_counted():
    rank, texts = Rank().serve(5), []
    for second in range(10):
        text = scrape_text(rank.serve(10)) + api_server_text(30 * second, 13 * second)
        # Three a second are refused after their stream has begun.
        text = text.replace('reason="x"} 0.0', f'reason="x"}} {3 * second}')
        for handler, status in (("/tokenize", "2xx"), ("/v1/completions", "4xx")):
            labels = f'handler="{handler}",method="POST",status="{status}"'
            text += f"http_requests_total{{{labels}}} {7 * second}\n"
        texts.append(text)
    assert accounts_of(each_second(*texts)).abandoned == 0


@pytest.mark.parametrize("stale", ["time_to_first_token", "http_requests", "num_requests_"])
def test_a_family_that_is_a_poll_behind_or_missing_invents_none(stale):
    requests = patient_requests(0, 20, 25, hangs_up=0.3)
    polls = list(polls_of_requests(requests, 30, shows_arrivals=True))
    for index in (8, 15, 16):
        old = "".join(x for x in polls[index - 1].body.splitlines(True) if stale in x)
        body = drop(polls[index].body, stale) + old * (index != 16)
        polls[index] = replace(polls[index], body=body)
    assert accounts_of(polls).abandoned == 0


@pytest.mark.parametrize("patience", [1.5, math.inf])
def test_with_several_choices_to_a_reply_waiting_still_tells(patience):
    def quartered(match):
        return f"{match[1]} {float(match[2]) // 4}"

    polls, gave_up = overload(30, shows_arrivals=True, patience=patience)
    polls = [replace(p, body=re.sub(r'(status="2xx"}) (.*)', quartered, p.body)) for p in polls]
    assert accounts_of(polls).abandoned == pytest.approx(len(gave_up), rel=0.3)


@pytest.mark.parametrize("patience", [2.0, math.inf])
def test_tensorrt_llm_times_first_tokens_only_at_the_finish(patience):
    engine, tokens = engine_for(5)
    jobs, texts = jobs_at(arrivals(0, (5, 2), (35, 12)), tokens, 0, lambda chance: patience), []
    for poll in polls_of_engine(engine, jobs, 50):
        done = [
            Request(0, 0, job.phases["queue"], 0.05, job.finished_at - job.first_token_at)
            for job in jobs
            if job.finished_at <= poll.at
        ]
        waiting, running = (
            Scrape(poll.body)(f"vllm:num_requests_{n}") for n in ("waiting", "running")
        )
        # It calls both kinds active, and those that run scheduled.
        texts.append(main_scrape(done, active=waiting + running, scheduled=running, slots=2048))
    gave_up = sum(job.gave_up_at < math.inf for job in jobs)
    assert accounts_of(each_second(*texts)).abandoned == pytest.approx(gave_up, rel=0.4)


def test_a_batch_of_low_priority_that_others_go_ahead_of_invents_none():
    batch = [Request(T0 + 10.5, queue=10 + number / 4) for number in range(200)]
    polls = polls_of_requests([*patient_requests(0, 2, 60, queue=0.4), *batch], 80)
    assert accounts_of(polls).abandoned == 0


def test_the_rust_front_end_times_those_who_left_as_if_they_had_finished():
    rank, texts = Rank().with_prompt_sizes().serve(5), []
    aborts = 'request_success_total|finished_reason="abort"'
    for second in range(10):
        rank.values[aborts] = 4 * second
        rank.values[aborts.replace("abort", "length")] = 5 + 3 * second
        texts.append(scrape_text(rank.set(running=2, waiting=10)))
        rank.serve(3, queue=1.4)
        rank.first_token(Request(queue=1.4))
        for request in (Request(queue=1.4), *[Request(0, 1.5, 0, 0, 0)] * 3):
            rank.finish(request)
    accounts = accounts_of(each_second(*texts), budget=3.0)

    assert (accounts.abandoned, accounts.tally.counts[Count.ABORTED]) == (27, 9)
    assert (accounts.judged.requests, accounts.judged.breaches) == (63, 27)
    assert accounts.judged.slow.means() == {Phase.QUEUE: pytest.approx(1.5, abs=0.05)}
    assert accounts.tally.split.means()[Phase.OVERHEAD] < 0.02
    for tokens in (Count.FINISHED_PROMPT_TOKENS, Count.FINISHED_COMPUTED_TOKENS):
        assert accounts.tally.counts[tokens] / accounts.tally.split.requests == pytest.approx(100)


@pytest.mark.parametrize(("budget", "breaches"), [(1.0, 54), (3.0, 36)])
def test_sglang_times_some_who_left_and_they_are_judged_once(budget, breaches):
    def scrape(second):
        """Each second two are served, three are timed after they left, and one is not."""
        text = sglang.scrape_text([Request(queue=1.4)] * 5 * second)
        text += line("sglang:num_aborted_requests_total", 4 * second, model_name="llama")
        for status, each in ((200, 2), (400, 4)):
            labels = {"endpoint": "/v1/completions", "status_code": status}
            text += line("sglang:http_responses_total", each * second, **labels)
        return text

    accounts = accounts_of(each_second(*map(scrape, range(1, 11))), budget)
    counts = accounts.tally.counts

    assert (counts[Count.OK], counts[Count.ABORTED], accounts.abandoned) == (18, 0, 36)
    assert (accounts.judged.requests, accounts.judged.breaches) == (54, breaches)

    untold = accounts_of(each_second(*(drop(scrape(n), "http_responses") for n in range(1, 11))))
    assert untold.abandoned is None
    assert any("does not tell which aborted" in note for note in untold.tally.notes)


def test_two_dumps_count_those_who_left_between_them(save):
    polls, gave_up = overload(10, shows_arrivals=True, seconds=20)
    report = explained(save(polls[3].body, "before"), save(polls[-1].body, "after"))

    assert report["abandoned"] == len(gave_up)
    assert (report["verdict"]["within_budget"], report["verdict"]["phase"]) == (False, "queue")
    assert explained(save(polls[-1].body))["abandoned"] == len(gave_up)
    assert "abandoned" not in explained(save(drop(polls[-1].body, "http_requests_total")))


@pytest.mark.parametrize("role", [None, Role.DECODE])
@BOTH_WAYS
def test_arrivals_are_exported_once_for_all_ranks_or_not_at_all(shows_arrivals, role):
    sidecar = OfflineSidecar(Config(), T0, serving_role=role)
    ranks = [Rank(engine=number) for number in "01"]
    for number, poll in enumerate(each_second(*[""] * 4)):
        api = api_server_text(6 * number + 6, 6 * number + 6) * shows_arrivals
        sidecar.take(replace(poll, body=scrape_text(*(rank.serve(3) for rank in ranks)) + api))
    text, labels = sidecar.scrape_text(), {"model_name": "llama", "serving_role": role or "both"}

    assert len(re.findall("^ttft_arrivals_total", text, re.MULTILINE)) == shows_arrivals
    assert not shows_arrivals or Scrape(text)("ttft_arrivals_total", **labels) == 18
    assert 'outcome="abandoned"' in text


@pytest.mark.parametrize(
    ("name", "sent", "gave_up"),
    [("vllm/impatient", 246, 120), ("vllm/rust-impatient", 80, 51), ("sglang/impatient", 80, 58)],
)
def test_real_engines_with_impatient_clients(name, sent, gave_up):
    report = explained(case(f"cases/{name}.jsonl.gz"))

    assert report["abandoned"] == gave_up
    assert (report["verdict"]["within_budget"], report["verdict"]["phase"]) == (False, "queue")
    assert report["budget"]["requests"] == pytest.approx(sent, abs=2)
    assert any("had already left" in note for note in report["notes"]) == ("sglang" in name)


def test_those_who_left_before_a_token_are_told_from_those_who_left_after():
    report = explained(case("vllm-captures/aborts/scrapes.jsonl.gz"))

    assert report["abandoned"] == 34
    assert report["verdict"]["within_budget"]  # a fifth left, all within 1 s, from a short queue
