"""The HTTP client, and the credentials that it takes to an engine."""

import contextlib
import gzip
import http.client
import itertools
import logging
import os
import socket
import ssl
import threading
import time
import traceback
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.real.certificates import Authority, server_context
from harness.real.processes import free_port, get
from harness.real.servers import send, ttft
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.config.loader import load_config
from ttft_exporter.plumbing.address import metrics_address, parse_url
from ttft_exporter.plumbing.credentials import client_tls
from ttft_exporter.plumbing.http_client import HttpClient, ReplyTooLargeError
from ttft_exporter.sources.discovery import pods_of
from ttft_exporter.sources.polling import Poller

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
ZIPPED = gzip.compress(b"hello")


def read(address, timeout=20):
    with contextlib.closing(HttpClient(address, timeout, 1 << 20)) as client:
        return client.request("GET", address.path, {})


def raw(*parts):
    return lambda handler: [handler.wfile.write(part) for part in itertools.chain(*parts)]


@pytest.fixture
def engine_from(save):
    return lambda keys: load_config(str(save(f"engines: [{{{keys}}}]", "ttft.yml"))).engines[0]


@pytest.fixture
def serve_tls(serve):
    return lambda answer, pair, clients=None: serve(answer, tls=server_context(pair, clients))


@pytest.mark.parametrize(
    "reply",
    [
        OK + b"content-LENGTH:5\r\n\r\nhello",
        b"HTTP/1.0 200\n\nhello",
        b"HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n" + OK + b"Content-Length: 5\r\n\r\nhello",
        CHUNKED + b"2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nTrailer: t\r\n\r\n",
    ],
)
def test_every_framing_reads_the_same_however_it_is_split(serve, reply):
    for parts in ([reply], [bytes([byte]) for byte in reply]):
        answer = read(metrics_address(serve(raw(parts)).url))

        assert (answer.status, answer.body) == (200, b"hello")


@pytest.mark.parametrize(
    ("start", "for_ever", "error"),
    [
        (OK + b"\r\n", b"x" * 9999, ReplyTooLargeError),
        (CHUNKED, b"1000\r\n" + b"x" * 4096 + b"\r\n", ReplyTooLargeError),
        (OK, b"X: y\r\n" * 999, http.client.HTTPException),
        (b"", b"\0" * 9999, http.client.HTTPException),
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n" * 99, TimeoutError),
        (CHUNKED + b"0\r\n", b"X: y\r\n" * 999, TimeoutError),
    ],
    ids=["body", "chunks", "headers", "not HTTP", "interim replies", "trailers"],
)
def test_an_endless_reply_ends_in_bounded_memory(serve, start, for_ever, error):
    address = metrics_address(serve(raw([start], itertools.repeat(for_ever))).url)
    tracemalloc.start()
    try:
        with pytest.raises(error):
            read(address, 0.2 if error is TimeoutError else 20)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 4 << 20


def test_any_reply_is_read_or_refused_and_one_cut_short_is_never_read(serve):
    server = serve()
    address, whole = metrics_address(server.url), CHUNKED + b"5\r\nhello\r\n0\r\n\r\n"
    pieces = [OK, CHUNKED, b"Content-Length: ", b"\r\n", b"5", b"-1", b"\xb2", b"hello", b"0"]

    @given(st.lists(st.sampled_from(pieces) | st.binary(max_size=4), max_size=8))
    def attempt(parts):
        server.answer = raw([b"".join(parts)])
        with contextlib.suppress(OSError, http.client.HTTPException):
            assert read(address).status == 200

    attempt()
    for length in range(len(whole)):
        server.answer = raw([whole[:length]])
        with pytest.raises(http.client.HTTPException):
            read(address)


def test_one_connection_is_kept_and_an_idle_one_that_was_closed_is_replaced(serve, stack):
    def answer(handler):
        handler.wfile.write(OK + b"Content-Length: 0\r\n\r\n")
        handler.close_connection = len(ports) == 2
        ports.append(handler.client_address[1])

    ports, address = [], metrics_address(serve(answer).url)
    client = stack.enter_context(contextlib.closing(HttpClient(address, 20, 99)))

    assert [client.request("GET", "/", {}).status for _ in range(5)] == [200] * 5
    assert ports[0] == ports[1] == ports[2] != ports[3]


