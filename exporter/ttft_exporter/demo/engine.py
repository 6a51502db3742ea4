"""Runs the simulated scheduler in real time behind an OpenAI-style API."""

import contextlib
import json
import queue
import threading
import time
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

from ttft_exporter.demo.engine_metrics import EngineMetrics
from ttft_exporter.demo.scheduler import Hardware, Request, Scheduler
from ttft_exporter.plumbing.http_server import Handler, Server

MODEL = "demo/simulated-llm"
MAX_BODY_BYTES = 1 << 20
WORD = " token"
_WITH_USAGE = {"include_usage": True}


class SimulatedEngine:
    """Like vLLM, it binds its port at once but refuses connections until it has loaded."""

    def __init__(self, hardware: Hardware, load_seconds: float, port: int = 0) -> None:
        self.hardware, self._load_seconds = hardware, load_seconds
        self._started_at = time.time()
        self._arrivals: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._tokens: dict[Request, threading.Semaphore] = {}
        self._stopping = threading.Event()
        self._server = _UnopenedServer(("127.0.0.1", port), partial(_ApiHandler, self))
        self.port, self.url = self._server.port, f"http://127.0.0.1:{self._server.port}"
        self.ready = threading.Event()
        self.metrics: EngineMetrics

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        """The requests that are in it fail."""
        self._stopping.set()
        self._server.stop()
        for tokens in list(self._tokens.values()):
            tokens.release()

    @contextlib.contextmanager
    def running(self) -> Iterator["SimulatedEngine"]:
        self.start()
        try:
            yield self
        finally:
            self.stop()

    def generate(self, request: Request) -> Iterator[None]:
        """Yields as each token is made. Closing it early aborts the request."""
        tokens = self._tokens[request] = threading.Semaphore(0)
        self._arrivals.put(request)
        try:
            for _ in range(request.max_tokens):
                if self._stopping.is_set():
                    raise ConnectionAbortedError("the engine has stopped")
                tokens.acquire()
                yield
        finally:
            request.aborted = True
            del self._tokens[request]

    def _run(self) -> None:
        if self._stopping.wait(self._load_seconds):
            return
        self.metrics, scheduler = EngineMetrics(MODEL, self._started_at), Scheduler(self.hardware)
        self._server.open()
        self.ready.set()
        # Its own clock, which catches up after a late wake, so that a busy host does not slow it.
        now = time.monotonic()
        while not self._stopping.is_set():
            # Arrivals are taken only between steps; that wait is the engine's overhead.
            with contextlib.suppress(queue.Empty):
                while True:
                    is_idle = not (scheduler.running or scheduler.waiting)
                    request = self._arrivals.get(is_idle, 0.2)
                    now = max(now, request.arrived_at) if is_idle else now
                    request.arrived_at = min(request.arrived_at, now)
                    scheduler.enqueue(request, now)
            if scheduler.running or scheduler.waiting:
                now += scheduler.begin_step(now)
                time.sleep(max(now - time.monotonic(), 0))
                sampled = scheduler.end_step()
                self.metrics.observe_step(scheduler, sampled, now)
                for tokens in filter(None, map(self._tokens.get, sampled)):
                    tokens.release()


class _UnopenedServer(Server):
    def server_activate(self) -> None:
        pass

    def open(self) -> None:
        super().server_activate()
        self.start()


class _ApiHandler(Handler):
    def __init__(self, engine: SimulatedEngine, *args: Any) -> None:
        self._engine = engine
        super().__init__(*args)

    def do_GET(self) -> None:
        if self.path == "/metrics":
            self.reply(200, "text/plain; version=0.0.4", self._engine.metrics.text())
        elif self.path == "/health":
            self.reply(200, "text/plain", b"")
        elif self.path == "/v1/models":
            self._json(200, {"object": "list", "data": [{"id": MODEL, "object": "model"}]})
        else:
            self._json(404, {"error": {"message": "Not found"}})

    def do_POST(self) -> None:
        self.close_connection = True
        is_chat = self.path == "/v1/chat/completions"
        if not is_chat and self.path != "/v1/completions":
            self._json(404, {"error": {"message": "Not found"}})
            return
        try:
            request, body = self._read_request(is_chat)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            self._json(400, {"error": {"message": f"Bad request: {error}"}})
            return
        head = {"id": f"cmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": MODEL}
        if body.get("stream"):
            self._stream(head, request, is_chat, body.get("stream_options") == _WITH_USAGE)
            return
        text = "".join(WORD for _ in self._engine.generate(request))
        content = {"message": {"role": "assistant", "content": text}} if is_chat else {"text": text}
        kind = "chat.completion" if is_chat else "text_completion"
        choice = {"index": 0, "finish_reason": "length", **content}
        self._json(200, {**head, "object": kind, "choices": [choice], **_account(request)})

    def _read_request(self, is_chat: bool) -> tuple[Request, dict[str, Any]]:
        size = int(self.headers.get("Content-Length", "0"))
        if not 0 < size <= MAX_BODY_BYTES:
            raise ValueError("the body is empty or over 1 MiB")
        body = json.loads(self.rfile.read(size))
        text = " ".join(m["content"] for m in body["messages"]) if is_chat else body["prompt"]
        prompt = text.split()  # a word is a token
        max_tokens = int(body.get("max_tokens") or body.get("max_completion_tokens") or 16)
        if not (prompt and 0 < max_tokens <= self._engine.hardware.kv_tokens - len(prompt)):
            raise ValueError("the prompt is empty, or too long with max_tokens")
        return Request(prompt, max_tokens, time.monotonic()), body

    def _stream(self, head: dict[str, Any], request: Request, is_chat: bool, usage: bool) -> None:
        def send_event(fields: dict[str, Any]) -> None:
            kind = "chat.completion.chunk" if is_chat else "text_completion"
            self.wfile.write(f"data: {json.dumps({**head, 'object': kind, **fields})}\n\n".encode())

        def send(content: dict[str, Any], finish_reason: str | None = None) -> None:
            send_event({"choices": [{"index": 0, "finish_reason": finish_reason, **content}]})

        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for number, _ in enumerate(self._engine.generate(request), 1):
            if is_chat and number == 1:
                send({"delta": {"role": "assistant", "content": ""}})
            content = {"delta": {"content": WORD}} if is_chat else {"text": WORD}
            send(content, "length" if number == request.max_tokens else None)
        if usage:
            send_event({"choices": [], **_account(request)})
        self.wfile.write(b"data: [DONE]\n\n")

    def _json(self, status: int, document: object) -> None:
        self.reply(status, "application/json", json.dumps(document).encode())


def _account(request: Request) -> dict[str, Any]:
    """Of a finished request, as vLLM gives it with --enable-per-request-metrics."""
    return {
        "usage": {
            "prompt_tokens": len(request.prompt),
            "completion_tokens": request.max_tokens,
            "prompt_tokens_details": {"cached_tokens": request.cached},
        },
        "metrics": {
            "queue_time_ms": (request.scheduled_at - request.queued_at) * 1000,
            "time_to_first_token_ms": (request.first_token_at - request.scheduled_at) * 1000,
            "generation_time_ms": (request.last_token_at - request.first_token_at) * 1000,
        },
    }
