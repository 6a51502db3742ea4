import contextlib
import json
import os
import re
import signal
import socket
import sys
import urllib.request
from pathlib import Path

import pytest

from harness.real.processes import TTFT, free_port, get, post_json, running, wait_for
from harness.real.programs import installed_program, missing, prometheus_program
from harness.real.servers import Scrape, Scripted, ttft
from harness.real.stores import PrometheusApi
from ttft_exporter.demo import monitoring
from ttft_exporter.demo.engine import SimulatedEngine
from ttft_exporter.demo.scheduler import Hardware

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def env(tmp_path):
    """The real Prometheus and Alertmanager are on PATH, and temporary files go to one folder."""
    alertmanager = installed_program("prometheus-alertmanager", "prometheus-alertmanager")
    for name in ("bin", "temporary"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/prometheus").symlink_to(prometheus_program("prometheus"))
    (tmp_path / "bin/alertmanager").symlink_to(
        alertmanager or missing("Alertmanager", "install prometheus-alertmanager")
    )
    return {**os.environ, "PATH": str(tmp_path / "bin"), "TMPDIR": str(tmp_path / "temporary")}


def started_from(folder):
    """The live processes whose command line names that folder, by id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if f"{folder}/" in (command := path.read_text(errors="replace")):
                found[int(path.parent.name)] = command
    return found


@on_linux
def test_the_tour_begins_under_real_monitoring_and_ctrl_c_leaves_nothing(tmp_path, env):
    """test_tour.py has all of it in simulated time, and `make test-deploy` in real time."""
    log = tmp_path / "demo.log"
    with running([TTFT, "demo"], log, env) as process:
        wait_for(lambda: "2/5" in log.read_text(), 120)
        text = log.read_text()
        engine_port, sidecar_port = re.findall(r"http://127\.0\.0\.1:(\d+)", text)[:2]
        wait_for(lambda: "Within budget" in get(f"http://127.0.0.1:{sidecar_port}/"), 60)
        urls = dict(re.findall(r"^(Prometheus|Alertmanager): (http://127.0.0.1:\d+)/$", text, re.M))
        prometheus = PrometheusApi(urls["Prometheus"])
        wait_for(lambda: prometheus.query("ttft_budget_requests_total > 0"), 60)
        assert "ttft-budget.rules.yml" in json.dumps(prometheus.api("rules"))
        assert urls["Alertmanager"] in json.dumps(prometheus.api("alertmanagers"))
        alert = {"labels": {"alertname": "Slow", "severity": "critical"}}
        alert["annotations"] = {"description": "llama \x1b[2J is slow"}
        post_json(f"{urls['Alertmanager']}/api/v2/alerts", [alert])
        wait_for(lambda: re.search(r"Alertmanager: Slow\nllama [^\x1b]* is slow", log.read_text()))
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)
        assert (started_from(tmp_path), list((tmp_path / "temporary").iterdir())) == ({}, [])

    assert re.search(r"Cold start: [\d.]+ s from process start", text)
    assert "Traceback" not in log.read_text()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(engine_port)))


@on_linux
@pytest.mark.parametrize(
    ("number", "tether_too"),
    [(signal.SIGTERM, False), (signal.SIGKILL, False), (signal.SIGKILL, True)],
)
def test_however_the_demo_ends_its_programs_end(tmp_path, env, number, tether_too):
    command = [TTFT, "demo", "--web.listen-address", f"127.0.0.1:{free_port()}"]
    with running(command, tmp_path / "demo.log", env) as process:
        wait_for(lambda: sum("tether" not in c for c in started_from(tmp_path).values()) == 2, 60)
        for pid, line in started_from(tmp_path).items():
            if tether_too and "tether" in line:
                os.kill(pid, signal.SIGKILL)
        os.killpg(process.pid, number)

        assert process.wait(20) == (0 if number == signal.SIGTERM else -number)
        wait_for(lambda: not started_from(tmp_path))
    assert tether_too or not list((tmp_path / "temporary").iterdir())


def test_a_missing_or_broken_prometheus_is_reported_and_stops_nothing(tmp_path, monkeypatch, save):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(monitoring, "READY_SECONDS", 0.01)
    with (absent := monitoring.MonitoringStack(print)).running("127.0.0.1:1"):
        assert "With prometheus and alertmanager on PATH" in next(absent.describe())

    save("#!/bin/sh\necho unknown long flag; exit 1\n", "prometheus").chmod(0o755)
    with (broken := monitoring.MonitoringStack(print)).running("127.0.0.1:1"):
        wait_for(lambda: "Prometheus did not start: unknown long flag" in broken.describe())


def test_an_address_that_was_asked_for_is_not_swapped_for_another():
    with Scripted() as taken:
        done = ttft("demo", "--once", "--web.listen-address", taken.name)

    assert (done.returncode, f"cannot listen on {taken.name}" in done.stderr) == (1, True)


def test_the_simulated_engine_streams_caches_prefixes_and_observes_when_vllm_does():
    prompt = " ".join(f"w{number}" for number in range(100))
    body = {"messages": [{"role": "user", "content": prompt}], "max_tokens": 40, "stream": True}
    with SimulatedEngine(Hardware(), load_seconds=0).running() as engine:
        engine.ready.wait()

        def ask():
            url = f"{engine.url}/v1/chat/completions"
            return urllib.request.urlopen(url, json.dumps(body).encode())

        events = [line[6:] for line in ask() if line.startswith(b"data: ")]
        with ask() as second:
            second.readline()
            midway = Scrape(get(f"{engine.url}/metrics"))

    deltas = [json.loads(event)["choices"][0]["delta"] for event in events[:-1]]
    assert (deltas[0]["role"], len(deltas), events[-1]) == ("assistant", 41, b"[DONE]\n")
    assert midway("vllm:time_to_first_token_seconds_count") == 2
    assert midway("vllm:request_queue_time_seconds_count") == 1
    assert midway("vllm:prompt_tokens_by_source_total", source="local_cache_hit") == 96


def test_a_stopped_engine_fails_its_requests_and_another_takes_its_port():
    body = json.dumps({"prompt": "hello", "max_tokens": 10_000, "stream": True}).encode()
    with SimulatedEngine(Hardware(), load_seconds=0).running() as old:
        old.ready.wait()
        answer = urllib.request.urlopen(f"{old.url}/v1/completions", body, timeout=30)
        answer.readline()
    with answer, SimulatedEngine(Hardware(), 0, old.port).running() as new:
        new.ready.wait()

        assert b"[DONE]" not in answer.read()
        assert Scrape(get(f"{old.url}/metrics"))("vllm:generation_tokens_total") == 0
