"""Clients that stall, flood or send too much leave /metrics answering."""

import gzip
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.protobuf import field
from harness.real.clients import (
    OTLP_HEAD,
    crafted_batches,
    fetch,
    scrape_flood,
    stalled_clients,
    status_of,
)
from harness.real.processes import free_port, wait_for
from harness.real.servers import Scripted, sidecar_process
from harness.simulators.otlp import export_body, post
from harness.simulators.vllm_metrics import Rank, Request, scrape_text
from ttft_exporter.config import Config, Records
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.http_server import MAX_CONNECTIONS
from ttft_exporter.sidecar.app import sidecar as sidecar_here
from ttft_exporter.sidecar.otlp import over_http
from ttft_exporter.sidecar.otlp.field_limit import check_fields

OWN_THREADS = 20
LARGEST = OTLP_HEAD + b"Content-Length: 8000000\r\n\r\n"


@pytest.fixture(scope="module")
def sidecar(tmp_path_factory):
    folder, spans = tmp_path_factory.mktemp("server"), free_port()
    with (
        Scripted(scrape_text(Rank().serve(5))) as engine,
        sidecar_process(
            folder, "--engine", engine.url, "--records.http", spans, interval="1s"
        ) as it,
    ):
        it.port, it.spans, it.pid = int(it.url.rpartition(":")[2]), spans, it.process.pid
        it.until(lambda seen: seen.state == "ready")
        it.resident = status_of(it.pid, "VmRSS")
        yield it


def assert_bounded(sidecar):
    assert status_of(sidecar.pid, "Threads") <= 2 * MAX_CONNECTIONS + OWN_THREADS
    assert status_of(sidecar.pid, "VmHWM") - sidecar.resident < 90 << 10
    assert "Traceback" not in sidecar.log


@pytest.mark.parametrize(
    ("count", "sent"),
    [
        (300, b""),
        (300, b"GET /metrics HTTP/1.1\r\nX: "),
        (80, b"GET / HTTP/1.1\r\n" + b"X: y" * 99999),
    ],
    ids=["idle", "half a request", "endless header"],
)
def test_stalled_clients_make_room(sidecar, count, sent):
    with stalled_clients(sidecar.port, count, sent):
        assert "ttft_engine_state" in fetch(sidecar.port).text
        assert_bounded(sidecar)


def test_clients_that_never_read_make_room(stack, monkeypatch):
    port = stack.enter_context(sidecar_here(Config(engines=()), ("127.0.0.1", 0), 1)).port
    monkeypatch.setattr(
        "ttft_exporter.sidecar.web.Site.status_page", lambda *_, big=bytes(32 << 20): big
    )

    with stalled_clients(port, MAX_CONNECTIONS + 2, b"GET / HTTP/1.1\r\n\r\n"):
        assert fetch(port).status == 200


def test_a_flood_of_scrapes_lets_another_through(sidecar):
    with scrape_flood(sidecar.port, 150) as statuses:
        wait_for(lambda: len(statuses) > 300)

        assert fetch(sidecar.port).status == fetch(sidecar.port, "/-/healthy").status == 200
        assert_bounded(sidecar)
    assert set(statuses) == {200}


def test_too_many_headers_are_refused(sidecar):
    assert fetch(sidecar.port, Cookie="x" * 30_000).status == 200
    assert fetch(sidecar.port, Cookie="x" * 20_000, Other="x" * 20_000).status == 431


def test_a_body_is_not_taken_for_a_request(sidecar):
    with socket.create_connection(("127.0.0.1", sidecar.port), 20) as client:
        inner = b"GET /metrics HTTP/1.1\r\n\r\n"
        client.sendall(
            b"GET /-/healthy HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(inner) + inner
        )

        assert client.makefile("rb").read().endswith(b"\r\n\r\nok\n")


def test_the_reply_is_in_the_form_asked_for(sidecar):
    packed = fetch(sidecar.port, Accept_Encoding="br, gzip", Accept="application/openmetrics-text")
    head = fetch(sidecar.port, method="HEAD", Accept_Encoding="gzip;q=0")

    assert gzip.decompress(packed.body).endswith(b"\n# EOF\n")
    assert packed.headers["Content-Type"].startswith("application/openmetrics-text; version=1.0.0")
    assert (head.body, head.headers["Content-Encoding"]) == (b"", None)


@pytest.mark.parametrize("asked", ["version=0.0.1", "version=2.0.0", "version=1.0.0;escaping=dots"])
def test_openmetrics_has_one_version_and_its_names_are_never_escaped(sidecar, asked):
    reply = fetch(sidecar.port, Accept=f"application/openmetrics-text;{asked}")

    assert reply.headers["Content-Type"].startswith("application/openmetrics-text; version=1.0.0")
    assert "\nttft_exporter_build_info{" in reply.text


def test_senders_that_stall_in_large_batches_hold_up_no_usual_one(sidecar):
    begun = LARGEST + bytes(1 << 20)
    # A few wait for room and are refused. A crowd may all be cut off first, for its connections.
    with stalled_clients(sidecar.spans, 8, begun):
        assert sidecar.until(lambda seen: seen("ttft_exporter_span_batches_total", result="busy"))
    with stalled_clients(sidecar.spans, MAX_CONNECTIONS + 6, begun):
        assert post(sidecar.spans, export_body([Request()]))[0] == 200
        assert_bounded(sidecar)


def test_crafted_batches_are_refused_before_they_take_memory(sidecar):
    for body in crafted_batches().values():
        status, reply = wait_for(lambda b=body: (r := post(sidecar.spans, b))[0] != 503 and r)

        assert (status, b"spans and other parts" in reply) == (400, True)
    assert post(sidecar.spans, export_body([Request()] * 2000))[0] == 200
    assert_bounded(sidecar)


def test_a_batch_that_never_ends_is_given_up(stack, monkeypatch):
    monkeypatch.setattr(over_http, "BODY_SECONDS", 0.1)
    address = ("127.0.0.1", free_port())
    config = Config(engines=(), records=Records(http=address))
    stack.enter_context(sidecar_here(config, ("127.0.0.1", 0), 1))

    with socket.create_connection(address, 20) as client:
        client.sendall(LARGEST + b"x")

        assert b"it never came whole" in client.recv(999)


@given(st.binary(max_size=12), st.integers(0, 3))
def test_any_bytes_are_counted_or_refused(tail, depth):
    message = field(15, bytes(300 << 10)) + tail
    for number in (2, 2, 1)[3 - depth :]:
        message = field(number, message)
    try:
        outcome = check_fields(message)
    except UnreadableError as error:
        outcome = str(error)

    assert outcome in (None, "it is not an OTLP ExportTraceServiceRequest")
