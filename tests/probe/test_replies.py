"""What the probe makes of an API's answers, over real sockets."""

import contextlib
import io
import json
import re
import socket
import ssl
import threading
import time
import zlib
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.real.certificates import Authority
from harness.real.processes import free_port
from harness.real.servers import send
from harness.simulators.staged_engine import StagedEngine, chunk, event, open_stream
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.config.probes import make_probe
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.plumbing.address import parse_url
from ttft_exporter.plumbing.credentials import as_bearer
from ttft_exporter.probe import reported, timed_connection
from ttft_exporter.probe.api import api_root
from ttft_exporter.probe.attempt import Attempt
from ttft_exporter.probe.completion import Completion
from ttft_exporter.probe.events import Event, EventReader
from ttft_exporter.probe.prober import Prober

WORD, DONE = event(chunk(content="word")), event("[DONE]")
KEY = "key-0123456789"
AWAKE = 'engine_sleep_state|sleep_state="awake"'


def streaming(*pieces, **headers):
    """Numbers among the pieces are pauses."""

    def answer(handler):
        open_stream(handler, **headers)
        for piece in pieces:
            handler.wfile.write(piece) if isinstance(piece, bytes) else time.sleep(piece)

    return answer


def run(url, *direct, model="llama", **settings):
    probe = make_probe(url, tuple(map(parse_url, direct)), model=model, **settings)
    return Prober(probe).run()


def taken(*chunks):
    """The attempt after these chunks, which arrive at 1, 2, 3 and so on."""
    completion = Completion(attempt := Attempt(0), answered_at=1000)
    for at, data in enumerate(chunks, 1):
        completion.take(Event("", json.dumps(data)), at)
    return attempt


@pytest.mark.parametrize(
    ("typed", "root", "route"),
    [
        ("host:8000", "/v1", None),
        (" http://host/ ", "/v1", None),
        ("host/v1/", "/v1", None),
        ("host/v1/models", "/v1", None),
        ("host/v1/metrics", "/v1", None),
        ("host/prometheus/metrics", "/v1", None),
        ("host/team/llm", "/team/llm/v1", None),
        ("host/v1beta/openai/", "/v1beta/openai", None),
        ("host/v1/completions", "/v1", "/completions"),
        (
            "host/deployments/x/chat/completions?api-version=1",
            "/deployments/x",
            "/chat/completions",
        ),
    ],
)
def test_urls_as_people_type_them(typed, root, route):
    address, named = api_root(parse_url(typed))

    assert (address.path, named) == (root, route)


def test_headers_keep_alives_and_a_role_are_not_the_first_token(serve):
    early = b": ping\n\n" + event(chunk(role="assistant", content="")) + event({"choices": []})
    result = run(serve(streaming(early, 0.2, WORD, DONE)).url)

    assert result.attempt.outcome == "ok"
    assert result.waited >= 0.2
    assert result.attempt.headers_ran_ahead


@pytest.mark.parametrize(
    "deltas",
    [
        [{"reasoning": "a"}, {"reasoning": "b"}, {"content": "\n\n"}, {"content": "c"}],
        [{"reasoning_content": "a", "content": None}, {}, {}, {"tool_calls": [{"index": 0}]}],
        [{"content": "<think>"}, {"content": "a</th"}, {"content": "ink>\n"}, {"content": "c"}],
        [
            {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "a"}]}]},
            {"content": [{"type": "thinking", "thinking": "b"}]},
            {"content": [{"type": "text", "text": ""}]},
            {"content": [{"type": "text", "text": "c"}]},
        ],
        [
            {"content": [{"type": "reasoning", "summary": [{"type": "summary", "text": "a"}]}]},
            {"content": [{"type": "reasoning", "text": "b"}]},
            {"content": [{"type": "thinking", "signature": "x"}]},
            {"content": {"type": "text", "text": {"value": "c"}}},
        ],
        [{"reasoning_details": [{"text": "a"}]}, {}, {}, {"function_call": {"name": "f"}}],
    ],
    ids=["reasoning", "reasoning_content", "tags", "nested parts", "typed parts", "details"],
)
def test_the_first_reasoning_and_answer_tokens_are_timed_apart(deltas):
    attempt = taken(chunk(role="assistant"), *(chunk(**delta) for delta in deltas))

    assert (attempt.stopped, attempt.reasoning_at, attempt.answer_at) == (2, 2, 5)


