"""`ttft serve` as a process, against engines that behave and engines that do not."""

import gzip
import itertools
import os
import signal
import socket
import subprocess
import threading
import time
from dataclasses import replace

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families as openmetrics

from harness.real.processes import free_port, get
from harness.real.programs import prometheus_program
from harness.real.servers import Scripted, send, ttft
from harness.simulators.nvml import NVML, StandIn, uuid
from harness.simulators.otlp import export_body, post
from harness.simulators.staged_engine import StagedEngine
from harness.simulators.vllm_metrics import T0, Rank, Request, scrape_text
from ttft_exporter.plumbing.address import metrics_address
from ttft_exporter.sources.polling import Poller

GOOD = scrape_text(Rank().serve(5))


def is_ready(seen):
    return seen.state == "ready"


def test_the_core_metrics(serve, start_sidecar, save):
    rank = Rank().serve(1000, queue=9)
    engine = serve(scrape_text(rank))
    config = save("budgets: [{name: chat, target: 90%, phases: {queue: 500ms}}]")
    sidecar = start_sidecar("--engine", engine.url, "--config", config, "--no-gpus")
    baseline = sidecar.until(is_ready)
    for count, timing in enumerate(({"cached": 40}, {"queue": 2.1}), 1):
        engine.answer = scrape_text(rank.serve(**timing).set(running=2, waiting=3, kv=0.5))
        seen = sidecar.until(lambda seen, n=count: seen("ttft_attributed_requests_total") == n)
    labels = {"target": engine.name, "model_name": "llama", "serving_role": "both"}
    judged = {**labels, "budget": "chat", "vantage": "engine"}

    counters = [
        s for s in baseline.samples if s.name.startswith("ttft_") and "model_name" in s.labels
    ]
    assert {s.value for s in counters if not s.name.endswith("_info")} == {0}
    assert {s.name for s in baseline.samples} == {s.name for s in seen.samples}
    assert seen.by("ttft_phase_seconds_total", "phase", **labels) == pytest.approx(
        {"overhead": 0.02, "queue": 2.1, "prefill": 0.2}
    )
    assert seen.by("ttft_budget_overrun_seconds_total", "phase", **judged) == pytest.approx(
        {"overhead": 0.01, "queue": 1.6, "prefill": 0.1}
    )
    assert seen.by("ttft_tail_requests_total", "over") == {
        **dict.fromkeys(["0.25", "0.5", "1", "2"], 1),
        **dict.fromkeys(["5", "10", "30"], 0),
    }
    assert seen.by("ttft_prompt_tokens_total", "source") == {"computed": 160, "local_cache": 40}
    assert [seen("ttft_first_token_seconds_bucket", le=le) for le in ("2.0", "2.5")] == [1, 2]
    expected = {
        "ttft_budget_requests_total": 2,
        "ttft_budget_breaches_total": 1,
        "ttft_budget_certain_breaches_total": 1,
        "ttft_budget_seconds": 2,
        "ttft_budget_target_ratio": 0.9,
        "ttft_budget_phase_seconds": 0.5,
        "ttft_first_token_seconds_sum": 2.32,
        "ttft_decode_seconds_total": 1,
        "ttft_output_tokens_total": 22,
        "ttft_inter_token_seconds_count": 20,
        "ttft_request_duration_seconds_sum": 3.32,
        "ttft_requests_total": 2,
        "ttft_requests_waiting": 3,
        "ttft_requests_running": 2,
        "ttft_kv_cache_usage_ratio": 0.5,
        "ttft_preemptions_total": 0,
        "ttft_cold_starts_total": 0,
    }
    assert {name: seen(name) for name in expected} == pytest.approx(expected)
    assert seen("ttft_waiting_seconds_total") > 0
    assert seen("ttft_last_cold_start_seconds") is None


def test_both_formats_are_valid_whatever_a_model_is_called(serve, start_sidecar):
    name = 'a"b\\c\n<d>/é'
    sidecar = start_sidecar(
        "--engine", serve(scrape_text(Rank(name))).url, "--records.http", free_port()
    )
    seen = sidecar.until(is_ready)
    command = [prometheus_program("promtool"), "check", "metrics"]

    lint = subprocess.run(command, input=seen.text, capture_output=True, text=True)
    strict = get(f"{sidecar.url}/metrics", {"Accept": "application/openmetrics-text;version=1.0.0"})

    assert (lint.returncode, lint.stderr) == (0, "")
    assert "ttft_first_token_seconds" in {family.name for family in openmetrics(strict)}
    assert seen("ttft_engine_info", model_name=name) == 1


