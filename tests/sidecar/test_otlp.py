"""The span receivers and the forwarder, in a real sidecar process."""

import gzip
import math
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult

from harness.protobuf import field
from harness.real.processes import free_port, get, wait_for
from harness.real.servers import ttft
from harness.real.stores import prometheus_scraping
from harness.simulators.otlp import EXPORT, attributes_of, export_body, post
from harness.simulators.trtllm_server import TrtllmServe
from harness.simulators.vllm_metrics import Rank, Request, scrape_text
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.sidecar.otlp.grpc_relay import Relay
from ttft_exporter.sources.spans import Skipped, protobuf

SLOW = {"queue": 3.0, "prefill": 0.018}


@dataclass
class Setup:
    engine: object
    sidecar: object
    http: int
    grpc: int

    def finish_one(self):
        """The engine's metrics count a request that finishes now. Returns that request."""
        request = Request(**SLOW)
        self.engine.answer = scrape_text(Rank().serve(**SLOW))
        return replace(request, at=time.time() - request.ttft - request.decode)

    def export(self, body):
        with grpc.insecure_channel(f"127.0.0.1:{self.grpc}") as channel:
            return channel.unary_unary(EXPORT)(body, timeout=10)


@pytest.fixture
def receive(serve, start_sidecar):
    def start(*flags):
        engine, http, over_grpc = serve(scrape_text(Rank())), free_port(), free_port()
        receivers = ("--records.http", http, "--records.grpc", over_grpc)
        sidecar = start_sidecar("--engine", engine.url, *receivers, *flags)
        sidecar.until(lambda seen: seen.state == "ready")
        return Setup(engine, sidecar, http, over_grpc)

    return start


EXPORTERS = {
    "gRPC": lambda s: GrpcExporter(f"127.0.0.1:{s.grpc}", insecure=True),
    "HTTP": lambda s: HttpExporter(f"http://127.0.0.1:{s.http}/v1/traces"),
    "gzip": lambda s: HttpExporter(f"http://127.0.0.1:{s.http}", compression=Compression.Gzip),
}


@pytest.mark.parametrize("exporter", EXPORTERS.values(), ids=EXPORTERS)
def test_a_span_from_the_real_sdk_is_exact_and_its_text_is_not_kept(receive, exporter):
    setup, provider = receive(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter(setup)))
    request = setup.finish_one()
    attributes = attributes_of(request) | {"gen_ai.prompt": "my secret prompt"}
    span = provider.get_tracer("vllm").start_span(
        "llm_request", attributes=attributes, start_time=int(request.at * 1e9)
    )
    span.end()
    provider.shutdown()

    seen = setup.sidecar.until(lambda seen: seen("ttft_exact_requests_total"))
    shown = get(setup.sidecar.url)

    assert seen("ttft_attributed_requests_total") == seen("ttft_first_token_seconds_count") == 1
    prefill = seen.by("ttft_phase_duration_seconds_bucket", "le", phase="prefill")
    assert (prefill["0.015"], prefill["0.02"]) == (0, 1)
    assert seen("ttft_prefill_by_size_seconds_total", up_to_tokens="256") == 0.018
    assert f"{span.context.trace_id:032x}" in shown
    assert "secret" not in shown + seen.text + setup.sidecar.log


def test_a_sender_of_the_wrong_protocol_is_told_once_what_to_change(receive):
    setup = receive()
    senders = [
        *[GrpcExporter(f"grpc://127.0.0.1:{setup.grpc}", timeout=0.3) for _ in range(2)],
        HttpExporter(f"https://127.0.0.1:{setup.http}/v1/traces", timeout=0.3),
        HttpExporter(f"http://127.0.0.1:{setup.grpc}/v1/traces", timeout=0.3),
        GrpcExporter(f"http://127.0.0.1:{setup.http}", timeout=0.3),
    ]

    for sender in senders:
        sender.export([])
        sender.shutdown()
    setup.sidecar.until(
        lambda seen: seen("ttft_exporter_span_batches_total", result="unsupported") >= 4
    )

    for advice in ("trace endpoint with http://", "with --records.http", "with --records.grpc"):
        assert wait_for(lambda advice=advice: setup.sidecar.log.count(advice)) == 1


def test_spans_arrive_at_the_endpoint_that_check_prints_for_tensorrt_llm(receive, serve, save):
    setup = receive()
    config = save(f"records: {{grpc: {setup.grpc}}}", "ttft.yml")
    said = ttft("check", "--config", config, "--engine", serve(TrtllmServe()).url).stdout
    exporter = GrpcExporter(re.search(r"otlp_traces_endpoint: (\S+)", said)[1])  # as it makes it

    assert exporter.export([]) is SpanExportResult.SUCCESS
    exporter.shutdown()


