"""The sidecar beside vLLM's own server. Each scenario is also kept for the accuracy benchmark."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import scores
from harness.captures import PHASES, RIG_CAPTURES, Capture, means, tail_of
from harness.real.processes import TTFT, exchange, free_port, post, running, wait_for
from harness.real.servers import sidecar_process, ttft
from harness.rig.load import Ask, Load, evenly
from harness.rig.server import MODEL, vllm_server
from harness.rig.shared import INJECTED, START_STEPS, rise

pytestmark = pytest.mark.vllm

SCENARIOS = {
    # Not a whole number a second, or the same requests would always meet the pollers' scrapes.
    "light": (evenly(2.7, 20, prompt_tokens=300, max_tokens=10), "prefill"),
    "prefill-bound": (evenly(0.4, 10, prompt_tokens=7000, max_tokens=3), "prefill"),
    "queue-bound": (evenly(6, 12, max_tokens=50), "queue"),
    "median-prefill-tail-queue": (
        evenly(1.5, 28, prompt_tokens=1000, max_tokens=10)
        + evenly(50, 0.4, start=10, max_tokens=50),
        "queue",
    ),
    # No phase is staged: its slowest requests are whichever the machine's other work delayed.
    "busy": (evenly(30, 8, prompt_tokens=20, max_tokens=3), None),
}


def split_between(now, then, seconds, requests):
    return {p: rise(now, then, seconds, phase=p) / rise(now, then, requests) for p in PHASES}


def flags_from_check(*arguments):
    """Does as a user would: takes the engine's flag from what `ttft check` prints."""
    words = ttft("check", *arguments).stdout.split()
    at = words.index("--otlp-traces-endpoint")
    return [words[at], words[at + 1].rstrip(",")]


def test_the_cold_start_is_within_one_poll_of_a_stopwatch(rig):
    stopwatch = rig.vllm.ready_at - rig.vllm.spawned_at
    for seen in (rig.plain.scrape(), rig.exact.scrape()):
        seconds = seen("ttft_last_cold_start_seconds")
        print(f"\ncold start {seconds:.2f} s; stopwatch {stopwatch:.2f} s")

        assert seen("ttft_cold_starts_total") == 1
        assert seconds == pytest.approx(stopwatch, abs=1)
        assert seen("ttft_last_cold_start_estimated") == 0
        assert seen("ttft_last_cold_start_step_seconds") == pytest.approx(seconds)


def test_the_steps_of_the_start_are_the_injected_delays(rig):
    seen = rig.after_start
    steps, penalty = seen.by(START_STEPS, "step"), seen("ttft_last_cold_start_penalty_seconds")
    print(f"\n{ {step: round(seconds, 2) for step, seconds in steps.items()} }; {penalty=:.2f}")
    (logged,) = json.loads(ttft("explain", rig.folder / "vllm.log", "--json").stdout)["cold_starts"]

    assert steps["weights"] == pytest.approx(INJECTED["LOAD"], abs=0.25)
    assert steps["warmup"] == pytest.approx(INJECTED["WARMUP"], abs=0.25)
    assert logged["steps"]["warmup"] == pytest.approx(steps["warmup"], abs=0.05)
    assert steps["runtime"] > logged["steps"]["runtime"]  # the log misses the first imports
    assert penalty == pytest.approx(INJECTED["FIRST_STEP"], abs=0.3)
    assert seen("ttft_failed_starts_total") == 0


def test_check_finds_everything(rig):
    result = ttft("check", "--engine", f"{rig.vllm.url}/v1")

    assert result.returncode == 0
    assert f"model {MODEL}" in result.stdout
    assert "TTFT splits into overhead, queue and prefill" in result.stdout


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_split_matches_the_engines_own_spans(rig, name):
    asks, guilty = SCENARIOS[name]
    capture = Capture(RIG_CAPTURES / name)
    capture.folder.mkdir(parents=True)
    before, earlier_spans = rig.caught_up(), len(rig.spans())
    record = [TTFT, "record", rig.vllm.url, "--out", capture.scrapes]
    with running(record, rig.folder / "record.log") as recorder:
        wait_for(lambda: capture.scrapes.stat().st_size > 1000)
        completed = len(Load(rig.vllm.url, asks).wait().completed)
        plain, exact = rig.settle(completed, before)
        time.sleep(1.5)
        recorder.terminate()
        assert recorder.wait(10) == 0
    spans = rig.spans()[earlier_spans:]
    capture.spans.write_text("".join(json.dumps(span) + "\n" for span in spans))
    truth = means(capture.requests)
    allowed = max(0.01 * sum(truth.values()), 0.002)
    totals = ("ttft_phase_seconds_total", "ttft_attributed_requests_total")

    assert completed == len(asks) == len(spans)
    for now, then in zip((plain, exact), before, strict=True):
        assert rise(now, then, "ttft_attributed_requests_total") == completed
        assert rise(now, then, "ttft_budget_requests_total") == completed
    assert split_between(plain, before[0], *totals) == pytest.approx(truth, abs=allowed)
    assert split_between(exact, before[1], *totals) == pytest.approx(truth, abs=0.001)
    if slow := [request for request in capture.requests if request.ttft > 2]:
        tails = ("ttft_budget_tail_phase_seconds_total", "ttft_budget_tail_requests_total")
        true_tail = means(tail_of(slow, 2))
        assert split_between(exact, before[1], *tails) == pytest.approx(true_tail, abs=0.001)
        assert rise(exact, before[1], "ttft_budget_certain_breaches_total") == len(slow)
        assert rise(plain, before[0], "ttft_budget_certain_breaches_total") <= len(slow)
        assert rise(plain, before[0], "ttft_budget_possible_breaches_total") >= len(slow)
    estimated, recorded = scores.from_metrics(capture), scores.with_records(capture)[0]
    assert estimated.worst_error <= estimated.allowed_error
    assert recorded.verdict == recorded.true_verdict
    if guilty:
        assert estimated.verdict == recorded.verdict == guilty