def test_a_part_with_no_text_in_it_is_no_token():
    empty = [{"type": "thinking", "thinking": [{"type": "text", "text": ""}], "signature": "x"}]

    assert not taken(chunk(role="assistant", content=empty)).token_times


def test_a_completion_created_long_after_its_headers_shows_that_a_proxy_sent_them():
    assert taken(chunk(content="a") | {"created": 1030}).headers_ran_ahead
    assert not taken(chunk(content="a") | {"created": 1001}).headers_ran_ahead


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (401, "unauthorized"),
        (403, "unauthorized"),
        (429, "rate_limited"),
        (503, "rejected"),
        (504, "timeout"),
        (500, "error"),
    ],
)
def test_a_failure_has_one_outcome_as_a_status_or_inside_a_200(serve, status, outcome):
    error = {"error": {"message": "no", "code": status}}
    outside = run(serve(lambda handler: send(handler, json.dumps(error), status)).url)
    inside = run(serve(streaming(event(error), DONE)).url)

    assert (outside.attempt.outcome, inside.attempt.outcome) == (outcome, outcome)
    assert not inside.has_token
    assert "inside a 200" in inside.attempt.problem


@pytest.mark.parametrize(
    ("answer", "problem", "has_token"),
    [
        (streaming(DONE), "no token", False),
        (streaming(event({"choices": [{"finish_reason": "length"}]}), DONE), "max_tokens", False),
        ("", "no token", False),
        ("<html>Sign in</html>", "HTML", False),
        ('{"error": "out of memory"}', "out of memory", False),
        (streaming(b"event: error\ndata: broke\n\n"), "broke", False),
        (streaming(WORD), "cut off", True),
        (streaming(WORD, event({"object": "error", "message": "died"}), DONE), "died", True),
        (streaming(b"data: " + b"x" * (2 << 20)), "over 1 MiB", False),
        (
            streaming(
                zlib.compress((b":" * 9999 + b"\n") * 999, wbits=31), Content_Encoding="gzip"
            ),
            "MiB",
            False,
        ),
        (streaming(b"\n" * 60_000), "50,000 lines", False),
        (lambda handler: handler.wfile.write(b"\x15\x03\x01\n"), "not HTTP", False),
    ],
    ids=range(12),
)
def test_a_200_that_is_no_completion_is_an_error_with_its_cause(serve, answer, problem, has_token):
    result = run(serve(answer).url)

    assert (result.attempt.outcome, result.has_token) == ("error", has_token)
    assert problem in result.attempt.problem


def test_keep_alives_do_not_put_off_the_timeout(serve):
    result = run(serve(streaming(*[b": ping\n\n", 0.05] * 400, WORD, DONE)).url, timeout=0.5)

    assert (result.attempt.outcome, result.has_token) == ("timeout", False)
    assert result.waited >= 0.5


def test_a_closed_port_is_an_error_in_the_network():
    result = run(f"127.0.0.1:{free_port()}")

    assert (result.attempt.problem, list(result.phases)) == ("connection refused", ["network"])


@pytest.mark.parametrize(
    "answer",
    [
        streaming(WORD, DONE, 30),
        streaming(WORD, DONE, *[0.05, b": ping\n\n"] * 600),
        streaming(b"%x\r\n" % len(WORD + DONE), WORD, DONE, Transfer_Encoding="chunked"),
    ],
    ids=["left open", "kept alive", "cut off"],
)
def test_what_follows_the_end_of_a_stream_does_not_fail_it(serve, answer):
    assert run(serve(answer).url, timeout=20).attempt.outcome == "ok"


