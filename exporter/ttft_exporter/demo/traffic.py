"""Chat traffic for the demo: a shared system prompt, and a question of its own each time."""

import contextlib
import json
import random
import threading
import time

from ttft_exporter.demo.engine import MODEL
from ttft_exporter.plumbing.address import parse_url
from ttft_exporter.plumbing.http_client import FAILURES, HttpClient

SYSTEM_PROMPT = " ".join(f"rule{number}" for number in range(400))
MAX_IN_FLIGHT = 80  # so that a long incident has a steady queue, not an endless one


class LoadGenerator:
    def __init__(self, url: str) -> None:
        self._address = parse_url(url)
        self._random = random.Random(1)
        self._clients = threading.Semaphore(MAX_IN_FLIGHT)

    def send(self, per_second: float, seconds: float) -> None:
        """Starts requests at about this rate, whether or not the earlier ones have ended."""
        for _ in range(round(per_second * seconds)):
            words = [
                f"w{self._random.randrange(9999)}" for _ in range(self._random.randint(100, 400))
            ]
            request = {
                "model": MODEL,
                "messages": [
                    {"role": "system", "content": SYSTEM_PROMPT},
                    {"role": "user", "content": " ".join(words)},
                ],
                "max_tokens": self._random.randint(40, 60),
                "stream": True,
            }
            if self._clients.acquire(blocking=False):
                threading.Thread(target=self._ask, args=(request,), daemon=True).start()
            time.sleep(self._random.uniform(0.5, 1.5) / per_second)

    def _ask(self, request: object) -> None:
        client = HttpClient(self._address, timeout=60, max_bytes=1 << 20)
        headers = {"Content-Type": "application/json"}
        with contextlib.closing(client), contextlib.suppress(*FAILURES):
            client.request("POST", "/v1/chat/completions", headers, json.dumps(request).encode())
        self._clients.release()
