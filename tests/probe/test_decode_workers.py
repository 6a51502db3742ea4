"""A vLLM decode worker books its wait for KV as queue, and the probe takes it out again."""

import pytest

from harness.engine_samples.vllm import COMPUTED, EXTERNAL, with_nixl
from harness.simulators.vllm_metrics import Rank
from ttft_exporter.probe import reported
from ttft_exporter.probe.attempt import Attempt
from ttft_exporter.probe.completion import Completion
from ttft_exporter.probe.engine_watch import EngineActivity
from ttft_exporter.probe.join import join
from ttft_exporter.probe.rise import Rise
from ttft_exporter.sources.engines import read_scrape


def rise_of(queue, transfers, sent=99):
    rank = Rank().serve(4)
    rank.values |= {EXTERNAL: 396, COMPUTED: 4}
    before = read_scrape(with_nixl(rank))
    rank.serve(queue=queue)
    rank.values |= {EXTERNAL: 396 + sent, COMPUTED: 104 - sent}
    return Rise(before, read_scrape(with_nixl(rank, transfers)))


@pytest.mark.parametrize(
    ("rise", "seen_waiting", "expected"),
    [
        (rise_of(0.42, [0.4]), 0, {"kv_transfer": 0.4, "queue": 0.02}),
        (rise_of(3, [0.4, 0.4]), 0, {"kv_transfer": 0.4, "queue": 2.6}),
        (rise_of(3, [0.4]), 2.9, {"kv_transfer": 2.9, "queue": 0.1}),
        (rise_of(0.42, []), 0, {"unattributed": 0.42}),
        (rise_of(0.42, [], sent=0), 0, {"queue": 0.42}),
    ],
    ids=["timed", "two ranks and a real queue", "a handshake first", "untimed", "sent no KV"],
)
def test_from_the_workers_metrics(rise, seen_waiting, expected):
    phases = rise.timing(seen_waiting).phases

    assert phases == pytest.approx({"overhead": 0.01, "prefill": 0.1, **expected})


@pytest.mark.parametrize(
    ("kv_wait", "expected"),
    [(0.4, {"kv_transfer": 0.4, "queue": 0.1}), (None, {"unattributed": 0.5}), (0, {"queue": 0.5})],
)
def test_from_the_response_of_a_busy_worker(kv_wait, expected):
    timing = reported.from_vllm({"queue_time_ms": 500, "time_to_first_token_ms": 20})
    activity = EngineActivity(was_up=True, was_busy=True, kv_wait=kv_wait)

    observed = join(Attempt(0, timing=timing), [activity], has_gateway=True)

    assert observed.timing.phases == pytest.approx({"prefill": 0.02, **expected})
    assert observed.is_estimate == bool(kv_wait)


@pytest.mark.parametrize(
    ("name", "phase"),
    [("cmpl-___prefill_addr_a:1___decode_addr_b:2_f00", "unattributed"), ("cmpl-f00", "queue")],
)
def test_from_the_response_of_an_unwatched_worker(name, phase):
    metrics = {"queue_time_ms": 500, "time_to_first_token_ms": 20}
    Completion(attempt := Attempt(0)).take_chunk({"id": name, "metrics": metrics}, 1)

    phases = join(attempt, [], has_gateway=True).timing.phases

    assert phases == pytest.approx({"prefill": 0.02, phase: 0.5})
