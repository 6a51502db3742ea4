import gzip
import json
import time
from dataclasses import replace

import pytest

from harness.engine_samples import sglang, vllm
from harness.real.processes import TTFT, free_port, running
from harness.real.servers import send, ttft
from harness.replays import explained
from harness.simulators.trtllm_server import TrtllmServe, entry, iteration
from harness.simulators.vllm_metrics import (
    DECODE,
    PREFILL,
    QUEUE,
    T0,
    Rank,
    Request,
    drop,
    scrape_text,
)
from ttft_exporter.checks import check_engine
from ttft_exporter.config import Config, Engine
from ttft_exporter.model.errors import TtftError
from ttft_exporter.sources import engine_poller

QUICKLY = ("--poll-interval", "50ms")


@pytest.fixture
def engine(serve):
    rank = Rank()
    return serve(lambda handler: send(handler, scrape_text(rank.serve(queue=3))))


def test_a_recording_has_the_plain_form_and_explains(engine, tmp_path):
    out = tmp_path / "incident.jsonl.gz"

    result = ttft("record", engine.url, "--out", out, "--duration", "0.5s", *QUICKLY)

    polls = [json.loads(line) for line in gzip.decompress(out.read_bytes()).splitlines()]
    assert result.returncode == 0
    assert all(poll.keys() >= {"t", "status", "body"} for poll in polls)
    assert explained(out)["requests"] == len(polls) - 1 > 0


@pytest.mark.parametrize("name", ["killed.jsonl", "killed.jsonl.gz"])
def test_a_recorder_that_is_killed_leaves_what_it_had(engine, tmp_path, name):
    with running(
        [TTFT, "record", engine.url, "--out", tmp_path / name, *QUICKLY], tmp_path / "log"
    ):
        engine.await_polls(6)

    assert explained(tmp_path / name)["requests"] >= 4


def test_a_recording_is_never_overwritten(engine, save):
    precious = save("last night")

    assert ttft("record", engine.url, "--out", precious).returncode == 1
    assert precious.read_text() == "last night"


def test_an_answer_that_is_not_metrics_is_not_kept(serve, tmp_path):
    engine, out = serve("<html>csrf=secret</html>"), tmp_path / "out"

    result = ttft("record", engine.url, "--out", out, "--duration", "0.2s", *QUICKLY)

    assert (result.returncode, result.stderr.count("it is HTML")) == (1, 1)
    assert "secret" not in out.read_text()
    assert "it is HTML" in ttft("explain", out).stderr


def test_check_says_what_an_old_engine_lacks(serve):
    old = drop(scrape_text(Rank().serve(), started_at=None), QUEUE, PREFILL, DECODE)

    result = ttft("check", "--engine", serve(old).url)

    assert result.returncode == 0
    assert "TTFT is unattributed" in result.stdout
    assert "queue and prefill times need vLLM 0.6.4" in result.stdout
    assert "cold starts are estimated" in result.stdout


def test_check_tells_a_bad_config_from_an_absent_engine(save):
    config = save(f"engines: [{{url: '127.0.0.1:{free_port()}'}}]")

    assert ttft("check", "--config", save("engnes: []", "bad")).returncode == 2
    assert ttft("check", "--config", config).returncode == 1
    assert ttft("check", "--config", config, "--config-only").returncode == 0


def test_check_reads_a_probes_key_and_sends_nothing(serve, save, tmp_path):
    server, key = serve(""), tmp_path / "key"
    config = save(f"engines: []\nprobes: [{{url: '{server.url}', api_key_file: '{key}'}}]")

    lacking = ttft("check", "--config", config)
    key.write_text("sk-secret\n")
    mended = ttft("check", "--config", config)

    assert (lacking.returncode, mended.returncode) == (1, 0)
    assert "the key file" in lacking.stdout
    assert "sk-secret" not in mended.stdout
    assert not server.seen


