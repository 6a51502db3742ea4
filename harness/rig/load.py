"""Streams completions from a real engine at set times, whether or not earlier ones have ended."""

import http.client
import json
import random
import threading
import time
from dataclasses import dataclass, field

from harness.rig.server import MODEL

ORDINARY_TOKENS = range(1000, 40000)
SIZE_SPREAD = 0.25


@dataclass(frozen=True)
class Ask:
    after: float  # seconds from the start of the load
    prompt_tokens: int = 100
    max_tokens: int = 20
    hang_up_after_tokens: int | None = None
    shared_tokens: int = 0  # those of the prompt that other prompts have too
    shared_first: bool = True  # or else they come last, where no prefix cache finds them
    replica: int | None = None  # which of the load's URLs it goes to; by default they take turns
    headers: dict = field(default_factory=dict)
    body: dict = field(default_factory=dict)  # more fields, or others in place of the usual

    def prompt(self):
        """What is not shared is new each time, so that a rerun finds none of it in a cache."""
        shared = random.Random(0).choices(ORDINARY_TOKENS, k=self.shared_tokens)
        own = random.choices(ORDINARY_TOKENS, k=self.prompt_tokens - self.shared_tokens)
        return shared + own if self.shared_first else own + shared


def evenly(per_second, seconds, start=0.0, **ask):
    return [Ask(start + index / per_second, **ask) for index in range(int(per_second * seconds))]


def at_random(per_second, seconds, start=0.0, seed=1, prompt_tokens=100, max_tokens=20, **ask):
    """Seeded traffic: Poisson arrivals, and sizes within a quarter of those given."""
    chance, shared = random.Random(f"{seed} {start}"), ask.get("shared_tokens", 0)

    def about(size):
        return max(1, round(size * chance.uniform(1 - SIZE_SPREAD, 1 + SIZE_SPREAD)))

    times = sorted(chance.uniform(0, seconds) for _ in range(round(per_second * seconds)))
    return [
        Ask(start + at, shared + about(prompt_tokens - shared), about(max_tokens), **ask)
        for at in times
    ]


class Load:
    def __init__(self, urls, asks, model=MODEL):
        """`urls` is one engine's, or a list of replicas'."""
        self.completed = []
        self.first_tokens = []  # each ask that got one, with its TTFT
        urls = [urls] if isinstance(urls, str) else urls
        self._threads = []
        for turn, ask in enumerate(asks):
            url = urls[(turn if ask.replica is None else ask.replica) % len(urls)]
            body = {"model": model, "prompt": ask.prompt(), "max_tokens": ask.max_tokens}
            body = json.dumps(body | {"stream": True, "ignore_eos": True} | ask.body)
            self._threads.append(
                threading.Thread(target=self._ask, args=(url, ask, body), daemon=True)
            )
        self._began = time.monotonic()
        for thread in self._threads:
            thread.start()

    @property
    def ttfts(self):
        return [ttft for _, ttft in self.first_tokens]

    def wait(self):
        for thread in self._threads:
            thread.join()
        return self

    def _ask(self, url, ask, body):
        time.sleep(max(self._began + ask.after - time.monotonic(), 0))
        path = "/v1/chat/completions" if "messages" in ask.body else "/v1/completions"
        headers = {"Content-Type": "application/json", **ask.headers}
        connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=180)
        try:
            sent_at = time.monotonic()
            connection.request("POST", path, body, headers)
            with connection.getresponse() as response:
                events = (line for line in response if line.startswith(b"data:"))
                for count, event in enumerate(events, 1):
                    if b'"error"' in event[:20]:
                        return
                    if count == 1:
                        self.first_tokens.append((ask, time.monotonic() - sent_at))
                    if count == ask.hang_up_after_tokens:
                        return
                    if b"[DONE]" in event:
                        self.completed.append(ask)
        except (OSError, http.client.HTTPException):
            return  # the test ended the engine; `completed` says who got through
        finally:
            connection.close()
