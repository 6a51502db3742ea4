"""Which limit, replica or rank is named. Where it matters, the remedy is applied and rerun."""

from dataclasses import replace

import pytest

from harness.interventions.evidence import false_sentences
from harness.interventions.incidents import Incident
from harness.interventions.runs import run
from harness.interventions.scores import score, score_report
from harness.interventions.truth import Truth, watch
from harness.replays import each_second, replayed
from harness.simulators.batching_engine import Tuning
from harness.simulators.vllm_metrics import T0, Rank, Request, polls_of, scrape_text
from ttft_exporter.model.readings import Poll

ROOMY = Tuning(context_seconds=2e-8, jitter=0.05, preempts=True, shows_steps=True)
# It needs about 14 running, 11,000 tokens of KV and a fifth of the GPU's time for prompts.
CALM = Incident(
    seed=1,
    replicas=1,
    are_ranks=False,
    is_round_robin=True,
    rate=5,
    burstiness=1,
    prompt=750,
    answer=100,
    size_spread=0.3,
    impatient=0,
    patience=0,
    budget=2.0,
    tuning=ROOMY,
    events={},
    onset=0,
    watched_from=0,
    seconds=60,
)
FLEET = {"replicas": 3, "rate": 15, "onset": 20, "seconds": 70}


def tuned(**changes):
    return {"tuning": replace(ROOMY, **changes)}


def judged(**changes):
    truth = Truth(replace(CALM, **changes))
    watched = run(truth.incident, is_watched=True)
    return truth, watched, watch(watched)


@pytest.mark.parametrize(
    ("changes", "cause", "words"),
    [
        (tuned(slots=8), "slots_full", "Raise --max-num-seqs or"),
        (tuned(slots=8) | {"impatient": 1, "patience": 5}, "slots_full", "Raise --max-num-seqs"),
        (tuned(slots=8, kv_tokens=8000), "slots_full", "raise both"),
        (tuned(kv_tokens=7000), "kv_cache_full", "KV memory"),
        (tuned(kv_tokens=7000, preempts=False) | {"watched_from": 20}, "kv_cache_full", "KV"),
        # Two requests fit, and leave a third of the cache free.
        (tuned(kv_tokens=2400) | {"size_spread": 0, "rate": 2}, "kv_cache_full", "KV memory"),
        # Every slot is taken, but more of them would not help.
        (tuned(slots=8) | {"prompt": 5000}, "long_steps", "will not end it"),
        # Full steps and answers of one length hold the running count steady, far below the slots.
        (
            tuned(tokens_per_step=2048) | {"prompt": 5000, "answer": 5, "size_spread": 0},
            "long_steps",
            "Add replicas",
        ),
        (
            tuned(slots=24)
            | {"events": {"answers": 4}, "answer": 250, "onset": 40, "seconds": 120},
            "decode_starves_prefill",
            "Cap max_tokens",
        ),
        (tuned(slots=24) | FLEET | {"events": {"routing": 8}}, "uneven_routing", "route by load"),
        (
            tuned(slots=24) | FLEET | {"events": {"routing": 8}, "are_ranks": True},
            "uneven_routing",
            "on rank 0",
        ),
        (tuned(slots=24) | FLEET | {"events": {"replica": 3}}, "slow_replica", "Replace it"),
        # It works off its backlog while its peers are idle.
        (
            tuned(slots=24) | FLEET | {"events": {"replica": 5}, "quiet_for": 30},
            "slow_replica",
            "Replace it",
        ),
        ({"events": {"api_server": 2}}, "api_server", "--api-server-count"),
        (tuned(shows_arrivals=True) | {"events": {"api_server": 2}}, "api_server", "more CPU"),
    ],
)
def test_doing_what_the_verdict_says_ends_the_breach(changes, cause, words):
    truth, watched, report = judged(**changes)

    scored = score_report(truth, watched, report)

    assert truth.over_budget() > 0.2
    assert (scored.cause, scored.mark, scored.false) == (cause, "right", [])
    assert words in report.verdict.remedy


@pytest.mark.parametrize("seed", [20, 78, 109, 172, 269, 318, 405])
def test_a_drawn_incident_gets_no_wrong_cause_and_no_false_sentence(seed):
    scored = score(seed)

    assert (scored.mark, scored.false) == ("right", [])