def test_an_answer_in_one_piece_is_buffered(serve):
    result = run(serve(json.dumps({"choices": [{"message": {"content": "one two"}}]})).url)

    assert (result.attempt.outcome, result.is_buffered) == ("ok", True)


def test_tensorrt_llms_timings_follow_the_end_of_the_stream(serve):
    timing = "server_queue;dur=30.0, server_ttft;dur=50.0, server_kv_transfer;dur=25.000000"
    last = b"event: trtllm.perf_metrics\n" + event({"Server-Timing": timing})
    server = serve(streaming(0.06, WORD, DONE, last))

    phases = run(server.url).phases

    assert server.seen[0].headers["X-TRTLLM-return-metrics"] == "1"
    assert [phases[p] for p in ("queue", "kv_transfer", "prefill")] == pytest.approx(
        [0.005, 0.025, 0.02]
    )


def test_an_orchestrators_timings_leave_the_hand_over_unattributed():
    timing = reported.from_tensorrt_llm("disagg_ttft;dur=90, ctx_queue;dur=10, ctx_ttft;dur=40")

    assert timing.phases == pytest.approx({"queue": 0.01, "prefill": 0.03, "unattributed": 0.05})


@pytest.mark.parametrize("queue", [None, -5e9, float("nan"), "3"])
def test_an_unusable_response_field_is_no_timing(queue):
    assert reported.from_vllm({"queue_time_ms": queue, "time_to_first_token_ms": 20}) is None


def test_the_request_adapts_once_to_what_the_server_refuses(serve):
    def fussy(handler):
        refusals = {
            "max_tokens": "Use 'max_completion_tokens' instead.",
            "stream_options": "Unknown parameter: stream_options",
            "messages": "you must provide a chat template",
        }
        if said := next((refusals[k] for k in json.loads(handler.body) if k in refusals), None):
            return send(handler, json.dumps({"error": {"message": said}}), 400)
        return streaming(event({"choices": [{"text": "a"}]}), DONE)(handler)

    server = serve(fussy)
    prober = Prober(make_probe(server.url, model="base"))

    assert [prober.run().attempt.outcome for _ in range(2)] == ["ok", "ok"]
    assert len(server.seen) == 5
    assert len({json.loads(seen.body)["prompt"] for seen in server.seen[-2:]}) == 2


def test_the_model_is_the_first_listed_that_is_no_adapter(serve):
    listed = json.dumps({"data": [{"id": "lora", "parent": "a"}, {"id": "a"}, {"id": "b"}, 3]})
    server = serve(lambda h: send(h, listed) if h.command == "GET" else streaming(WORD, DONE)(h))

    result = run(server.url, model=None)

    assert json.loads(server.seen[1].body)["model"] == result.model == "a"
    assert "lists 2 models" in result.notes[0]


@pytest.mark.parametrize(
    "saved",
    [f"{KEY}\r\n", f"\ufeffBearer {KEY}", f"{KEY}\n".encode("utf-16"), f'"{KEY}" \r\n'],
)
def test_the_key_goes_to_the_url_and_not_to_the_engine(serve, save, saved):
    path, engine = (serve(StagedEngine(pace=0, has_metrics=False)) for _ in range(2))

    result = run(path.url, engine.url, api_key_file=str(save(saved)))

    assert [seen.headers["Authorization"] for seen in path.seen] == [f"Bearer {KEY}"]
    assert [seen.command for seen in engine.seen].count("POST") == 2
    assert not any(seen.headers["Authorization"] for seen in engine.seen)
    assert result.attempt.outcome == "ok"


def test_the_key_follows_no_redirect_and_no_ambient_proxy(serve, monkeypatch):
    elsewhere = serve()
    server = serve(lambda handler: send(handler, "", 307, Location=elsewhere.url))
    for name, value in {"http_proxy": elsewhere.url, "no_proxy": "", "KEY": KEY}.items():
        monkeypatch.setenv(name, value)

    assert "redirect" in run(server.url, api_key_env="KEY").attempt.problem
    assert (len(server.seen), elsewhere.seen) == (1, [])


