"""Recordings of real vLLM servers, with the truth worked out from each request's own span."""

import gzip
import json
import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.paths import RIG, ROOT
from harness.simulators.vllm_metrics import Request

DATA = Path(os.environ.get("TTFT_TEST_DATA", ROOT.parent / "shared" / "data"))
CAPTURES = DATA / "vllm-captures"
RIG_CAPTURES = RIG / "captures"  # written by `make test-vllm`
PHASES = ("overhead", "queue", "prefill")


@dataclass(frozen=True)
class Capture:
    folder: Path

    @property
    def name(self):
        return ("rig: " if self.folder.parent == RIG_CAPTURES else "") + self.folder.name

    @property
    def scrapes(self):
        return self.folder / "scrapes.jsonl.gz"

    @property
    def spans(self):
        return self.folder / "spans.jsonl"

    @cached_property
    def polls(self):
        with gzip.open(self.scrapes, "rt") as lines:
            return [json.loads(line) for line in lines]

    @cached_property
    def requests(self):
        return [request_of(json.loads(line)) for line in self.spans.read_text().splitlines()]

    @cached_property
    def polled_requests(self):
        """Less those that finished after the last poll of a process that then went away."""
        lost, last_good = [], -math.inf
        for poll in self.polls:
            if poll["status"] == 200:
                last_good = poll["t"]
            else:
                lost.append((last_good, poll["t"]))
        return [r for r in self.requests if not any(a < r.finished_at <= b for a, b in lost)]

    @cached_property
    def first_token_times(self):
        """Also of clients that hung up later. They have no span, so their own timing stands in."""
        times = [request.ttft for request in self.requests]
        clients = self.folder / "client.jsonl"
        for client in map(json.loads, clients.read_text().splitlines() if clients.exists() else ()):
            if client["aborted"] and client["first_token"]:
                times.append(client["first_token"] - client["send"])
        return times


def captures_in(folder):
    return [Capture(path.parent) for path in sorted(folder.glob("*/scrapes.jsonl.gz"))]


def request_of(span):
    times = {key.rpartition(".")[2]: value for key, value in span["attributes"].items()}
    ttft, queue = times["time_to_first_token"], times["time_in_queue"]
    prefill = times["time_in_model_prefill"]
    at = span["start_time_unix_nano"] / 1e9
    overhead, decode = ttft - queue - prefill, times["e2e"] - ttft
    return Request(at, overhead, queue, prefill, decode, times["prompt_tokens"])


def means(requests):
    return {p: sum(getattr(r, p) for r in requests) / len(requests) for p in PHASES}


def tail_of(requests, budget):
    """Those over the budget; failing that, the slowest 5%."""
    slowest = sorted(requests, key=lambda request: -request.ttft)
    return [r for r in slowest if r.ttft > budget] or slowest[: math.ceil(len(slowest) / 20)]


def guilty_phase(requests, budget):
    tail = means(tail_of(requests, budget))
    return max(tail, key=tail.get)


def quantile(values, share):
    values = sorted(values)
    rank = share * (len(values) - 1)
    below, above = values[math.floor(rank)], values[math.ceil(rank)]
    return below + (above - below) * (rank % 1)
