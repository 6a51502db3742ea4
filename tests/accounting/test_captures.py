"""Real vLLM captures and dumps. They are kept outside the repository; see CONTRIBUTING.md."""

import json

import pytest

from harness import scores
from harness.captures import CAPTURES, DATA, Capture, captures_in, means
from harness.real.servers import Scrape
from harness.replays import explained, replayed
from ttft_exporter.accounting.polls.tracker import Tracker
from ttft_exporter.sources.engines import read_poll
from ttft_exporter.sources.recording import poll_from
from ttft_exporter.sources.spans import protobuf

pytestmark = pytest.mark.skipif(not CAPTURES.exists(), reason=f"needs the real captures in {DATA}")
every_capture = pytest.mark.parametrize("capture", captures_in(CAPTURES), ids=lambda c: c.name)


def polls(name):
    return [poll_from(entry) for entry in Capture(CAPTURES / name).polls]


def event_time(name, event):
    events = json.loads((CAPTURES / name / "truth.json").read_text())["events"]
    return next(entry["t"] for entry in events if entry["event"] == event)


@every_capture
def test_from_metrics_alone_the_split_and_the_verdict_are_right(capture):
    score = scores.from_metrics(capture)

    assert score.requests == score.true_requests
    assert score.worst_error <= score.allowed_error
    assert score.verdict == score.true_verdict
    assert score.is_budget_judged_rightly


@every_capture
def test_no_phase_is_negative_in_any_step_and_they_add_up(capture):
    tracker = Tracker(read_poll, stall_after=5)
    steps = [step for entry in capture.polls for step in tracker.observe(poll_from(entry)).steps]

    for step in (step for step in steps if step.finished):
        ttft = step.finished.durations.total - step.decode_seconds
        assert min(step.finished.phases.values()) >= 0
        assert sum(step.finished.phases.values()) == pytest.approx(ttft, abs=0.002)


@every_capture
def test_with_records_it_is_exact(capture):
    score, tail_error, exact = scores.with_records(capture)

    assert score.requests == exact == score.true_requests
    assert max(score.worst_error, tail_error) < 0.001
    assert score.verdict == score.true_verdict
    assert explained(capture.spans)["phases"] == pytest.approx(means(capture.requests), abs=1e-6)


@every_capture
def test_without_records_the_tail_is_near_the_truth(capture):
    score = scores.tail_from_metrics(capture)

    assert score.share_points <= 5
    assert abs(score.p95_percent) <= 10
    assert score.bounds_hold


@every_capture
def test_without_records_the_share_over_budget_is_within_3_points(capture, request):
    if capture.name == "real-load-step":
        reason = "4.5 points: one request of 22, at 1.97 s, shared a poll and a bucket with another"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))

    assert abs(scores.tail_from_metrics(capture).over_points) <= 3


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("preemption", "kv_cache_full"),
        ("queue-bound", "slots_full"),
        ("prefill-contention", "long_steps"),
        ("stall", "stall"),
    ],
)
def test_the_cause_is_the_one_that_was_staged(name, cause):
    assert replayed(polls(name))["models"][0]["verdict"]["cause"] == cause


def test_spans_alone_cannot_tell_a_stall_so_they_name_no_cause():
    assert "cause" not in explained(CAPTURES / "stall" / "spans.jsonl")["verdict"]


@pytest.mark.parametrize("name", ["cold-start", "real-cold-start", "restart"])
def test_the_cold_start_is_within_one_poll_of_the_stopwatch(name):
    stopwatch = event_time(name, "first_health_200") - event_time(name, "process_spawned")

    (start,) = replayed(polls(name))["cold_starts"]

    assert start["seconds"] == pytest.approx(stopwatch, abs=1)


def test_a_queue_is_blamed_long_before_its_requests_finish_decoding():
    name = "load-step-long-decodes"
    first_slow = min(
        (r for r in Capture(CAPTURES / name).requests if r.ttft > 2), key=lambda r: r.at
    )
    for after in range(4, 20):
        so_far = [poll for poll in polls(name) if poll.at <= first_slow.at + after]

        assert replayed(so_far)["models"][0]["verdict"]["phase"] == "queue"


def test_lost_cache_hits_and_longer_prompts_can_be_told_apart():
    def halves(name, cut):
        recorded = polls(name)
        at = round(cut * len(recorded))
        before, after = (replayed(part)["models"][0] for part in (recorded[:at], recorded[at:]))
        grew = after["prefill"]["prompt_tokens"] / before["prefill"]["prompt_tokens"]
        return grew, before["prefix_cache_hit_ratio"] - after["prefix_cache_hit_ratio"]

    longer, hits_lost = halves("prefix-warm-then-busted", 0.5)
    assert (longer < 1.1, hits_lost > 0.7) == (True, True)
    longer, hits_lost = halves("long-decodes", 0.6)
    assert (longer > 2, hits_lost) == (True, 0)


def test_bodies_as_vllm_posted_them_decode_to_their_spans():
    bodies = sorted((CAPTURES / "idle").glob("otlp-body-*.pb"))
    batches = [batch for body in bodies for batch in protobuf.decode(body.read_bytes())]

    found = [span.ttft for batch in batches for span in batch.spans if not isinstance(span, str)]

    known = [request.ttft for request in Capture(CAPTURES / "idle").requests]
    assert found
    assert all(pytest.approx(ttft) in known for ttft in found)


def sample(name):
    path = DATA / "engine-samples" / "vllm" / name
    return explained(path), Scrape(path.read_text())


def test_a_busy_dump_gives_what_its_sums_imply():
    result, raw = sample("v1-queue-heavy.prom")

    def mean(name):
        return raw(f"vllm:{name}_seconds_sum") / raw(f"vllm:{name}_seconds_count")

    ttft = mean("e2e_request_latency") - mean("request_decode_time")
    queue, prefill = mean("request_queue_time"), mean("request_prefill_time")
    decode = {"mean": mean("request_decode_time"), "per_token": mean("inter_token_latency")}
    assert result["requests"] == 12218
    assert result["phases"] == pytest.approx(
        {"overhead": ttft - queue - prefill, "queue": queue, "prefill": prefill}
    )
    assert result["decode"] == pytest.approx(decode)
    assert result["verdict"]["phase"] == "queue"
    assert "prefix_cache_hit_ratio" not in result


def test_an_unused_dump_gives_no_figure():
    result, _ = sample("v1-0.20-idle.prom")

    assert result["requests"] == 0
    assert not result.keys() & {"ttft", "phases", "decode", "prefix_cache_hit_ratio"}


def test_a_v0_dump_under_ray_is_unattributed():
    result, raw = sample("v0-ray-excerpt.prom")

    assert result["phases"] == {"unattributed": raw("ray_vllm:time_to_first_token_seconds_sum")}
    assert result["decode"]["per_token"] == raw("ray_vllm:time_per_output_token_seconds_sum") / 299
    assert "prefix_cache_hit_ratio" not in result


@pytest.mark.parametrize("skew", [-2, 0.2, 1, 2])
def test_spans_on_a_skewed_clock_count_nothing_twice_across_a_restart(skew, save):
    capture = Capture(CAPTURES / "restart")
    spans = [json.loads(line) for line in capture.spans.read_text().splitlines()]
    for span in spans:
        span["start_time_unix_nano"] += int(skew * 1e9)

    result = explained(capture.scrapes, save("\n".join(map(json.dumps, spans))))

    assert len(capture.polled_requests) <= result["requests"] <= len(capture.requests)
    assert result["budget"]["requests"] == explained(capture.scrapes)["budget"]["requests"]