def test_the_marking_can_fail():
    truth, watched, report = judged(**tuned(slots=8))
    false = ["Answers grew from about 40 to 100 tokens.", "Something that no check knows."]
    verdict = replace(report.verdict, cause="kv_cache_full", evidence=false)

    assert not truth.bears_out(verdict)
    assert false_sentences(truth, watched, replace(report, verdict=verdict)) == false


@pytest.mark.parametrize("answer", [300, 600])
@pytest.mark.parametrize("spread", [0, 1])
def test_answers_still_in_flight_have_not_grown(answer, spread):
    _, _, report = judged(**tuned(slots=16), rate=3, answer=answer, size_spread=spread)

    assert report.verdict.cause == "slots_full"
    assert "grew" not in " ".join(report.verdict.evidence)


def test_a_busy_replica_is_not_called_slow_nor_are_full_peers_offered_its_load():
    _, _, report = judged(**tuned(slots=13) | FLEET | {"events": {"routing": 2.5}})

    assert report.verdict.cause == "slots_full"


@pytest.mark.parametrize("watched_from", [60, 61])
@pytest.mark.parametrize(
    ("event", "cause"), [({"replica": 3}, "slow_replica"), ({"routing": 8}, "uneven_routing")]
)
def test_a_backlog_from_before_the_window_is_not_taken_for_arrivals(event, cause, watched_from):
    late = {"watched_from": watched_from, "seconds": 90, "events": event, "are_ranks": True}

    scored = score_report(*judged(**tuned(slots=24) | FLEET | late))

    assert (scored.cause, scored.mark, scored.false) == (cause, "right", [])


def test_rare_polls_invent_no_surge():
    requests = [Request(T0 + n / 5, overhead=9 * (450 <= n < 500)) for n in range(700)]

    verdict = replayed(polls_of(requests, interval=15))["models"][0]["verdict"]

    assert verdict["phase"] == "overhead"
    assert "Arrivals rose" not in " ".join(verdict.get("evidence", ()))


@pytest.mark.parametrize(("seconds", "phase"), [(500, "prefill"), (800, "queue")])
def test_of_two_incidents_the_present_one_is_explained_or_else_the_larger(seconds, phase):
    def request(at):
        return Request(T0 + at, queue=3 * (60 < at < 200), prefill=0.1 + 2.5 * (440 < at < 500))

    polls = polls_of([request(at) for at in range(0, seconds, 2)], interval=5)
    verdict = replayed(polls)["models"][0]["verdict"]

    assert verdict["phase"] == phase
    assert ("is still going on" if phase == "prefill" else "was the largest") in verdict["advice"]


def test_pods_on_one_federated_page_are_peers():
    watched = run(
        replace(CALM, **tuned(slots=24) | FLEET, events={"routing": 8}, are_ranks=True),
        is_watched=True,
    )
    relabelled = [
        Poll(poll.at, 200, poll.body.replace('{engine="', '{engine="0",pod="llama-'))
        for (poll,) in watched.polls
    ]

    verdict = replayed(relabelled)["models"][0]["verdict"]

    assert (verdict["cause"], verdict["replicas"]) == ("uneven_routing", ["llama-0"])


def test_a_faster_gpu_is_credited_with_the_queue_that_it_would_drain():
    _, watched, report = judged(**tuned(slots=8), prompt=5000, answer=20)
    faster = replace(watched.incident.tuning, token_seconds=ROOMY.token_seconds / 2)

    def mean_ttft(jobs):
        finished = [job for _, job in jobs if job.finished_at < float("inf")]
        return sum(job.first_token_at - job.at for job in finished) / len(finished)

    saved = mean_ttft(watched.jobs) - mean_ttft(run(replace(watched.incident, tuning=faster)).jobs)

    assert saved > 5
    assert report.what_if.faster_gpu_saves.mean == pytest.approx(saved, rel=0.2)


@pytest.mark.parametrize(("cycle", "is_stalled"), [(10, True), (25, True), (100, False)])
def test_a_prefill_that_keeps_beginning_again_is_a_stall(cycle, is_stalled):
    rank = Rank().serve(3)
    scrapes = [scrape_text(rank.set(running=1, kv=(n % cycle + 1) / cycle)) for n in range(60)]

    verdict = replayed(each_second(*scrapes))["models"][0]["verdict"]

    assert (verdict.get("cause") == "stall") is is_stalled
