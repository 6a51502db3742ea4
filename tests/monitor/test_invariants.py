"""Whatever befalls an engine and its records, the sidecar's counters stay true to a few rules."""

import gc
import os
from dataclasses import replace

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from harness.engine_samples import sglang, tensorrt_llm
from harness.simulators.vllm_metrics import T0, Rank, Request, record_of, scrape_text
from ttft_exporter.config import Config, Records
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.readings import Poll
from ttft_exporter.sidecar.collector import MetricsCollector
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.watcher import Watcher
from ttft_exporter.sources.spans import Seen


class Sidecar:
    """The real watcher, monitor and collector, given polls by hand."""

    def __init__(self, records, budgets=None):
        config = Config(
            records=Records(http=("127.0.0.1", 4318) if records else None),
            budgets=budgets or (Budget(),),
        )
        self.monitor = SidecarMonitor(config, T0)
        self.watcher = Watcher(config.engines[0], self.monitor)
        self._seen = Seen()

    def receive(self, record):
        if not self._seen.is_repeat(record):
            self.watcher.offer(record)

    def scrape(self):
        families = MetricsCollector(self.monitor).collect()
        return {
            (sample.name, *sorted(sample.labels.items())): (family.type, sample.value)
            for family in families
            for sample in family.samples
        }


def total(scrape, name):
    return sum(value for key, (_, value) in scrape.items() if key[0] == name)


class Engine:
    def __init__(self, kind, started_at):
        self.kind, self.started_at, self.requests, self.rank = kind, started_at, [], Rank()

    def serve(self, request):
        self.rank.first_token(request)
        if not request.hangs_up:
            self.rank.finish(request)
            self.requests.append(request)

    def poll(self, at):
        if self.kind == "tensorrt-llm":
            return Poll(
                at, 200, tensorrt_llm.scrape_text(self.requests), kind=self.kind, model="llama"
            )
        if self.kind == "sglang":
            return Poll(at, 200, sglang.scrape_text(self.requests))
        return Poll(at, 200, scrape_text(self.rank, started_at=self.started_at))


REQUESTS = st.builds(
    Request,
    queue=st.sampled_from([0.001, 0.4, 1.85, 2.2, 9.0]),
    prefill=st.floats(0.01, 1.5),
    decode=st.floats(0.01, 0.4),  # so that its first token is in the same poll
    prompt=st.sampled_from([100, 9000]),
    hangs_up=st.sampled_from([False, False, False, True]),
)
EVENTS = st.one_of(
    st.tuples(
        st.just("serve"), st.lists(st.tuples(REQUESTS, st.sampled_from([0, 1, 1, 2])), max_size=4)
    ),
    st.tuples(st.sampled_from(["restart", "reset", "miss", "garbage", "replay"]), st.none()),
    st.tuples(st.just("clock"), st.sampled_from([-3600, -5, 20, 4000])),
)
A_RECORD_IN_ANOTHER_REQUESTS_BUCKET = [
    ("serve", [(Request(queue=1.1), 0)]),
    ("serve", [(Request(queue=2.2, decode=2), 1)]),
]


@pytest.mark.parametrize("kind", ["vllm", "tensorrt-llm", "sglang"])
@given(st.lists(EVENTS, max_size=14), st.booleans(), st.booleans())
@example([("serve", [(Request(queue=0.4), 0)]), ("clock", -3600)], True, False)
@example(A_RECORD_IN_ANOTHER_REQUESTS_BUCKET, True, False)
@settings(
    max_examples=25 * int(os.environ.get("FUZZ_ROUNDS", 1)), phases=[Phase.explicit, Phase.generate]
)
def test_counters_rise_phases_add_up_and_nothing_counts_twice(kind, events, records, sized):
    budgets = (Budget("chat", max_prompt_tokens=1000), Budget()) if sized else (Budget(),)
    sidecar, engine = Sidecar(records, budgets), Engine(kind, T0 - 100 if kind == "vllm" else None)
    now, served, sent, before = T0, [], [], {}
    calm = [("serve", [])] * 5
    for event, detail in [*calm, *events, *calm, ("clock", 1000), *calm]:
        now += 1 + (detail if event == "clock" else 0)
        if event in ("restart", "reset"):
            engine = Engine(kind, now)
        for request, copies in detail if event == "serve" else ():
            request = replace(request, at=now - 0.5 - request.ttft - request.decode)
            engine.serve(request)
            served.append(request)
            sent += [record_of(request, len(served))] * (0 if request.hangs_up else copies)
            for record in sent[len(sent) - copies :] if records and not request.hangs_up else ():
                sidecar.receive(record)
        for record in sent if event == "replay" and records else ():
            sidecar.receive(record)
        failed = {
            "restart": Poll(now, None, error="connection refused", refused=True),
            "miss": Poll(now, None, error="timed out"),
            "garbage": Poll(now, 200, "<html>"),
        }
        sidecar.watcher.take(failed.get(event) or engine.poll(now))
        scrape = sidecar.scrape()

        assert all(value >= 0 for _, value in scrape.values())
        for key in scrape.keys() & before.keys():
            assert scrape[key][0] == "gauge" or scrape[key][1] >= before[key][1] - 1e-9, key
        for name in ("attributed_requests_total", "first_token_seconds_count"):
            assert total(scrape, f"ttft_{name}") <= len(served)
        assert total(scrape, "ttft_budget_requests_total") <= len(served)
        assert total(scrape, "ttft_budget_certain_breaches_total") <= sum(
            r.ttft > 2 for r in served
        )
        before = scrape

    if not any(event in ("restart", "reset") for event, _ in events):
        finished = [request for request in served if not request.hangs_up]
        ttft = sum(request.ttft for request in finished)
        unseen = sum(request.overhead for request in finished) if kind == "tensorrt-llm" else 0
        assert total(scrape, "ttft_attributed_requests_total") == len(finished)
        assert ttft - unseen - 1e-6 <= total(scrape, "ttft_phase_seconds_total") <= ttft + 1e-6


def test_changing_model_names_leave_nothing_behind():
    """A day of it; `make bench` runs a week, through real sockets."""
    sidecar, held = Sidecar(records=True), []
    for hour in range(24):
        rank = Rank(f"model-{hour}")
        for minute in range(0, 60, 10):
            now = T0 + 3600 * hour + 60 * minute
            request = Request(at=now - 5, queue=minute / 20)
            sidecar.watcher.offer(record_of(request, hour * 60 + minute))
            rank.serve(queue=minute / 20)
            sidecar.watcher.take(Poll(now, 200, scrape_text(rank, started_at=T0 + 3600 * hour - 9)))
        if hour in (11, 23):
            gc.collect()
            kinds = [type(thing).__module__ for thing in gc.get_objects()]
            ours = sum(str(kind).startswith("ttft_exporter.accounting") for kind in kinds)
            held.append((len(sidecar.scrape()), ours))

    assert held[1][0] == held[0][0]
    assert held[1][1] <= held[0][1] + 20