def test_a_recording_keeps_what_the_config_drains_and_says_whom_that_robs(serve, save, tmp_path):
    trtllm, out = TrtllmServe(), tmp_path / "out"
    server, log = serve(trtllm), tmp_path / "log"
    config = save(f"engines: [{{url: '{server.url}', drain: [records, iterations]}}]")
    trtllm.iterations.append(iteration(1, active=3))

    with running([TTFT, "record", server.url, "--config", config, "--out", out, *QUICKLY], log):
        server.await_polls(12)
        request = Request(at=time.time() - 3.6, queue=3)
        trtllm.finished.append(request)
        trtllm.records.append(entry(request, T0))
        server.await_polls(12)

    model = explained(out)
    assert (model["fidelity"], model["backlog"]["running"]) == ("per_request", 3)
    assert model["phases"] == pytest.approx(
        {"overhead": 0.01, "queue": 3, "prefill": 0.1}, abs=1e-4
    )
    assert log.read_text().count("empties the engine's records and iterations") == 1


@pytest.mark.parametrize(
    "change",
    [{"ttft": 9}, {"phases": {"x": 1}}, {"phases": []}, {"role": 1}, {"cache_blocks": "ab"}],
)
def test_a_recordings_record_that_is_unsound_is_named(save, change):
    record = {"arrived_at": T0, "ttft": 1, "duration": 2, "phases": {"queue": 1}} | change

    with pytest.raises(TtftError, match='line 1: "records" holds'):
        explained(save(json.dumps({"t": T0, "status": 200, "records": [record]})))


def test_explain_says_when_records_that_were_asked_for_cannot_be_read(serve, save):
    server = serve(TrtllmServe())
    config = save(f"engines: [{{url: '{server.url}', records_path: /no/such/file}}]")

    result = ttft("explain", server.url, "--config", config, "--window", "0.3s")

    assert "Not read: /no/such/file" in result.stdout
    assert "empties" not in result.stdout


def test_one_pod_of_several_does_not_speak_for_their_service(monkeypatch):
    service = replace(Engine.at("llm:8000"), dns=True)

    monkeypatch.setattr(engine_poller, "look_up", lambda _: ["127.0.0.2"])
    assert engine_poller.only_pod(service).address.name == "127.0.0.2:8000"
    monkeypatch.setattr(engine_poller, "look_up", lambda _: ["127.0.0.2", "127.0.0.3"])
    with pytest.raises(TtftError, match=r"llm stands for 2 pods .* http://127.0.0.3:8000"):
        engine_poller.only_pod(service)


def test_check_does_not_advise_what_the_config_has_already(serve, save):
    server = serve(TrtllmServe())
    settings = "drain: [records, iterations], log: /no/such/log"

    said = ttft("check", "--config", save(f"engines: [{{url: '{server.url}', {settings}}}]")).stdout

    for advice in ("`drain:", "otlp_traces_endpoint", "gauge is missing", "--engine.log"):
        assert advice not in said
    assert "from its log's first line" in said
    assert "log /no/such/log does not exist" in said
    assert not {"/metrics", "/perf_metrics"} & {handler.path for handler in server.seen}


def test_check_gives_no_trace_flag_to_the_front_end_that_exits_on_it(serve):
    python = scrape_text(Rank().serve())
    rust = "# TYPE vllm:num_preemptions counter\n" + drop(python, "process_start_time_seconds")

    said = [check_engine(Engine.at(serve(text).url), Config())[-1].text for text in (python, rust)]

    assert "--otlp-traces-endpoint" in said[0]
    assert "sends no spans, and exits" in said[1]


def test_check_promises_of_a_decode_worker_only_what_it_gives(serve):
    of_sglang, of_vllm = (
        ttft("check", "--engine", serve(engine.decode_worker()).url).stdout
        for engine in (sglang, vllm)
    )

    assert "prefix-cache hits" not in of_sglang
    assert "splits into overhead, queue, kv_transfer and prefill" in of_vllm
    assert "--engine.log" in of_vllm


def test_check_says_that_sglangs_unstreamed_requests_are_not_judged(serve):
    text = sglang.scrape_text(sglang.TWO).replace('is_streaming="true"', 'is_streaming="false"')

    assert "no budget judges them" in ttft("check", "--engine", serve(text).url).stdout