def test_clients_that_hang_up_are_counted_and_leave_no_stall(rig):
    before, _ = rig.caught_up()
    Load(rig.vllm.url, evenly(3, 2, max_tokens=500, hang_up_after_tokens=3)).wait()
    time.sleep(7)
    after = rig.plain.scrape()

    assert rise(after, before, "ttft_requests_total", outcome="aborted") == 6
    assert rise(after, before, "ttft_attributed_requests_total") == 0
    assert after.state == "ready"


@pytest.mark.parametrize("busy", [True, False], ids=["while decoding", "while idle"])
def test_a_frozen_engine_is_stalled_behind_a_healthy_health(rig, busy):
    core = rig.vllm.engine_core_pid()
    load = Load(rig.vllm.url, [Ask(0 if busy else 3, max_tokens=200)])
    rig.plain.until(lambda seen: seen("ttft_requests_running") == busy)
    os.kill(core, signal.SIGSTOP)
    try:
        rig.plain.until(lambda seen: seen.state == "stalled", 30)
        assert exchange(f"{rig.vllm.url}/health")[0] == 200
    finally:
        os.kill(core, signal.SIGCONT)

    assert len(load.wait().completed) == 1
    rig.plain.until(lambda seen: seen.state == "ready" and not seen("ttft_requests_running"))


def test_sleep_is_a_state_of_its_own_and_the_wake_is_timed(rig):
    for route, state in (("sleep", "sleeping"), ("wake_up", "ready")):
        post(f"{rig.vllm.url}/{route}")

        assert rig.plain.until(lambda seen, state=state: seen.state == state)
    for sidecar in (rig.plain, rig.exact):
        seen = sidecar.until(lambda seen: seen("ttft_wakes_total"))

        assert seen("ttft_wakes_total") == 1
        assert seen("ttft_wake_seconds_total") == pytest.approx(INJECTED["WAKE"], abs=0.2)


def test_explain_blames_the_queue_in_an_overload(rig):
    load = Load(rig.vllm.url, evenly(6, 15, max_tokens=50))
    rig.plain.until(lambda seen: seen("ttft_requests_waiting") >= 2, 5)
    flags = ("--window", "10s", "--json", "--fail-over-budget")
    with ThreadPoolExecutor() as pool:
        results = pool.map(lambda url: ttft("explain", url, *flags), (rig.vllm.url, rig.plain.url))
    load.wait()

    for result in results:
        verdict = json.loads(result.stdout)["models"][0]["verdict"]
        assert (result.returncode, verdict["phase"], verdict["cause"]) == (3, "queue", "slots_full")


def test_a_restart_keeps_counters_rising_and_spans_come_over_http(rig_to_end, tmp_path):
    rig = rig_to_end
    port, http_port = int(rig.vllm.url.rpartition(":")[2]), free_port()
    config = tmp_path / "ttft.yml"
    config.write_text(
        f"engines: [{{url: '{rig.vllm.url}'}}]\nrecords: {{http: {http_port}}}\n"
        "budgets: [{name: chat, max_prompt_tokens: 1000, ttft: 1s}, {name: documents, ttft: 15s}]"
    )
    flags, (before, _) = flags_from_check("--config", config), rig.caught_up()
    attributed = "ttft_attributed_requests_total"
    with sidecar_process(tmp_path, "--config", config, interval="1s") as sized:
        assert sized.until(lambda seen: seen.state == "ready")("ttft_cold_starts_total") == 0
        os.killpg(rig.vllm.pid, signal.SIGKILL)
        down = rig.plain.until(lambda seen: seen.state == "down")
        protocol = {"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf"}
        with vllm_server(port, tmp_path / "vllm.log", flags, protocol) as vllm:
            Load(vllm.url, [*evenly(4, 2), Ask(3, prompt_tokens=7000)]).wait()
            judged = sized.until(lambda seen: seen("ttft_budget_requests_total") == 9, 40)
            after = rig.plain.until(lambda seen: rise(seen, before, attributed) >= 9)

    assert down("ttft_requests_waiting") is None
    assert rise(after, before, attributed) == 9
    assert rise(after, before, "ttft_cold_starts_total") == 1
    assert judged.by("ttft_budget_requests_total", "budget") == {"chat": 8, "documents": 1}
    assert judged("ttft_budget_breaches_total") == 0