def test_the_grpc_relay_remembers_who_connected_until_they_leave(stack):
    relay, inner = Relay(("127.0.0.1", 0), print), socket.create_server(("127.0.0.1", 0))
    relay.start(stack.enter_context(inner).getsockname()[1])
    stack.callback(relay.stop)

    with socket.create_connection(("127.0.0.1", relay.port), 5, ("127.0.0.2", 0)) as client:
        client.sendall(b"PRI * HTTP/2.0")
        passed_on, (_, port) = inner.accept()
        assert stack.enter_context(passed_on).recv(99) == b"PRI * HTTP/2.0"
        assert relay.sender_at(port) == "127.0.0.2"

    assert passed_on.recv(99) == b""
    assert wait_for(lambda: relay.sender_at(port) != "127.0.0.2")


def test_the_receivers_listen_on_loopback_unless_told_otherwise(receive):
    setup = receive()

    assert f"over HTTP on 127.0.0.1:{setup.http}" in setup.sidecar.log
    assert f"over gRPC on 127.0.0.1:{setup.grpc}" in setup.sidecar.log


def test_a_repeated_span_counts_once_and_prometheus_keeps_its_exemplar(receive, tmp_path):
    setup = receive()
    body = export_body([setup.finish_one()], first_id=0xABC)
    chunks = iter([body[:20], body[20:]])  # urllib sends these with chunked encoding

    assert post(setup.http, chunks) == (200, b"")
    setup.export(body)
    seen = setup.sidecar.until(lambda seen: seen("ttft_exporter_spans_total", result="matched"))
    with prometheus_scraping(tmp_path, setup.sidecar) as prometheus:
        (found,) = prometheus.api("query_exemplars", query="ttft_first_token_seconds_bucket")

    assert seen("ttft_exporter_spans_total", result="duplicate") == 1
    assert seen("ttft_phase_duration_seconds_count", phase="queue") == 1
    assert found["exemplars"][0]["labels"] == {"trace_id": f"{0xABC:032x}"}


def test_bad_http_bodies_get_the_protocols_errors_and_are_counted(receive):
    setup, good = receive(), export_body([Request()])
    cases = [
        (b"\xff not protobuf", {}, 400),
        (good[:-9], {}, 400),
        (b"not gzip", {"Content_Encoding": "gzip"}, 400),
        (gzip.compress(good)[:-9], {"Content_Encoding": "gzip"}, 400),
        (bytes(9 << 20), {}, 413),
        (iter([bytes(1 << 20)] * 9), {}, 413),
        (gzip.compress(bytes(200 << 20), 1), {"Content_Encoding": "gzip"}, 413),
        (good, {"Content_Encoding": "br"}, 415),
        (b"{}", {"Content_Type": "application/json"}, 415),
        (good, {"path": "/v1/logs"}, 404),
    ]
    for body, options, expected in cases:
        status, reply = post(setup.http, body, **options)

        assert status == expected
        assert Status.FromString(reply).message
    counted = setup.sidecar.scrape().by("ttft_exporter_span_batches_total", "result")
    assert counted == {"accepted": 0, "malformed": 4, "too_large": 3, "unsupported": 3, "busy": 0}


def test_a_gzip_stream_of_several_members_is_read_whole(receive):
    setup = receive()
    body = b"".join(gzip.compress(export_body([Request()], number)) for number in (1, 2))

    post(setup.http, body, Content_Encoding="gzip")

    assert setup.sidecar.until(lambda seen: seen("ttft_exporter_spans_total") == 2)


def test_a_flood_of_tiny_spans_is_refused_before_they_are_decoded():
    spans = b"\x12\x01\xff" * 200_000  # each would be refused as malformed if it were decoded

    with pytest.raises(UnreadableError, match="over 100,000 spans"):
        protobuf.decode(field(1, field(2, spans)))


def test_senders_that_stall_do_not_block_the_grpc_receiver(receive, stack):
    setup, release = receive(), threading.Event()
    channel = stack.enter_context(grpc.insecure_channel(f"127.0.0.1:{setup.grpc}"))
    stack.callback(release.set)
    calls = [channel.stream_unary(EXPORT).future(iter(release.wait, True)) for _ in range(4)]

    assert channel.unary_unary(EXPORT)(export_body([Request()]), timeout=20) == b""
    assert [call.exception(10).code().name for call in calls] == ["CANCELLED"] * 4


def test_spans_that_match_nothing_are_called_out(receive):
    setup = receive()

    post(setup.http, export_body([Request()] * 60))

    assert wait_for(lambda: "most records match no polled request" in setup.sidecar.log)


