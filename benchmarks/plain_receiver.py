"""The span benchmark's peer: the least that one would write by hand, with the usual libraries.

It matches nothing to polls, drops no repeats and judges no budget.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client import Histogram

PHASES = Histogram("phase_seconds", "", ["phase"])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                values = {a.key: a.value.double_value for a in span.attributes}
                queue = values["gen_ai.latency.time_in_queue"]
                prefill = values["gen_ai.latency.time_in_model_prefill"]
                overhead = values["gen_ai.latency.time_to_first_token"] - queue - prefill
                for phase, seconds in (
                    ("queue", queue),
                    ("prefill", prefill),
                    ("overhead", overhead),
                ):
                    PHASES.labels(phase).observe(seconds)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
