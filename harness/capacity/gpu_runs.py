"""Fits the model on the start of a run on a real GPU, and predicts the whole run's mean TTFT."""

import gzip
import json
import math
import statistics
from typing import NamedTuple

from harness.captures import DATA
from ttft_exporter.accounting.polls.tracker import Tracker
from ttft_exporter.accounting.ticks import TickLogs
from ttft_exporter.capacity.declined import DeclinedError
from ttft_exporter.capacity.fitting import learn
from ttft_exporter.capacity.simulation import simulate
from ttft_exporter.capacity.watched import Watched, grouped
from ttft_exporter.model.readings import Pool
from ttft_exporter.sources.engines import read_poll
from ttft_exporter.sources.recording import poll_from

RUNS = DATA / "gpu-runs"
SINGLE_ENGINE = ("RTX4090_Llama-3.1-8B", "RTXPRO6000_Llama-3.1-8B", "RTXPRO6000_Qwen3-32B")


class Forecast(NamedTuple):
    true: float
    predicted: float | None
    declined: str = ""


def forecast(name, fitted_seconds):
    """The whole run's requests are worked out from its polls too, and not read from its file."""
    requests = [json.loads(line) for line in (RUNS / name / "requests.jsonl").open()]
    true = statistics.fmean(r["first_token_ts"] - r["queued_ts"] for r in requests)
    with gzip.open(RUNS / name / "as-recording.jsonl.gz") as file:
        polls = [poll_from(json.loads(line)) for line in file]
    slots = json.loads((RUNS / name / "meta.json").read_text())["engine_kwargs"]["max_num_seqs"]
    try:
        fit = learn(_watched([p for p in polls if p.at <= polls[0].at + fitted_seconds], slots))
    except DeclinedError as refusal:
        return Forecast(true, None, str(refusal))
    whole = grouped(_watched(polls, slots).seen.requests, 1, fit.costs.clumping)
    return Forecast(true, statistics.fmean(simulate(whole, fit.model._replace(group=1)).ttfts))


def _watched(polls, slots):
    tracker, logs = Tracker(read_poll, stall_after=5), TickLogs()
    for poll in polls:
        logs.note("", tracker.observe(poll), (), slots)
    (log,) = logs.of(Pool("m")).values()
    return Watched.of(log, -math.inf, math.inf, whole=True)