def test_bad_grpc_messages_get_the_protocols_errors_and_are_counted(receive):
    setup, codes = receive(), []
    with grpc.insecure_channel(f"127.0.0.1:{setup.grpc}") as channel:
        for body, compression in (
            (b"\xff not protobuf", None),
            (bytes(9 << 20), None),
            (bytes(100 << 20), grpc.Compression.Gzip),
        ):
            with pytest.raises(grpc.RpcError) as error:
                channel.unary_unary(EXPORT)(body, timeout=20, compression=compression)
            codes.append(error.value.code().name)

    seen = setup.sidecar.until(lambda seen: seen("ttft_exporter_span_batches_total") == 3)

    assert codes == ["INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "RESOURCE_EXHAUSTED"]
    assert seen("ttft_exporter_span_batches_total", result="too_large") == 2


@pytest.mark.parametrize(
    "timing",
    [
        {"queue": -86400, "prefill": 86400.1},
        {"prefill": math.nan},
        {"decode": math.inf},
        {"overhead": -9},
    ],
)
def test_a_span_with_impossible_times_is_invalid(timing):
    times = {k: v for k, v in attributes_of(Request(**timing)).items() if "latency" in k}

    (batch,) = protobuf.decode(export_body([Request()], extra=times))

    assert batch.spans == [Skipped.INVALID]


def test_messages_are_forwarded_unchanged_over_http(receive, serve):
    collector = serve()
    setup = receive("--records.forward", collector.url)
    bodies = [export_body([Request()], number, extra={"any": "thing"}) for number in (1, 2)]

    post(setup.http, gzip.compress(bodies[0]), Content_Encoding="gzip")
    setup.export(bodies[1])
    wait_for(lambda: len(collector.seen) == 2)

    assert [(seen.path, seen.body) for seen in collector.seen] == [
        ("/v1/traces", b) for b in bodies
    ]


def test_messages_are_forwarded_over_grpc_once_the_collector_is_up(receive, stack):
    port, received, body = free_port(), [], export_body([Request()])
    setup = receive("--records.forward", f"grpc://127.0.0.1:{port}")
    post(setup.http, body)
    wait_for(lambda: "cannot forward spans" in setup.sidecar.log)
    handler = grpc.unary_unary_rpc_method_handler(
        lambda message, _: received.append(message) or b""
    )
    service = grpc.method_handlers_generic_handler(EXPORT.split("/")[1], {"Export": handler})
    collector = grpc.server(ThreadPoolExecutor(1), [service])
    collector.add_insecure_port(f"127.0.0.1:{port}")
    collector.start()
    stack.callback(collector.stop, 0)

    assert wait_for(lambda: received) == [body]


def test_a_hung_collector_holds_up_nothing_and_its_queue_is_bounded(receive, serve, stack):
    release = threading.Event()
    stack.callback(release.set)
    collector = serve(lambda _: release.wait(60))
    setup = receive("--records.forward", collector.url)

    statuses = {
        post(setup.http, export_body([Request()], n, extra={"pad": "x" * (1 << 20)}))[0]
        for n in range(1, 25)
    }
    seen = setup.sidecar.scrape()

    assert statuses == {200}
    assert len(collector.seen) == 1  # it still hangs on the first, and all 24 were answered
    assert seen("ttft_exporter_forwarded_batches_total", result="dropped") == 24 - 1 - 15


def test_among_several_engines_a_span_must_say_whose_it_is(receive, serve):
    other = serve(scrape_text(Rank("other")))
    setup = receive("--engine", other.url)
    request = setup.finish_one()

    post(setup.http, export_body([request], 1))
    post(setup.http, export_body([request], 2, resource={"ttft.target": setup.engine.name}))
    seen = setup.sidecar.until(lambda seen: seen("ttft_exact_requests_total"))

    assert seen.by("ttft_exact_requests_total", "target") == {setup.engine.name: 1, other.name: 0}
    assert seen("ttft_exporter_spans_total", result="unassigned") == 1
    assert "OTEL_RESOURCE_ATTRIBUTES=ttft.target=" in setup.sidecar.log


def test_sized_budgets_without_records_are_called_out(serve, start_sidecar, save):
    arguments = ("--engine", serve(scrape_text(Rank())).url, "--config")
    config = save("budgets: [{name: chat, max_prompt_tokens: 8000}]")

    check, log = ttft("check", *arguments, config).stdout, start_sidecar(*arguments, config).log

    for output in (check, log):
        assert "'chat' has max_prompt_tokens and cannot apply without per-request records" in output
    assert "--otlp-traces-endpoint grpc://127.0.0.1:4317" in check


def test_numbers_read_as_doubles_integers_or_text():
    typed = {"gen_ai.latency.time_in_queue": 0, "gen_ai.usage.prompt_tokens": "8000"}

    (batch,) = protobuf.decode(export_body([Request()], extra=typed))

    assert (batch.spans[0].phases["queue"], batch.spans[0].prompt_tokens) == (0, 8000)