@pytest.mark.parametrize("status", [401, 500])
def test_a_server_that_repeats_the_key_does_not_get_it_shown(serve, monkeypatch, status):
    monkeypatch.setenv("KEY", KEY)
    server = serve(lambda h: send(h, json.dumps({"detail": f"bad {KEY}" * 99}), status))

    problem = run(server.url, api_key_env="KEY").attempt.problem

    assert problem.startswith(f"HTTP {status}")
    assert "key-0" not in problem
    assert len(problem) <= 300


def test_nor_a_password_or_a_query_that_it_has_decoded(serve):
    server = serve(lambda h: send(h, json.dumps({"error": "no: pass@word, a/b+cdefgh="}), 500))

    problem = run(f"http://me:pass%40word@{server.name}/v1?key=a%2Fb%2Bcdefgh=").attempt.problem

    assert problem == "HTTP 500: no: ***, ***"


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("'Bearer a.b'", "Bearer a.b"),
        ("AB_CD==", "Bearer AB_CD=="),
        ("user:pass!", "Bearer user:pass!"),
        (f"OPENAI_API_KEY={KEY}", None),
        (json.dumps({"key": KEY}, separators=",:"), None),
        (f'"{KEY}', None),
        ('""', None),
    ],
)
def test_what_holds_more_than_a_key_is_not_sent_as_one(text, header):
    assert as_bearer(text) == header


@pytest.mark.parametrize(
    ("host", "wants_ours", "problem"),
    [
        ("other.example", False, "mismatch, certificate is not valid for '127.0.0.1'$"),
        ("127.0.0.1", True, "wants a client certificate"),
    ],
)
def test_a_tls_failure_is_told_by_its_own_cause(tmp_path, monkeypatch, host, wants_ours, problem):
    ca, context = Authority(tmp_path), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*ca.issue("server", host))
    context.verify_mode = ssl.CERT_REQUIRED if wants_ours else ssl.CERT_NONE
    monkeypatch.setattr(timed_connection, "_tls", ca.client)

    def shake_hands():
        with listener.accept()[0] as plain, plain.dup() as kept, contextlib.suppress(OSError):
            with contextlib.suppress(OSError):
                context.wrap_socket(plain, server_side=True)
            while kept.recv(1 << 16):  # closing with bytes unread would reset the connection
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=shake_hands, daemon=True).start()
        result = run(f"https://127.0.0.1:{listener.getsockname()[1]}")

    assert re.search(problem, result.attempt.problem)


def test_a_refusal_says_which_model_was_chosen(serve):
    listed = json.dumps({"data": [{"id": "embedder"}, {"id": "llama"}]})
    server = serve(lambda h: send(h, listed, 200 if h.command == "GET" else 404))

    assert "asked for embedder, the first listed" in run(server.url, model=None).attempt.problem


@pytest.mark.parametrize("setting", ["api_key_env", "api_key_file"])
def test_a_key_that_cannot_be_read_sends_nothing(serve, setting):
    server = serve()
    with pytest.raises(ConfigError, match="key") as raised:
        run(server.url, **{setting: "no_such_thing"})

    assert "no_such_thing" not in str(raised.value)
    assert not server.seen


def test_a_request_that_another_replica_served_is_not_timed_by_this_one(serve):
    slow, idle = serve(StagedEngine(queue=0.2, pace=0)), serve(StagedEngine())

    result = run(slow.url, idle.url)

    assert list(result.phases) == ["network", "unattributed"]
    assert "another replica" in result.notes[0]


def test_metrics_that_count_nothing_leave_the_direct_requests(serve):
    stale = scrape_text(Rank())
    engine = serve(lambda h: send(h, stale) if h.path == "/metrics" else StagedEngine(pace=0)(h))

    assert run(serve(StagedEngine(prefill=1, pace=0)).url, engine.url).timed_by == "direct_request"