def test_a_request_that_meets_the_closing_of_its_connection_is_sent_again_once(serve, stack):
    def answer(handler):
        if len(server.seen) in (1, 3):
            handler.wfile.write(OK + b"Content-Length: 0\r\n\r\n")
            handler.close_connection = False
        else:
            handler.close_connection = True

    server = serve(answer)
    client = stack.enter_context(contextlib.closing(HttpClient(parse_url(server.url), 20, 99)))

    assert [client.request("GET", "/", {}).status for _ in range(2)] == [200, 200]
    with pytest.raises(ConnectionError):
        client.request("GET", "/", {})
    assert len(server.seen) == 5


def test_a_path_or_header_cannot_forge_another(serve):
    server = serve()
    client = HttpClient(metrics_address(server.url), 20, 99)

    with pytest.raises(http.client.HTTPException, match="does not allow"):
        client.request("GET", "/", {"X": "x\r\nHost: y"})
    assert server.seen == []

    client.request("GET", "/a b\r\nX: y", {})
    assert [seen.path for seen in server.seen] == ["/a%20b%0D%0AX:%20y"]


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("/a%2Fb/c%7E:d/metrics?sig=a%7Eb%3D", "/a%2Fb/c%7E:d/metrics?sig=a%7Eb%3D"),
        ("/metrics?key=a%2Fb&x=50%", "/metrics?key=a%2Fb&x=50%25"),
    ],
)
def test_a_url_is_sent_as_typed_so_that_its_key_or_signature_holds(serve, typed, sent):
    server = serve()
    address = metrics_address(server.url + typed)

    HttpClient(address, 20, 99).request("GET", address.path, {})

    assert [seen.path for seen in server.seen] == [sent]


@pytest.mark.parametrize("headers", [{}, {"Content_Encoding": "gzip"}], ids=["bare", "labelled"])
@pytest.mark.parametrize(
    ("body", "text", "cause"),
    [
        (ZIPPED, "hello", ""),
        (ZIPPED[:-9], "", "the reply is cut off"),
        (ZIPPED[:10] + b"\xff" * 20, "", "the compressed reply is damaged"),
        (gzip.compress(bytes(33 << 20), 1), "", "the reply is over 32 MiB"),
    ],
    ids=["whole", "half", "damaged", "bomb"],
)
def test_a_compressed_reply_is_read_whole_or_not_at_all(serve, headers, body, text, cause):
    poll = Poller(metrics_address(serve(lambda h: send(h, body, **headers)).url)).poll()

    assert (poll.status, poll.body, poll.error) == (200, text, cause)


@pytest.mark.parametrize(
    ("scheme", "start", "body"),
    [("https", b"\x16\x03\x03\x10\x00", None), ("http", b"", bytes(32 << 20))],
    ids=["handshake", "upload"],
)
def test_the_deadline_covers_a_slow_handshake_and_a_slow_upload(stack, scheme, start, body):
    def drip():
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(start)
            for _ in range(500):
                connection.send(b"\0") if start else connection.recv(9999)
                time.sleep(0.02)

    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    threading.Thread(target=drip, daemon=True).start()
    address = parse_url(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}")

    with pytest.raises(TimeoutError):
        HttpClient(address, 0.3, 99).request("POST", "/", {}, body)


@pytest.mark.parametrize(
    ("scheme", "reply", "cause"),
    [
        ("http", b"", "the connection was closed early (is it https://?)"),
        ("http", b"SSH-2.0", "the answer is not HTTP (is it https://?)"),
        ("http", OK + b"Content-Le", "the reply is cut off"),
        ("https", b"", "the connection was closed early (http://, or no client certificate?)"),
    ],
)
def test_each_failure_has_its_cause(stack, scheme, reply, cause):
    def answer():
        with listener.accept()[0] as connection:
            connection.recv(9999)
            connection.sendall(reply)

    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    threading.Thread(target=answer, daemon=True).start()
    address = metrics_address(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}")

    assert Poller(address).poll().error == cause


def test_no_error_or_log_line_holds_a_query_or_a_header(serve, caplog):
    caplog.set_level(logging.DEBUG)
    server = serve(raw([OK + b"hunter2\r\n\r\n"]))

    assert read(metrics_address(f"{server.url}?token=hunter2")).status == 200
    with pytest.raises(ConnectionRefusedError) as raised:
        read(metrics_address(f"me:hunter2@127.0.0.1:{free_port()}?token=hunter2"))

    said = "".join(traceback.format_exception(raised.type, raised.value, None))
    assert "hunter2" not in caplog.text + said


def test_no_cookie_is_kept_and_netrc_is_not_read(serve, save, monkeypatch):
    monkeypatch.setenv("NETRC", str(save("default login me password hunter2")))
    server = serve(lambda handler: send(handler, "", Set_Cookie="a=b"))
    client = HttpClient(parse_url(server.url), 20, 99)

    for _ in range(2):
        client.request("GET", "/", {})

    assert set(server.seen[1].headers) == {"Host", "User-Agent", "Accept-Encoding"}