def test_a_model_has_at_most_400_series_with_everything_on(serve, start_sidecar, save, tmp_path):
    port, spans, nvml = free_port(), free_port(), StandIn(tmp_path).install().set(NVML, count=1)
    log, gateway = save("", "engine.log"), serve(StagedEngine(pace=0))
    config = save(
        f"engines: [{{url: '127.0.0.1:{port}', log: '{log}', gpus: {{uuids: [{uuid(0)}]}}}}]\n"
        f"records: {{http: {spans}, forward: '{serve().url}'}}\n"
        f"probes: [{{url: '{gateway.url}', direct: '{serve(gateway.answer).url}', interval: 1s}}]\n"
        "budgets:\n"
        "- {name: chat, max_prompt_tokens: 8000, per_token: 50ms, phases: {queue: 1s}}\n"
        "- {name: documents, ttft: 15s}\n"
    )
    sidecar, rank, request = start_sidecar("--config", config, env=nvml.env), Rank(), Request()
    sidecar.until(lambda seen: seen.state == "starting")
    started_at = time.time() - 1  # or a poll that is under way could be older than the process
    engine = serve(scrape_text(rank, started_at=started_at), port)
    sidecar.until(is_ready)
    engine.answer = scrape_text(
        rank.serve().set(running=1, waiting=1, kv=0.5), started_at=started_at
    )
    post(spans, export_body([replace(request, at=time.time() - request.ttft - request.decode)]))
    parts = ("phase_seconds_total", "probe_phase_seconds_total", "gpu_up", "cold_starts_total")

    seen = sidecar.until(lambda seen: all(seen(f"ttft_{name}") for name in parts))
    command = [prometheus_program("promtool"), "check", "metrics"]
    lint = subprocess.run(command, input=seen.text, capture_output=True, text=True)
    of_the_model = [sample for sample in seen.samples if "model_name" in sample.labels]

    assert seen("ttft_phase_duration_seconds_count") is not None
    assert len(of_the_model) <= 400
    assert (lint.returncode, lint.stderr) == (0, "")


def test_a_cold_start_then_a_restart_keep_counters_rising(start_sidecar):
    port = free_port()
    sidecar = start_sidecar("--engine", f"127.0.0.1:{port}")
    for starts, (waiting_state, served) in enumerate((("starting", 7), ("down", 2)), 1):
        away = sidecar.until(lambda seen, state=waiting_state: seen.state == state)
        started_at = time.time()
        time.sleep(0.5)
        with Scripted(scrape_text(Rank().serve(served), started_at=started_at), port):
            seen = sidecar.until(is_ready)

        assert away("ttft_requests_waiting") is None
        assert seen("ttft_cold_starts_total") == starts
        assert 0.4 < seen("ttft_last_cold_start_seconds") <= time.time() - started_at
    assert seen("ttft_attributed_requests_total") == 9