def test_separate_prefill_and_decode_engines_leave_the_rest_unattributed(serve):
    engines = [serve(StagedEngine()) for _ in range(2)]

    def router(handler):
        for engine, seconds in zip(engines, (0.015, 0.01), strict=True):
            engine.answer.rank.serve(overhead=0, prefill=seconds, decode=0)
        streaming(0.2, WORD, DONE)(handler)

    phases = run(serve(router).url, *(engine.url for engine in engines)).phases

    assert (phases["prefill"], phases["queue"]) == pytest.approx((0.025, 0))
    assert phases.keys().isdisjoint({"gateway", "delivery"})


def test_tensorrt_llms_metrics_give_queue_and_prefill_and_its_statistics_are_not_drained(serve):
    def trtllm(handler):
        sums = {
            "time_to_first_token": 0.05,
            "request_queue_time": 0.03,
            "e2e_request_latency": 0.06,
        }
        labels = '{engine_type="undefined",model_name="undefined"'
        lines = (
            f"trtllm_{name}_seconds{part} {value * len(served)}\n"
            for name, total in sums.items()
            for part, value in {
                f'_bucket{labels},le="+Inf"}}': 1,
                f"_count{labels}}}": 1,
                f"_sum{labels}}}": total,
            }.items()
        )
        if handler.command == "POST":
            served.append(handler)
            return streaming(0.06, WORD, DONE)(handler)
        is_metrics = handler.path == "/prometheus/metrics"
        return send(handler, "".join(lines) if is_metrics else "", 200 if is_metrics else 404)

    served, engine = ["earlier"], serve(trtllm)

    phases = run(serve(trtllm).url, engine.url).phases

    assert (phases["queue"], phases["prefill"]) == pytest.approx((0.03, 0.02))
    assert "/metrics" not in [seen.path for seen in engine.seen]


@pytest.mark.parametrize("others", [1, 2])
def test_other_peoples_requests_in_the_metrics_are_not_taken_for_the_probe(serve, others):
    engine = serve(StagedEngine(pace=0))

    def path(handler):
        engine.answer.rank.serve(others, queue=0.03, prefill=0.01, prompt=999)
        StagedEngine(pace=0)(handler)

    assert "queue" not in run(serve(path).url, engine.url).phases


def test_an_idle_engines_metrics_date_the_first_token_when_the_headers_cannot(serve):
    engine = serve(StagedEngine(pace=0))

    def holding(handler):
        client, handler.wfile = handler.wfile, io.BytesIO()
        engine.answer(handler)
        time.sleep(1)
        client.write(handler.wfile.getvalue())

    assert run(serve(holding).url, engine.url).phases["delivery"] > 0.5


def test_an_engine_in_use_is_read_only_before_and_after(serve):
    engine = serve(StagedEngine(prefill=0.2, pace=0, others_running=1))

    result = run(serve(engine.answer).url, engine.url)

    assert [seen.path for seen in engine.seen].count("/metrics") == 2
    assert result.phases["prefill"] == pytest.approx(engine.answer.served[0].prefill)


@pytest.mark.parametrize("model", ["llama", None], ids=["named", "looked up"])
def test_waiting_for_a_replica_to_start_is_cold_start(serve, model):
    engine, port, ready = StagedEngine(pace=0), free_port(), threading.Event()

    def activator(handler):
        if not ready.is_set():
            time.sleep(1)
            serve(engine, port)
            ready.set()
        engine(handler)

    phases = run(serve(activator).url, f"127.0.0.1:{port}", model=model).phases

    assert phases["cold_start"] > 0.7
    assert phases["prefill"] == pytest.approx(engine.served[0].prefill)


def test_giving_up_on_a_replica_that_never_starts_is_cold_start_too(serve):
    result = run(serve(lambda _: time.sleep(5)).url, f"127.0.0.1:{free_port()}", timeout=1)

    assert result.attempt.outcome == "timeout"
    assert max(result.phases, key=result.phases.get) == "cold_start"
    assert "check that it is the right one" in result.notes[0]


