"""Starts as the sidecar sees them: in progress, failed, finished, and woken from sleep."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.real.processes import free_port, get, wait_for
from harness.real.servers import Scrape, Scripted, send, ttft
from harness.replays import each_second, replayed
from harness.simulators.logs import READY, VLLM_START, VLLM_STEPS, text, vllm, vllm_start
from harness.simulators.vllm_metrics import T0, Rank, scrape_text
from ttft_exporter.accounting.polls.tracker import Tracker
from ttft_exporter.cold_starts import endpoints
from ttft_exporter.cold_starts.boot_time import dated_early_by
from ttft_exporter.cold_starts.watch import StartWatch
from ttft_exporter.cold_starts.wording import starting_notes
from ttft_exporter.config import Engine
from ttft_exporter.model.readings import Interval
from ttft_exporter.series.cold_starts import add_starts
from ttft_exporter.series.families import Families
from ttft_exporter.sources.engines import read_poll

STEPS, STEP_TOTALS = "ttft_last_cold_start_step_seconds", "ttft_cold_start_step_seconds_total"
AWAKE = 'engine_sleep_state|sleep_state="awake"'


class Watched:
    """One poll a second from T0, with no sockets and no waiting."""

    def __init__(self, log=None, url="engine:8000", kind=None, **options):
        self.log, self.now, self._kind = log, T0, kind
        self.watch = StartWatch(replace(Engine.at(url), log=log and str(log)), **options)
        self._tracker = Tracker(read_poll, stall_after=5)

    def poll(self, answer=None, times=1, spans=()):
        for poll in each_second(*[answer] * times, start=self.now):
            progress, status = self._tracker.observe(poll), self._tracker.status
            if self._kind and status.reading:
                status = replace(status, reading=replace(status.reading, engine=self._kind))
            self.watch.observe(poll, status, progress, list(spans))
        self.now += times
        families, seen = Families(), Scrape("")
        add_starts(families, "engine", self.watch.totals)
        seen.samples = [sample for family in families for sample in family.samples]
        return seen

    def notes(self, now):
        totals = self.watch.totals
        return starting_notes("engine:8000", totals.starting, totals.failed_in_a_row, now)

    def write(self, lines):
        with self.log.open("a") as file:
            file.write(text(lines))
        os.utime(self.log, (self.now, self.now))

    def start(self, until=85, zone=0):
        """Writes a start as it happens."""
        began = self.now
        for second in range(until + 1):
            self.write(vllm(s, m, at=began + zone) for s, m in VLLM_START if s == second)
            self.write([READY] * (second == 85))
            seen = self.poll()
        return seen


@pytest.fixture
def log(tmp_path):
    return tmp_path / "engine.log"


@pytest.mark.parametrize("zone", [0, 9 * 3600, -400 * 86400])
def test_the_logs_steps_add_up_to_the_start_timed_from_outside(log, zone):
    engine = Watched(log)
    engine.poll(times=12)
    engine.start(zone=zone)

    seen = engine.poll(scrape_text(Rank(), started_at=T0))

    assert seen("ttft_last_cold_start_seconds") == 97.5
    assert seen.by(STEPS, "step") == seen.by(STEP_TOTALS, "step") == VLLM_STEPS | {"runtime": 22.5}
    assert seen("ttft_engine_starting_timestamp_seconds") is None


def test_without_a_process_start_the_log_keeps_the_image_pull_out(log):
    engine = Watched(log)
    pulling = engine.poll(times=300)
    engine.start()

    seen = engine.poll(scrape_text(Rank(), started_at=None))

    assert pulling("ttft_engine_starting_timestamp_seconds") == T0
    assert pulling("ttft_engine_starting_step") is None
    assert seen.by(STEPS, "step") == VLLM_STEPS
    assert seen("ttft_last_cold_start_estimated") == 1


def test_a_log_emptied_by_a_restart_dates_the_new_process(log):
    engine = Watched(log)
    engine.write(vllm_start(T0 - 500))
    engine.poll(scrape_text(Rank().serve(50), started_at=None), times=6)
    down = engine.poll(times=40)
    log.write_text("")
    engine.poll(times=9)
    engine.start()

    seen = engine.poll(scrape_text(Rank(), started_at=None))

    assert down("ttft_engine_starting_timestamp_seconds") is None
    assert seen.by(STEPS, "step") == VLLM_STEPS | {"runtime": 19}
    assert seen("ttft_failed_starts_total") == 0


@pytest.mark.parametrize(("until", "step"), [(7, "runtime"), (45, "weights"), (60, "compile")])
def test_a_restart_in_progress_shows_its_age_and_step(log, until, step):
    engine = Watched(log)
    engine.poll(scrape_text(Rank().serve(5)))
    engine.poll(times=9)

    seen = engine.start(until)

    assert seen("ttft_engine_starting_timestamp_seconds") == T0 + 10
    assert seen.by("ttft_engine_starting_step", "step") == {step: 1}
    assert engine.notes(T0 + 10 + until) == [
        f"Engine engine:8000 has been starting for about {until} s, and is in step {step}."
    ]


def test_a_sidecar_that_comes_in_late_reads_the_log_so_far(log):
    engine = Watched(log)
    engine.write(vllm_start(T0 - 56 + 3600, until=56))

    seen = engine.poll()

    assert seen("ttft_engine_starting_timestamp_seconds") == T0 - 56
    assert seen.by("ttft_engine_starting_step", "step") == {"compile": 1}


def test_beside_a_warm_engine_an_old_log_is_no_start_and_no_failure(log):
    engine = Watched(log)
    engine.write(vllm_start(T0 - 900, until=10) + vllm_start(T0 - 800))

    seen = engine.poll(scrape_text(Rank().serve(500)), times=3)

    assert (seen("ttft_cold_starts_total"), seen("ttft_failed_starts_total")) == (0, 0)
    assert seen(STEPS) is seen("ttft_engine_starting_timestamp_seconds") is None


def test_an_earlier_starts_log_is_not_lent_to_a_later_one(log):
    engine = Watched(log)
    engine.start()
    engine.poll(scrape_text(Rank(), started_at=T0))
    engine.poll(times=100)

    seen = engine.poll(scrape_text(Rank(), started_at=T0 + 88))

    assert seen.by(STEPS, "step") == {"other": 98.5}
    assert seen(STEP_TOTALS) == pytest.approx(seen("ttft_cold_start_seconds_total"))


def test_a_crash_loop_is_told_from_a_slow_start(log):
    engine = Watched(log)
    engine.start(until=50)
    slow = engine.poll(times=600)
    engine.write([vllm(651, "EngineCore failed to start.")])
    engine.poll()
    engine.start(until=12)  # killed without a word
    looping = engine.start(until=3)

    assert (slow("ttft_failed_starts_total"), looping("ttft_failed_starts_total")) == (0, 2)
    assert looping("ttft_engine_starting_timestamp_seconds") == engine.now - 4
    assert "2 failed starts: a crash loop" in engine.notes(engine.now)[0]
    assert (
        engine.poll(scrape_text(Rank(), started_at=engine.now - 4))("ttft_cold_starts_total") == 1
    )
    assert engine.notes(engine.now) == []


def test_a_log_that_cannot_be_read_is_said_once_and_costs_only_the_steps(log, caplog):
    engine = Watched(log)
    engine.poll(times=10)
    assert not caplog.messages

    seen = engine.poll(scrape_text(Rank(), started_at=T0), times=3)

    assert seen.by(STEPS, "step") == {"other": 9.5}
    assert sum("cannot read its log" in message for message in caplog.messages) == 1


def spans(at, **extents):
    return [Interval(n.replace("_", " "), at + a, at + b) for n, (a, b) in extents.items()]


def test_late_spans_refine_the_steps_and_no_counter_falls():
    engine, ready = Watched(expects_spans=True), scrape_text(Rank(), started_at=T0)
    engine.poll(times=40)
    early = engine.poll(ready, spans=spans(T0, Worker_init=(12, 13), Executor_init=(10, 30)))
    ranks = spans(T0, Load_model=(20, 28)) + spans(T0, Load_model=(21, 30), Prepare_model=(30, 38))
    late = engine.poll(ready, spans=ranks)
    settled = engine.poll(ready, times=30)

    steps = {"runtime": 20, "weights": 10, "warmup": 8, "other": 1.5}
    assert early(STEPS) == early("ttft_cold_start_seconds_total") == 39.5
    assert (late.by(STEPS, "step"), late(STEP_TOTALS)) == (steps, 0)
    assert {step: s for step, s in settled.by(STEP_TOTALS, "step").items() if s} == steps


def test_spans_tell_of_a_crash_loop_too():
    engine = Watched(expects_spans=True)
    for attempt in range(3):
        engine.poll(times=29)
        seen = engine.poll(spans=spans(T0 + 30 * attempt, Executor_init=(10, 20)))

    assert seen("ttft_failed_starts_total") == 2
    assert seen.by("ttft_engine_starting_step", "step") == {"warmup": 1}


SGLANG_GAUGES = """\
sglang:startup_time_seconds{phase="load_weight",tp_rank="0"} 19.0
sglang:startup_time_seconds{phase="load_weight",tp_rank="1"} 20.0
sglang:startup_time_seconds{phase="kv_cache_allocation"} 1.0
sglang:startup_time_seconds{phase="scheduler_e2e"} 35.0
sglang:startup_time_seconds{phase="tokenizer_e2e"} 40.0
sglang:startup_cuda_graph_time_seconds{phase="prefill"} 5.0
sglang:startup_cuda_graph_time_seconds{phase="decode"} 2.0
"""


@pytest.mark.parametrize("prefix", ["sglang:", "sglang_"])
def test_sglangs_gauges_give_steps_and_are_never_added_up(prefix):
    engine = Watched()
    engine.poll(times=50)

    seen = engine.poll(
        scrape_text(Rank(), started_at=None) + SGLANG_GAUGES.replace("sglang:", prefix)
    )

    assert seen.by(STEPS, "step") == {"weights": 20, "graph_capture": 7, "warmup": 1, "other": 22}


def test_tensorrt_llms_server_info_is_read_once_after_a_start(serve):
    warmup = {"gen_cuda_graph_capture_seconds": 1.0, "total_warmup_seconds": 5.0, "note": "x"}
    metrics = {
        "model_loader": {"total_model_loading_seconds": 9.0, "weight_population_seconds": 4.0},
        "initial_model_engine": warmup,
        "final_model_engine": warmup,
        "py_executor": {"total_py_executor_creation_seconds": 21.0},
    }
    server = serve(json.dumps({"startup_metrics": metrics}))
    engine = Watched(url=f"{server.url}/prometheus/metrics", kind="tensorrt-llm")
    engine.poll(times=50)

    seen = engine.poll(scrape_text(Rank(), started_at=None), times=40)

    assert seen.by(STEPS, "step") == {"weights": 9, "graph_capture": 2, "warmup": 8, "other": 31}
    assert [request.path for request in server.seen] == ["/server_info"]


def test_a_tensorrt_llm_without_server_info_still_has_its_start(serve):
    server = serve(lambda handler: send(handler, "{}", 404))
    engine = Watched(url=server.url, kind="tensorrt-llm")
    engine.poll(times=50)

    assert engine.poll(scrape_text(Rank(), started_at=None)).by(STEPS, "step") == {"other": 50}


KEYS = st.sampled_from(["startup_metrics", "total_warmup_seconds", "total_model_loading_seconds"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner, max_size=2),
    max_leaves=6,
)


@given(ANY_JSON, st.text(max_size=12))
def test_no_answer_of_an_endpoint_gives_an_impossible_time(document, junk):
    found = [
        endpoints.timings_in_server_info(json.dumps({"startup_metrics": document}).encode()),
        endpoints.timings_in_server_info(junk.encode()),
        endpoints.timings_in_scrape(SGLANG_GAUGES.replace("5.0", junk)),
    ]

    assert all(0 < s < 86400 for timings in filter(None, found) for s in timings.parts.values())


def first_requests(in_first_poll):
    rank = Rank().serve(prefill=1.527).serve(in_first_poll - 1, prefill=0.048)
    yield scrape_text(rank, started_at=T0)
    for _ in range(7):
        yield scrape_text(rank.serve(7, prefill=0.048), started_at=T0)


@pytest.mark.parametrize("in_first_poll", [1, 6])
def test_a_first_request_that_compiles_is_the_starts_penalty(in_first_poll):
    engine = Watched()
    engine.poll(times=30)

    seen = [engine.poll(answer) for answer in first_requests(in_first_poll)]

    assert seen[0]("ttft_last_cold_start_penalty_seconds") is None
    assert seen[-1]("ttft_last_cold_start_penalty_seconds") == pytest.approx(1.537 - 0.058)
    assert seen[-1]("ttft_last_cold_start_seconds") == 29.5


def test_a_first_request_that_compiles_is_shown_with_the_start_and_breaks_no_budget():
    report = replayed(each_second(*[None] * 30, *first_requests(1)), budget=1.0)

    assert report["cold_starts"][0]["penalty"] == pytest.approx(1.479)
    assert report["models"][0]["verdict"]["within_budget"]


def sleepy(awake, sleeps=0, calls=0, seconds=0):
    rank, name = Rank(), "vllm:sleep_mode_operation_duration_seconds"
    rank.values[AWAKE] = awake
    totals = [
        f'{name}_count{{operation="sleep"}} {sleeps}.0',
        f'{name}_count{{operation="wake"}} {calls}.0',
        f'{name}_sum{{operation="wake"}} {float(seconds)}',
    ]
    return scrape_text(rank) + text(totals if sleeps else ())


def test_a_wake_in_stages_is_one_and_a_call_while_awake_is_none():
    engine = Watched()
    for totals in ((1, 5, 5, 50), (0, 6, 5, 50), (0, 6, 6, 52), (1, 6, 7, 53), (1, 6, 8, 53.1)):
        seen = engine.poll(sleepy(*totals))

    assert (seen("ttft_wakes_total"), seen("ttft_wake_seconds_total")) == (1, 3)
    assert seen("ttft_cold_starts_total") == 0


@pytest.mark.parametrize("in_metrics", [0, 1])
def test_a_wake_in_the_log_counts_once(log, in_metrics):
    engine = Watched(log)
    engine.poll(sleepy(1))
    engine.write([vllm(1, "It took 1.000000 seconds to fall asleep.")])
    engine.poll(sleepy(0, in_metrics))
    engine.write([vllm(2, "It took 2.000000 seconds to wake up tags {'weights'}.")])

    seen = engine.poll(sleepy(1, in_metrics, 1, 2), times=2)

    assert (seen("ttft_wakes_total"), seen("ttft_wake_seconds_total")) == (1, 2)


@pytest.mark.skipif(not Path("/proc/stat").exists(), reason="needs Linux")
def test_a_process_on_this_machine_is_dated_to_a_tick():
    from prometheus_client import ProcessCollector

    before = time.time()
    if not (child := os.fork()):
        os._exit(0)
    after = time.time()
    families = ProcessCollector(pid=lambda: child, registry=None).collect()
    stated = next(f.samples[0].value for f in families if f.name == "process_start_time_seconds")
    os.waitpid(child, 0)

    assert before - 0.02 <= stated + dated_early_by("127.0.0.1", stated) <= after + 0.02
    assert dated_early_by("engine", stated) == 0


@pytest.mark.parametrize("through", ["file", "pipe"])
def test_a_sidecar_shows_the_start_on_its_status_page_and_to_explain(start_sidecar, log, through):
    port, began = free_port(), time.time() - 85
    if through == "pipe":
        os.mkfifo(log)
    sidecar = start_sidecar("--engine", f"127.0.0.1:{port}", "--engine.log", log)
    lines = vllm_start(began)
    with log.open("w", buffering=1) as writer:
        writer.write(text(lines[:7]))
        sidecar.until(lambda seen: seen("ttft_engine_starting_step", step="compile"))
        starting = get(sidecar.url)
        writer.write(text(lines[7:]))
        sidecar.until(lambda seen: not seen("ttft_engine_starting_step"))
        with Scripted(scrape_text(Rank(), started_at=began - 10), port):
            sidecar.until(lambda seen: seen("ttft_cold_starts_total"))
            result = ttft("explain", sidecar.url, "--window", "0.2s", "--json")
            ready = get(sidecar.url)

    (start,) = json.loads(result.stdout)["cold_starts"]
    assert "is in step compile" in starting
    assert "graph_capture" in ready
    assert start["steps"] == pytest.approx(VLLM_STEPS | {"runtime": start["seconds"] - 75})


def test_a_pipe_is_emptied_even_while_no_poll_reads_it(log):
    os.mkfifo(log)
    engine = Watched(log)

    with log.open("w") as writer:  # a pipe holds 64 KiB, so this would never end
        writer.write(text(["x" * 100] * 20_000 + vllm_start(until=10)))

    wait_for(lambda: engine.poll()("ttft_engine_starting_step", step="weights"))