def cut_short(handler):
    send(handler, GOOD[: len(GOOD) // 2], Content_Length=len(GOOD))


def alternating():
    scrapes = itertools.cycle([GOOD, scrape_text(Rank().serve(900), started_at=T0 - 5000)])
    return lambda handler: send(handler, next(scrapes))


BAD_ENGINES = {
    "HTML": ("<html><body>secret-token</body></html>", "it is HTML"),
    "JSON": ("[]", "it is JSON"),
    "empty": ("", "the scrape is empty"),
    "no engine metrics": ("process_open_fds 7.0\n", "--disable-log-stats"),
    "401": (lambda handler: send(handler, "secret-token", 401), "HTTP 401"),
    "500": (lambda handler: send(handler, GOOD, 500), "HTTP 500"),
    "redirect": (lambda handler: send(handler, "", 302, Location="/login"), "not followed"),
    "half a body": (cut_short, "cut off"),
    "half a scrape": (GOOD[: len(GOOD) // 2], "cut off"),
    "NaN": (GOOD.replace(" 5.0\n", " NaN\n"), "NaN"),
    "endless": (lambda handler: send(handler, "", Content_Length=1 << 40), "over 32 MiB"),
    "gzip bomb": (lambda h: send(h, gzip.compress(bytes(40 << 20), 1)), "over 32 MiB"),
    "load balancer": (alternating(), "load balancer"),
}


@pytest.mark.parametrize(("answer", "cause"), BAD_ENGINES.values(), ids=BAD_ENGINES)
def test_a_bad_answer_gives_no_number_and_its_cause_once(serve, start_sidecar, answer, cause):
    engine = serve(answer)
    sidecar = start_sidecar("--engine", f"http://user:secret-token@{engine.name}")
    sidecar.until(lambda seen: seen.state == "unreadable")
    engine.await_polls(5)
    seen, log = sidecar.scrape(), sidecar.log
    check = ttft("check", "--engine", engine.url)

    assert not seen("ttft_first_token_seconds_count")
    assert not seen("ttft_cold_starts_total")
    assert seen("ttft_requests_waiting") is None
    assert get(f"{sidecar.url}/-/healthy") == "ok\n"
    assert log.count(cause) == 1
    assert (check.returncode, check.stdout.count(cause)) == (1, 1)
    assert "secret-token" not in log + seen.text + get(sidecar.url) + check.stdout

    engine.answer = GOOD
    assert sidecar.until(is_ready)("ttft_attributed_requests_total") == 0


def test_a_hung_engine_holds_up_neither_scrapes_nor_other_engines(serve, start_sidecar):
    release, rank = threading.Event(), Rank()
    hung, healthy = (
        serve(lambda _: release.wait(30)),
        serve(lambda h: send(h, scrape_text(rank.serve()))),
    )
    sidecar = start_sidecar(env={**os.environ, "TTFT_ENGINE": f"{hung.url},{healthy.url}"})
    try:
        seen = sidecar.until(lambda seen: (seen("ttft_attributed_requests_total") or 0) > 5)
        assert len(hung.seen) == 1
        assert seen("ttft_exporter_polls_total", target=hung.name) == 0
        sidecar.process.terminate()
        assert sidecar.process.wait(3) == 0
    finally:
        release.set()


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_reply_that_drips_times_out_as_a_whole(serve, start):
    def drip(handler):
        handler.wfile.write(start)
        for _ in range(300):
            handler.wfile.write(b"x")
            time.sleep(0.02)

    poll = Poller(metrics_address(serve(drip).url), timeout=0.3).poll()

    assert (poll.status, poll.error) == (None, "timed out: no whole answer within 0.3 s")


@pytest.mark.parametrize("seconds", [2, 6], ids=["within the timeout", "past it"])
def test_a_freeze_during_a_poll_is_not_the_engines_fault(serve, start_sidecar, seconds):
    def freezing(handler):
        engine.answer = GOOD
        sidecar.process.send_signal(signal.SIGSTOP)
        frozen.set()
        time.sleep(0.2)
        send(
            handler, scrape_text(Rank().serve(6))
        )  # were this one used, the next would be a restart

    engine, frozen = serve(GOOD), threading.Event()
    sidecar = start_sidecar("--engine", engine.url, "--no-gpus")
    sidecar.until(is_ready)
    engine.await_polls(2)
    log, engine.answer = sidecar.log, freezing
    try:
        assert frozen.wait(20)
        time.sleep(seconds)
    finally:
        sidecar.process.send_signal(signal.SIGCONT)
    engine.await_polls(3)
    seen = sidecar.scrape()

    assert (seen.state, sidecar.log) == ("ready", log)
    assert seen("ttft_attributed_requests_total") == 0


def test_it_only_ever_reads_and_through_no_proxy(serve, start_sidecar):
    def redirecting(handler):
        if handler.path.startswith("/metrics/"):
            send(handler, GOOD)
        else:
            send(handler, "", 307 if handler.path == "/metrics" else 404, Location="/metrics/")

    engine, proxy = serve(redirecting), serve()
    env = {**os.environ, "http_proxy": proxy.url, "HTTP_PROXY": proxy.url}

    start_sidecar("--engine", f"{engine.name}/v1", env=env).until(is_ready)

    paths = {"/metrics", "/metrics/", "/prometheus/metrics", "/v1/models"}
    assert {(s.command, s.path.partition("?")[0]) for s in engine.seen} == {
        ("GET", p) for p in paths
    }
    assert proxy.seen == []


def test_a_bad_config_exits_2_and_a_taken_port_exits_1(save, serve):
    bad = ttft("serve", "--config", save("budgets:\n- tftt: 2s", "ttft.yml"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        busy = ttft("serve", "--engine", serve().url, "--web.listen-address", address)

    assert bad.returncode == 2
    assert "ttft.yml:2: budgets[0].tftt" in bad.stderr
    assert (busy.returncode, busy.stderr) == (
        1,
        f"Error: cannot listen on {address}: address already in use\n",
    )


@pytest.mark.parametrize(
    ("flags", "unwanted"),
    [([], ["grpc", "google.protobuf"]), (["--records.http", "0"], ["grpc"])],
)
def test_what_is_not_used_is_not_imported(serve, start_sidecar, flags, unwanted):
    env = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    sidecar = start_sidecar("--engine", serve(GOOD).url, *flags, env=env)
    sidecar.until(is_ready)

    imported = {line.rpartition("|")[2].strip() for line in sidecar.log.splitlines()}

    assert "click" in imported
    assert not imported & {*unwanted, "grafana_foundation_sdk", "bcrypt"}