def test_the_systems_cas_are_trusted_and_no_others(tmp_path, serve_tls, monkeypatch, stack):
    ca = Authority(tmp_path)
    address = metrics_address(f"https://{serve_tls('hello', ca.issue('engine')).name}")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(ca.file))
    monkeypatch.setattr("requests.adapters.DEFAULT_CA_BUNDLE_PATH", str(ca.file))
    assert "its TLS certificate is not trusted" in Poller(address).poll().error

    monkeypatch.setenv("SSL_CERT_FILE", str(ca.file))
    client_tls.cache_clear()
    stack.callback(client_tls.cache_clear)
    assert read(address).body == b"hello"


def test_a_token_follows_its_file_and_survives_a_rotation(serve, save, engine_from):
    server = serve()
    address = engine_from(f"url: '{server.url}', bearer_token_file: token").address
    assert Poller(address).poll().error == "cannot use bearer_token_file: no such file or directory"
    save("two secret words", "token")
    assert "must hold one token" in Poller(address).poll().error

    for saved in ("one\n", "", "two\r\n".encode("utf-16"), "Bearer three"):
        save(saved, "token")
        read(address)

    sent = [seen.headers["Authorization"] for seen in server.seen]
    assert sent == ["Bearer one", "Bearer one", "Bearer two", "Bearer three"]


def test_a_private_ca_and_a_client_certificate_follow_their_files(tmp_path, serve_tls, engine_from):
    ca, stranger = Authority(tmp_path), Authority(tmp_path, "stranger")
    server = serve_tls("hello", ca.issue("engine"), clients=ca)
    url = f"url: 'https://{server.name}'"
    address = engine_from(f"{url}, ca_file: ca.crt, cert_file: me.crt, key_file: me.key").address
    client = HttpClient(address, 20, 99)

    stranger.issue("me")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        client.request("GET", "/", {})
    ca.issue("me")
    assert client.request("GET", "/", {}).body == b"hello"
    with pytest.raises(ssl.SSLCertVerificationError):
        read(engine_from(url).address)
    ca.file.write_bytes(stranger.file.read_bytes())
    with pytest.raises(ssl.SSLCertVerificationError):
        client.request("GET", "/", {})


def test_a_pod_must_have_its_services_certificate(tmp_path, serve_tls, engine_from):
    server = serve_tls("hello", Authority(tmp_path).issue("engine", "llm.test"))
    right, wrong = (
        pods_of(engine_from(f"url: 'https://{name}:{server.port}', ca_file: ca.crt"), ["127.0.0.1"])
        for name in ("llm.test", "other.test")
    )

    assert read(right[0].address).body == b"hello"
    assert server.seen[0].headers["Host"] == f"llm.test:{server.port}"
    with pytest.raises(ssl.SSLCertVerificationError):
        read(wrong[0].address)


def test_a_token_goes_to_its_engine_and_nowhere_else(serve, save, start_sidecar, tmp_path):
    def guarded(handler):
        is_known = handler.headers["Authorization"] == "Bearer hunter2"
        send(
            handler,
            scrape_text(Rank().serve(5), started_at=started) if is_known else "",
            200 if is_known else 401,
        )

    started, engine, elsewhere = time.time() - 999, serve(guarded), serve()
    save("hunter2\n", "token")
    config = save(f"engines: [{{url: '{engine.url}', bearer_token_file: token}}]", "ttft.yml")
    env = os.environ | dict.fromkeys(("http_proxy", "HTTP_PROXY", "ALL_PROXY"), elsewhere.url)
    sidecar = start_sidecar("--config", config, "--log.level", "debug", env=env)
    seen = sidecar.until(lambda seen: seen.state == "ready")
    check = ttft("check", "--config", config, "--engine", f"{engine.name}/v1", env=env)
    recording = tmp_path / "recording"
    record = ttft(
        "record", engine.url, "--config", config, "--out", recording, "--duration", "10ms"
    )

    engine.answer = lambda handler: send(handler, "", 307, Location=f"{elsewhere.url}/metrics")
    sidecar.until(lambda seen: seen.state == "unreadable")
    shown = get(f"{sidecar.url}/metrics?target={elsewhere.url}") + get(sidecar.url)

    assert (check.returncode, record.returncode, elsewhere.seen) == (0, 0, [])
    assert "hunter2" not in seen.text + shown + sidecar.log + check.stdout + recording.read_text()
