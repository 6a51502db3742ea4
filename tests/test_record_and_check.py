import gzip
import json

import pytest

from tests.support.pages import DECODE, PREFILL, QUEUE, Rank, drop, page
from tests.support.processes import TTFT, free_port, running
from tests.support.replays import explained
from tests.support.servers import send, ttft

QUICKLY = ("--poll-interval", "50ms")


@pytest.fixture
def engine(serve):
    rank = Rank()
    return serve(lambda handler: send(handler, page(rank.serve(queue=3))))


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


def test_a_page_that_is_not_metrics_is_not_kept(serve, tmp_path):
    engine, out = serve("<html>csrf=secret</html>"), tmp_path / "out"

    result = ttft("record", engine.url, "--out", out, "--duration", "0.2s", *QUICKLY)

    assert (result.returncode, result.stderr.count("it is HTML")) == (1, 1)
    assert "secret" not in out.read_text()
    assert "it is HTML" in ttft("explain", out).stderr


def test_check_says_what_an_old_engine_lacks(serve):
    old = drop(page(Rank().serve(), started_at=None), QUEUE, PREFILL, DECODE)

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
