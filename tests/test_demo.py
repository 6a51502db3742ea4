import json
import os
import re
import signal
import socket
import urllib.request

import pytest

from tests.support.processes import TTFT, get, running, wait_for
from tests.support.servers import Scrape
from ttft_exporter.demo.engine import SimulatedEngine
from ttft_exporter.demo.scheduler import Hardware


def test_the_tour_gives_three_verdicts_and_ctrl_c_leaves_nothing(tmp_path):
    log = tmp_path / "demo.log"
    with running([TTFT, "demo"], log) as process:
        wait_for(lambda: "Ctrl-C stops" in log.read_text(), 120)
        _, cold, healthy, incident = re.split(r"\d/3  ", text := log.read_text())
        engine_port, page_port = re.findall(r"http://127\.0\.0\.1:(\d+)", text)[:2]
        assert "Over budget" in get(f"http://127.0.0.1:{page_port}/")
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 0
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)

    assert re.search(r"Cold start: [\d.]+ s from process start", cold)
    assert "Within budget" in healthy
    assert re.search(r"Over budget.*\n\d+% of the overrun is queue", incident)
    assert "Traceback" not in log.read_text()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(engine_port)))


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
