"""A streaming engine whose queue, prefill and pace a test chooses, with vLLM's metrics."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass, field

from harness.real.servers import send
from harness.simulators.vllm_metrics import Rank, Request, scrape_text


def chunk(**delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}


def event(data):
    return f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


def open_stream(handler, **headers):
    handler.connection.setsockopt(6, 1, 1)  # TCP_NODELAY
    handler.send_response(200)
    for name, value in ({"Content_Type": "text/event-stream"} | headers).items():
        handler.send_header(name.replace("_", "-"), value)
    handler.end_headers()


@dataclass
class StagedEngine:
    """An answer for `Scripted`. `served` holds each request's true times."""

    queue: float = 0.0
    prefill: float = 0.05
    pace: float = 0.02
    has_metrics: bool = True
    has_field: bool = False  # vLLM's --enable-per-request-metrics
    headers_first: bool = True  # SGLang sends them with the first token
    others_running: int = 0
    served: list = field(default_factory=list)
    rank: Rank = field(default_factory=Rank)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __call__(self, handler):
        if handler.path == "/v1/models":
            send(handler, json.dumps({"data": [{"id": "llama"}]}))
        elif handler.path == "/metrics" and self.has_metrics:
            with self._lock:
                text = scrape_text(self.rank.set(running=self.others_running))
            send(handler, text)
        elif handler.command == "POST":
            self._complete(handler, json.loads(handler.body)["max_tokens"])
        else:
            send(handler, "", 404)

    def _complete(self, handler, tokens):
        arrived = time.monotonic()
        if self.headers_first:
            open_stream(handler)
        scheduled = _sleep_until(arrived + self.queue)
        sampled = _sleep_until(scheduled + self.prefill)
        times = {"overhead": 0, "queue": scheduled - arrived, "prefill": sampled - scheduled}
        with self._lock:
            self.rank.first_token(Request(**times, prompt=20))
        if not self.headers_first:
            open_stream(handler)
        handler.wfile.write(event(chunk(role="assistant", content="")))
        for number in range(tokens):
            last = _sleep_until(sampled + number * self.pace)
            with contextlib.suppress(OSError):
                handler.wfile.write(event(chunk(content=" word")))
        request = Request(arrived, **times, decode=last - sampled, prompt=20, tokens=max(tokens, 2))
        with self._lock:
            self.rank.finish(request)
            self.served.append(request)
        usage = {"choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": tokens}}
        if self.has_field:
            usage["metrics"] = {
                "queue_time_ms": request.queue * 1000,
                "time_to_first_token_ms": request.prefill * 1000,
                "generation_time_ms": request.decode * 1000,
            }
        handler.wfile.write(event(usage) + event("[DONE]"))


def _sleep_until(moment):
    time.sleep(max(moment - time.monotonic(), 0))
    return time.monotonic()
