"""OTLP messages shaped like vLLM's, and the way back to the flat form of the captures."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.real.processes import exchange

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def attributes_of(request):
    latency = {
        "time_to_first_token": request.ttft,
        "e2e": request.ttft + request.decode,
        "time_in_queue": request.queue,
        "time_in_model_prefill": request.prefill,
        "time_in_model_decode": request.decode,
        "time_in_model_inference": request.prefill + request.decode,
    }
    return {
        **{f"gen_ai.latency.{name}": float(seconds) for name, seconds in latency.items()},
        "gen_ai.usage.prompt_tokens": request.prompt,
        "gen_ai.usage.completion_tokens": request.tokens,
        "gen_ai.request.id": "cmpl-8a4c4f7d2f0b4b6e-0",
        "gen_ai.request.top_p": 1.0,
        "gen_ai.request.max_tokens": request.tokens,
        "gen_ai.request.n": 1,
    }


def export_message(requests, first_id=1, resource=None, extra=None):
    message = ExportTraceServiceRequest()
    spans = message.resource_spans.add()
    _set(spans.resource.attributes, resource or {})
    scope = spans.scope_spans.add()
    for number, request in enumerate(requests, first_id):
        span = scope.spans.add(
            name="llm_request",
            trace_id=number.to_bytes(16),
            span_id=number.to_bytes(8),
            start_time_unix_nano=int(request.at * 1e9),
            end_time_unix_nano=int(request.finished_at * 1e9),
        )
        _set(span.attributes, attributes_of(request) | (extra or {}))
    return message


def export_body(*arguments, **options):
    return export_message(*arguments, **options).SerializeToString()


def flat_spans(body):
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            values = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
            if span.name == "llm_request":
                yield {
                    "name": span.name,
                    "trace_id": span.trace_id.hex(),
                    "span_id": span.span_id.hex(),
                    "start_time_unix_nano": span.start_time_unix_nano,
                    "attributes": values,
                }


def post(port, body, path="/v1/traces", **headers):
    """Returns the status and the body."""
    headers = {"Content-Type": "application/x-protobuf"} | {
        name.replace("_", "-"): value for name, value in headers.items()
    }
    return exchange(f"http://127.0.0.1:{port}{path}", body, headers)


def _set(attributes, values):
    kinds = {float: "double_value", int: "int_value", str: "string_value"}
    for key, value in values.items():
        setattr(attributes.add(key=key).value, kinds[type(value)], value)
