"""Chat traffic for the demo: a shared system prompt, and a question of its own each time."""

import contextlib
import json
import random
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from ttft_exporter.demo.engine import MODEL
from ttft_exporter.plumbing.address import parse_url
from ttft_exporter.plumbing.http_client import FAILURES, HttpClient

SYSTEM_PROMPT = " ".join(f"rule{number}" for number in range(400))
MAX_IN_FLIGHT = 80  # so that a long incident has a steady queue, not an endless one


class Question(NamedTuple):
    at: float
    text: str
    max_tokens: int


class Questions:
    def __init__(self, seed: int = 1) -> None:
        self._random = random.Random(seed)
        self._turn, self._next = 0.0, 0.0  # in turns, from the end of the last stretch

    def between(self, start: float, end: float, per_second: float) -> Iterator[Question]:
        """Each comes at random within its turn, so that the rate holds over a few seconds."""
        expected, chance = (end - start) * per_second, self._random
        while self._next < expected:
            words = (f"w{chance.randrange(9999)}" for _ in range(chance.randint(100, 400)))
            yield Question(start + self._next / per_second, " ".join(words), chance.randint(40, 60))
            self._turn += 1
            self._next = self._turn + chance.random()
        self._turn, self._next = self._turn - expected, self._next - expected


class LoadGenerator:
    def __init__(self, url: str) -> None:
        self._address = parse_url(url)
        self._questions = Questions()
        self._clients = threading.Semaphore(MAX_IN_FLIGHT)
        self._sent_until = 0.0

    def send(self, per_second: float, seconds: float) -> None:
        """Starts requests at about this rate, whether or not the earlier ones have ended."""
        # It makes up for a short pause between calls, which would otherwise lower the rate.
        now = time.monotonic()
        start = self._sent_until if now - self._sent_until < 1 else now
        self._sent_until = start + seconds
        for question in self._questions.between(start, self._sent_until, per_second):
            time.sleep(max(question.at - time.monotonic(), 0))
            if self._clients.acquire(blocking=False):
                threading.Thread(target=self._ask, args=(question,), daemon=True).start()
        time.sleep(max(self._sent_until - time.monotonic(), 0))

    def _ask(self, question: Question) -> None:
        request = {
            "model": MODEL,
            "messages": [
                {"role": "system", "content": SYSTEM_PROMPT},
                {"role": "user", "content": question.text},
            ],
            "max_tokens": question.max_tokens,
            "stream": True,
        }
        client = HttpClient(self._address, timeout=60, max_bytes=1 << 20)
        headers = {"Content-Type": "application/json"}
        with contextlib.closing(client), contextlib.suppress(*FAILURES):
            client.request("POST", "/v1/chat/completions", headers, json.dumps(request).encode())
        self._clients.release()
