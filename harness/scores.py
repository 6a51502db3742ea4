"""Scores the product on one capture. The tests hold these scores to their targets."""

import random
from dataclasses import dataclass, replace

from harness import promql
from harness.captures import PHASES, guilty_phase, means, quantile, tail_of
from harness.replays import explained, replayed
from harness.simulators.vllm_metrics import polls_of
from ttft_exporter.config import Config
from ttft_exporter.explain.replay import Replay
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.sources.recording import poll_from

BUDGET = 2.0
WINDOW_POLLS = 10


@dataclass(frozen=True)
class SplitScore:
    requests: int
    true_requests: int
    ttft: float
    worst_error: float
    verdict: str | None
    true_verdict: str
    is_budget_judged_rightly: bool

    @property
    def allowed_error(self):
        return max(0.01 * self.ttft, 0.002)


@dataclass(frozen=True)
class TailScore:
    share_points: float  # the worst phase's share of the tail
    over_points: float  # the share of requests over budget
    p95_percent: float
    bounds: tuple[float, float]  # on the share over budget, in percent
    bounds_hold: bool  # those, and the ones on p95
    is_verdict_right: bool
    promql_p95_percent: float


def score_split(result, requests, first_token_times):
    truth = means(requests)
    breaches = sum(ttft > BUDGET for ttft in first_token_times)
    return SplitScore(
        result["requests"],
        len(requests),
        sum(truth.values()),
        max(abs(result["phases"][phase] - truth[phase]) for phase in PHASES),
        result["verdict"].get("phase"),
        guilty_phase(requests, BUDGET),
        result["verdict"]["within_budget"] == (breaches <= 0.05 * len(first_token_times)),
    )


def from_metrics(capture):
    result = explained(capture.scrapes)
    return score_split(result, capture.polled_requests, capture.first_token_times)


def with_records(capture):
    result = explained(capture.scrapes, capture.spans)
    score = score_split(result, capture.requests, capture.first_token_times)
    truth = means(tail_of(capture.requests, BUDGET))
    tail_error = max(abs(result["tail"]["phases"][phase] - truth[phase]) for phase in PHASES)
    return score, tail_error, result.get("exact_requests", 0)


def windows(capture):
    """For each 10 s window: our phases, the true overhead, and the subtraction's overhead."""
    config = Config()
    replay = Replay(config.engines[0], config, horizon=WINDOW_POLLS - 1)
    polled = []
    for entry in capture.polls:
        replay.take(poll_from(entry))
        polled.append((entry["t"], promql.samples(entry["body"]) if entry["body"] else None))
        since = polled[-WINDOW_POLLS - 1 :][0][0]
        seen = [samples for _, samples in polled[-WINDOW_POLLS - 1 :] if samples]
        subtracted = promql.subtracted_overhead(promql.increase(seen))
        finished = [r for r in capture.polled_requests if since < r.finished_at <= entry["t"]]
        ours = [m["phases"] for m in report_json(replay.report())["models"] if "phases" in m]
        if ours and finished and subtracted is not None:
            yield ours[0], means(finished)["overhead"], subtracted


def score_tail(result, requests, first_token_times, bodies):
    truth, tail = means(tail_of(requests, BUDGET)), result["tail"]["phases"]
    share_error = max(
        abs(tail[phase] / sum(tail.values()) - truth[phase] / sum(truth.values()))
        for phase in PHASES
    )
    budget, p95 = result["budget"], quantile(first_token_times, 0.95)
    breaches = sum(ttft > BUDGET for ttft in first_token_times)
    over_error = budget["breaches"] / budget["requests"] - breaches / len(first_token_times)
    fewest, most = budget["certain_breaches"], budget["possible_breaches"]
    lowest_p95, highest_p95 = result["ttft_bounds"]["p95"]
    risen = promql.increase([promql.samples(body) for body in bodies if body])
    return TailScore(
        100 * share_error,
        100 * over_error,
        100 * (result["ttft"]["p95"] / p95 - 1),
        (100 * fewest / budget["requests"], 100 * most / budget["requests"]),
        fewest <= breaches <= most and lowest_p95 <= p95 <= highest_p95,
        result["verdict"].get("phase") == guilty_phase(requests, BUDGET),
        100 * (promql.histogram_quantile(0.95, risen) / p95 - 1),
    )


def tail_from_metrics(capture):
    bodies = [poll["body"] for poll in capture.polls]
    requests, times = capture.polled_requests, capture.first_token_times
    return score_tail(explained(capture.scrapes), requests, times, bodies)


def tail_at_rate(capture, times):
    """Copies of the capture's requests, with arrivals moved by up to 1 s and phases by 20%."""
    chance = random.Random(times)
    requests = [
        replace(
            request,
            at=request.at + chance.uniform(-1, 1),
            **{phase: getattr(request, phase) * chance.uniform(0.8, 1.2) for phase in PHASES},
        )
        for request in capture.requests
        for _ in range(times)
    ]
    polls = list(polls_of(requests))
    result = replayed(polls)["models"][0]
    return score_tail(result, requests, [r.ttft for r in requests], [poll.body for poll in polls])