def test_a_closed_port_is_not_blamed_once_the_path_has_answered_without_it(serve):
    path = serve(StagedEngine(pace=0))
    closed = parse_url(f"127.0.0.1:{free_port()}")
    prober = Prober(make_probe(path.url, (closed,), model="llama", timeout=1))
    assert prober.run().has_token

    path.answer = lambda _: time.sleep(5)

    assert list(prober.run().phases) == ["network", "unattributed"]


def test_waiting_for_a_sleeping_engine_to_wake_is_cold_start(serve):
    engine = StagedEngine(pace=0, rank=Rank().serve(5))
    engine.rank.values[AWAKE] = 0

    def waker(handler):
        time.sleep(1)
        engine.rank.values[AWAKE] = 1
        engine(handler)

    phases = run(serve(waker).url, serve(engine).url).phases

    assert phases["cold_start"] > 0.7
    assert phases["prefill"] == pytest.approx(engine.served[0].prefill)


def test_nothing_is_sent_straight_to_a_sleeping_engine(serve):
    engine = serve(StagedEngine())
    engine.answer.rank.values[AWAKE] = 0

    result = run(serve(StagedEngine(pace=0)).url, engine.url)

    assert {seen.command for seen in engine.seen} == {"GET"}
    assert list(result.phases) == ["network", "unattributed"]


@pytest.mark.parametrize("others", [0, 2], ids=["passed over", "busy"])
def test_a_decode_worker_gets_no_direct_request_and_its_prefill_worker_is_no_gateway(serve, others):
    def decode_metrics(handler):
        labels = '{engine_type="decode",model_name="llama"'
        name, count = "sglang:time_to_first_token_seconds", 5 + others * len(path.seen)
        parts = (f'_bucket{labels},le="+Inf"}}', f"_count{labels}}}", f"_sum{labels}}}")
        send(handler, "".join(f"{name}{part} {count}\n" for part in parts))

    def router(handler):
        time.sleep(0.3)
        StagedEngine(pace=0, has_field=True)(handler)

    path, worker = serve(router), serve(decode_metrics)

    assert "gateway" not in run(path.url, worker.url).phases
    assert {seen.command for seen in worker.seen} == {"GET"}


def test_an_engines_own_slow_server_is_not_taken_for_the_gateway(serve):
    engine = StagedEngine(pace=0, others_running=1)

    def starved(handler):
        time.sleep(0.5)
        engine(handler)

    result = run(serve(starved).url, serve(starved).url)

    assert "gateway" not in result.phases
    assert result.phases["unattributed"] > 0.45


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 70), max_size=8))
def test_events_read_the_same_however_they_are_cut(end, cuts):
    stream = "\ufeffdata:é\n\nevent: x\ndata: a\ndata: b\n\nid: 1\n\ndata: last".replace("\n", end)
    reader, edges = EventReader(), [0, *sorted(cuts), None]
    pieces = [stream.encode()[start:stop] for start, stop in pairwise(edges)]

    events = [*(e for piece in pieces for e in reader.feed(piece)), *reader.finish()]

    assert events == [("", "é"), ("x", "a\nb"), ("", "last")]


KEYS = st.from_regex(
    "choices|delta|content|text|error|code|message|usage|prompt_tokens|metrics|queue_time_ms|"
    "time_to_first_token_ms|created|finish_reason|reasoning|Server-Timing",
    fullmatch=True,
)
DOCUMENTS = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.sampled_from(["", "error", "trtllm.perf_metrics"]), DOCUMENTS, st.binary())
def test_no_event_breaks_the_reader(name, document, noise):
    completion = Completion(attempt := Attempt(0), 1000)
    for found in (Event(name, json.dumps(document)), *EventReader().feed(noise)):
        completion.take(found, 1)

    assert attempt.timing is None or min(attempt.timing.phases.values()) >= 0
    assert (attempt.outcome == "ok") == (not attempt.problem)
