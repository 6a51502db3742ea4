"""`ttft explain`, as a user runs it."""

import gzip
import json
import os
import re
import signal
import subprocess

import pytest
from google.protobuf.json_format import MessageToDict

from harness.real.processes import TTFT, free_port
from harness.real.servers import send, ttft
from harness.replays import explained
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.otlp import export_body, export_message, flat_spans
from harness.simulators.vllm_metrics import T0, Rank, Request, drop, polls_of, scrape_text
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report, report_model
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import Gauges
from ttft_exporter.outputs.terminal import Terminal

DUMP = scrape_text(Rank().serve(8).serve(2, queue=3))
HEADERS = "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\n\r\n"
REQUESTS = [Request(at=T0 + n, queue=3 if n % 4 == 0 else 0) for n in range(12)]
RECORDING = "".join(
    json.dumps({"t": poll.at, "status": 200, "body": poll.body}) + "\n"
    for poll in polls_of(REQUESTS)
)
SPANS = "".join(json.dumps(span) + "\n" for span in flat_spans(export_body(REQUESTS)))

SAVED = {
    "CRLF": DUMP.replace("\n", "\r\n").encode(),
    "BOM": DUMP.encode("utf-8-sig"),
    "UTF-16": DUMP.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a BOM": DUMP.encode("utf-16-be"),
    "gzip": gzip.compress(DUMP.encode()),
    "gzipped UTF-16": gzip.compress(DUMP.encode("utf-16")),
    "OpenMetrics": re.sub(r"(_bucket.*)", r'\1 # {trace_id="a"} 1.0', DUMP) + "# EOF\n",
    "timestamps": re.sub(r"(?m)^([^#].*)$", r"\1 1800000000000", DUMP),
    "no comments": re.sub(r"(?m)^#.*\n", "", DUMP),
    "no last newline": DUMP.rstrip(),
    "sorted": "".join(sorted(DUMP.splitlines(True))),
    "curl -i": HEADERS + DUMP,
    "curl -iL": f"HTTP/1.1 307 Moved\r\nlocation: /metrics/\r\n\r\n{HEADERS}{DUMP}",
    "copied with its prompt": f"$ curl localhost:8000/metrics\n{DUMP}",
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_dump_as_people_save_it_reads_the_same(save, content):
    assert explained(save(content)) == explained(save(DUMP, "clean"))


def test_the_json_has_its_promised_shape(save):
    document = json.loads(ttft("explain", save(RECORDING), "--json").stdout)
    (model,) = document["models"]

    assert (document["version"], document["window"]["from"]) == (1, T0 - 0.3)
    assert (model["model"], model["vantage"], model["fidelity"]) == ("llama", "engine", "aggregate")
    assert model["ttft"].keys() == {"mean", "p50", "p95", "p99"}
    assert sum(model["phases"].values()) == pytest.approx(model["ttft"]["mean"])
    assert (
        model["budget"].items()
        >= {"name": "default", "ttft": 2, "requests": 12, "breaches": 3}.items()
    )
    assert (model["tail"]["over"], model["tail"]["requests"]) == (2, 3)
    assert model["estimated"] == [
        "ttft.p50",
        "ttft.p95",
        "ttft.p99",
        "budget.breaches",
        "tail",
        "what_if",
    ]
    assert (model["verdict"]["within_budget"], model["verdict"]["phase"]) == (False, "queue")


def test_the_text_has_the_verdict_the_waterfall_the_cache_and_decode():
    result = ttft("explain", "-", input=DUMP, env={**os.environ, "PYTHONIOENCODING": "ascii"})

    assert result.returncode == 0
    for shown in ("Over budget: 20%", "in the queue", "0% of prompt tokens", "50 ms per token"):
        assert shown in result.stdout
    assert re.search(r"queue +600 ms +[|#]#+", result.stdout)


def test_a_whole_path_comes_out_as_a_waterfall():
    seconds = {"network": 0.02, "gateway": 0.1, "queue": 0.5, "cold_start": 0, "prefill": 1.2}
    tally = Tally()
    tally.split.add({Phase(p): s for p, s in (seconds | {"delivery": 0.15}).items()}, 1)

    model = report_model(Pool("m"), tally, Config().budgets_for("m"), Gauges())
    text = Terminal().render(Report([model]))

    rows = re.findall(r"(?m)^  ([a-z_]+) +(\S+ m?s)", text)
    assert rows == [
        ("network", "20 ms"),
        ("gateway", "100 ms"),
        ("cold_start", "0 ms"),
        ("queue", "500 ms"),
        ("prefill", "1.2 s"),
        ("delivery", "150 ms"),
    ]
    assert re.search(r"1\.97 s.* of the 2 s budget", text)


@pytest.mark.parametrize(("flags", "code"), [([], 3), (["--budget", "5 s"], 0)])
def test_fail_over_budget(save, flags, code):
    assert ttft("explain", save(DUMP), "--fail-over-budget", *flags).returncode == code


def test_two_dumps_give_their_difference_in_either_order(save):
    rank = Rank().serve(100)
    first, second = save(scrape_text(rank), "a"), save(scrape_text(rank.serve(4, queue=3)), "b")

    assert explained(first, second)["phases"]["queue"] == pytest.approx(3)
    assert explained(second, first) == explained(first, second)


def test_two_dumps_with_a_restart_between_give_the_second_life(save):
    first, second = scrape_text(Rank().serve(100)), scrape_text(Rank().serve(4), started_at=T0)

    assert explained(save(first, "a"), save(second, "b"))["requests"] == 4


def test_two_dumps_that_could_mean_several_things_are_refused(save):
    scrapes = [save(scrape_text(Rank().serve(n), started_at=None), str(n)) for n in (100, 4)]

    result = ttft("explain", *scrapes)

    assert result.returncode == 1
    assert "wrong order, from different engines, or have a restart" in result.stderr


@pytest.mark.parametrize(
    "content",
    [RECORDING[:-200], gzip.compress(RECORDING.encode())[:-20], RECORDING.encode("utf-16")],
    ids=["cut off", "gzip cut off", "UTF-16"],
)
def test_a_recording_opens_even_if_a_crash_cut_it_off(save, content):
    assert explained(save(content))["requests"] == 12


def otlp_json(hex_ids=True, **dump):
    document = MessageToDict(export_message(REQUESTS))
    for number, span in enumerate(document["resourceSpans"][0]["scopeSpans"][0]["spans"], 1):
        span |= {"traceId": f"{number:032X}", "spanId": f"{number:016X}"} if hex_ids else {}
    return json.dumps(document, **dump)


@pytest.mark.parametrize(
    "content",
    [
        SPANS,
        SPANS * 2,
        SPANS.splitlines(True)[0][50:] + SPANS,
        '{"resourceMetrics": []}\n' + SPANS,
        "".join(reversed(SPANS.splitlines(True))),
        f"[{','.join(SPANS.splitlines())}]",
        otlp_json(),
        otlp_json(indent=2),
        otlp_json(hex_ids=False),
    ],
    ids=[
        "flat",
        "twice",
        "first line cut",
        "among metrics",
        "reversed",
        "array",
        "OTLP",
        "indented OTLP",
        "base64 ids",
    ],
)
def test_spans_in_any_form_are_exact_alone_or_with_their_recording(save, content):
    spans = save(content)

    for result in (explained(spans), explained(save(RECORDING, "recording"), spans)):
        assert (result["requests"], result["fidelity"]) == (12, "per_request")
        assert result["tail"]["phases"] == pytest.approx(
            {"overhead": 0.01, "queue": 3, "prefill": 0.1}
        )
        assert result["slowest"][0]["trace_id"] in {f"{number:032x}" for number in (1, 5, 9)}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("<html>Sign in</html>", "it is HTML"),
        ('{"detail": "Not Found"}', "JSON, but neither a recording nor spans"),
        ("[]", "JSON with no entries"),
        ("HTTP/1.1 401 Unauthorized\n\n{}", "a saved HTTP 401 answer"),
        ("python_gc_collections_total 1.0\n", "--disable-log-stats"),
        (DUMP[: len(DUMP) // 2], "cut off"),
        (b"\x89PNG\x00\xff\xfe" * 99, "not Prometheus metrics"),
        (b"\x1f\x8bnonsense", "damaged"),
        ('{"t": "noon", "status": 200}', 'line 1: "t" is not a number'),
        ('{"t": 1800000000000, "status": 200}', "not a time in seconds"),
        ('{"t": 1, "status": null, "body": ""}', "no answer"),
        ('{"resourceSpans": []}', "no span has"),
        ("[" * 100_000, "not JSON"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_file_is_named_with_its_cause(save, content, cause):
    result = ttft("explain", save(content, "incident.txt"))

    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(rf"Error: \S+incident\.txt: .*{re.escape(cause)}.*\n", result.stderr)


def test_bad_usage_exits_2_and_destroys_nothing(save):
    dump = save(DUMP)

    for arguments in (
        [dump] * 3,
        [dump, "--watch"],
        [dump, "--budget", "soon"],
        [dump, "--html", dump],
    ):
        assert ttft("explain", *arguments).returncode == 2
    assert dump.read_text() == DUMP


def test_a_models_name_cannot_drive_the_terminal(save):
    result = ttft("explain", save(scrape_text(Rank("evil\x1b]0;x\x07\nOver").serve())))

    assert "evil\\x1b]0;x\\x07\\nOver" in result.stdout


@pytest.fixture
def busy_engine(serve):
    rank = Rank().serve(500)
    return serve(lambda handler: send(handler, scrape_text(rank.serve(queue=3))))


def test_a_url_is_watched_for_the_window(busy_engine):
    result = ttft("explain", f"{busy_engine.name}/v1", "--window", "1s", "--json")
    (model,) = json.loads(result.stdout)["models"]

    assert model["requests"] == len(busy_engine.seen) - 1
    assert model["phases"]["queue"] == pytest.approx(3)


@pytest.mark.parametrize("flags", [[], ["--budget", "4s"]])
def test_a_sidecar_gives_the_same_answer_as_its_engine(busy_engine, start_sidecar, save, flags):
    config = save("budgets: [{name: mine, ttft: 3s, phases: {queue: 1s}}]")
    sidecar = start_sidecar("--engine", busy_engine.url, "--config", config)
    dump = save(sidecar.until(lambda seen: seen("ttft_attributed_requests_total")).text, "dump")

    for source in ([sidecar.url, "--window", "1s"], [dump]):
        (model,) = json.loads(ttft("explain", *source, "--json", *flags).stdout)["models"]

        assert model["phases"] == pytest.approx({"overhead": 0.01, "queue": 3, "prefill": 0.1})
        assert model["budget"]["name"] == ("default" if flags else "mine")
        assert model["budget"]["breaches"] == (0 if flags else model["requests"])
        assert model["verdict"]["phase"] == "queue"


def test_a_dead_url_fails_without_waiting_out_the_window():
    result = ttft("explain", f"127.0.0.1:{free_port()}", "--window", "10m")

    assert result.returncode == 1
    assert "connection refused" in result.stderr


def test_watch_prints_a_report_for_each_poll_until_ctrl_c(busy_engine):
    command = [TTFT, "explain", busy_engine.url, "--watch", "--json", "--window", "1s"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        requests = [
            json.loads(process.stdout.readline())["models"][0]["requests"] for _ in range(3)
        ]
        process.send_signal(signal.SIGINT)

    assert (requests, process.returncode) == ([0, 1, 2], 0)


def test_spans_from_outside_a_recording_are_not_among_its_slowest(save):
    others = [Request(at=T0 + hours * 3600, queue=99) for hours in (-1, 1)]
    spans = SPANS + "".join(json.dumps(s) + "\n" for s in flat_spans(export_body(others, 100)))

    result = explained(save(RECORDING, "recording"), save(spans))

    assert result["slowest"][0]["ttft"] == pytest.approx(3.11)


def test_an_engine_that_died_does_not_pass_as_within_budget(save):
    dead = json.dumps({"t": T0 + 99, "status": None, "body": ""})

    result = ttft("explain", save(RECORDING + dead), "--budget", "9s", "--fail-over-budget")

    assert result.returncode == 1
    assert "The engine is down." in result.stdout
    assert "nothing to do" not in result.stdout


def test_dumps_taken_in_an_incident_do_not_reassure(save):
    rank = Rank()
    idle, queued = (
        save(scrape_text(rank), "idle"),
        save(scrape_text(rank.serve(9).set(4, waiting=9)), "queued"),
    )
    dated = [
        save(f"HTTP/1.1 200 OK\nDate: Mon, 01 Jan 2024 00:00:{s} GMT\n\n{scrape_text(rank)}", s)
        for s in ("10", "30")
    ]

    assert "so far, with 9 requests waiting" in explained(idle, queued)["verdict"]["advice"]
    assert explained(*dated)["verdict"]["cause"] == "stall"
    assert "no token came between the dumps" in ttft("explain", queued, queued).stdout


def test_a_sidecars_dump_claims_no_more_than_it_knows(serve, start_sidecar, save):
    rank = Rank().set(running=4, waiting=9, kv=0.95)
    engine = serve(scrape_text(rank))
    sidecar = start_sidecar("--engine", engine.url)
    sidecar.until(lambda seen: seen.state == "ready")
    engine.answer = scrape_text(rank.serve(30, queue=2.1).serve(10, queue=5.5))
    text = sidecar.until(lambda seen: seen("ttft_attributed_requests_total")).text

    result = explained(save(text), budget=4)
    older = explained(save(drop(text, "ttft_blocked_seconds_total")), budget=4)

    assert result["verdict"]["cause"] == "kv_cache_full"
    assert "cause" not in older["verdict"]  # one instant's gauges do not speak for its life
    assert "certain_breaches" not in result["budget"]
    assert result["tail"]["requests"] == result["budget"]["breaches"] == 10


def test_a_sidecar_whose_scrapes_are_all_cut_off_is_said_to_be_so(save):
    whole = OfflineSidecar(Config(), T0).scrape_text()
    poll = {"t": T0, "status": 200, "body": whole + 'ttft_budget_seconds{budget="def'}

    result = ttft("explain", save(json.dumps(poll) + "\n"))

    assert "the scrape is cut off" in result.stderr
