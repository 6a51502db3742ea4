"""Sends traffic to any real engine, and takes the clients' own figures and `ttft`'s verdict."""

import json
import time
from dataclasses import dataclass

from harness.captures import quantile
from harness.real.processes import TTFT, running, wait_for
from harness.real.servers import sidecar_process, ttft
from harness.rig.load import Load

ALLOWED_SHARE = 0.05  # over budget, with the default target


@dataclass(frozen=True)
class Outcome:
    """What the clients measured. One that got no token counts as over budget."""

    ttfts: list
    budget: float

    @classmethod
    def of(cls, load, asks, budget):
        return cls(load.ttfts + [float("inf")] * (len(asks) - len(load.ttfts)), budget)

    @property
    def share_over(self):
        return sum(seconds > self.budget for seconds in self.ttfts) / len(self.ttfts)

    @property
    def p95(self):
        return quantile(self.ttfts, 0.95)

    @property
    def holds(self):
        return self.share_over <= ALLOWED_SHARE

    def __str__(self):
        over = f"{self.share_over:.0%} of {len(self.ttfts)} over {self.budget:g} s"
        return f"{over}, p95 {self.p95:.2f} s"


def measured(urls, asks, budget, **load):
    return Outcome.of(Load(urls, asks, **load).wait(), asks, budget)


def explained(url, asks, budget, recording, **load):
    """Records one engine under the traffic. Returns the outcome, and `ttft explain`'s verdict."""
    record = [TTFT, "record", url, "--out", recording]
    with running(record, recording.with_suffix(".log")) as recorder:
        wait_for(lambda: recording.stat().st_size > 1000, 60, "the first poll")
        outcome = measured(url, asks, budget, **load)
        time.sleep(1.5)  # for a poll after the last answer
        recorder.terminate()
        assert recorder.wait(20) == 0
    return outcome, verdict_of(recording, "--budget", f"{budget}s")


def explained_by_a_sidecar(urls, asks, budget, folder, **load):
    """The same for replicas: one sidecar watches them all, and `ttft explain` watches that."""
    config = folder / "ttft.yml"
    engines = [{"url": url} for url in urls]
    config.write_text(json.dumps({"engines": engines, "budgets": [{"ttft": f"{budget}s"}]}))
    with sidecar_process(folder, "--config", config, interval="1s") as sidecar:
        sidecar.until(lambda seen: seen("ttft_engine_state", state="ready") == len(urls))
        watch = [TTFT, "explain", sidecar.url, "--watch", "--json", "--window", "10m"]
        with running(watch, reports := folder / f"reports-{sidecar.port}.jsonl"):
            wait_for(lambda: reports.stat().st_size, 60, "the first report")
            outcome = measured(urls, asks, budget, **load)
            time.sleep(3)  # for a poll by each of the two
    *_, last, _unfinished = reports.read_text().split("\n")
    (model,) = json.loads(last)["models"]
    return outcome, model["verdict"]


def verdict_of(*arguments):
    result = ttft("explain", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    (model,) = json.loads(result.stdout)["models"]
    return model["verdict"]
