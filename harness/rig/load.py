"""Streams completions from a real vLLM at set times, whether or not earlier ones have ended."""

import http.client
import json
import random
import threading
import time
from dataclasses import dataclass

from harness.rig.server import MODEL


@dataclass(frozen=True)
class Ask:
    after: float  # seconds from the start of the load
    prompt_tokens: int = 100
    max_tokens: int = 20
    hang_up_after_tokens: int | None = None


def evenly(per_second, seconds, start=0.0, **ask):
    return [Ask(start + index / per_second, **ask) for index in range(int(per_second * seconds))]


class Load:
    def __init__(self, url, asks):
        self.completed = []
        self._host, self._began = url.removeprefix("http://"), time.monotonic()
        self._threads = [threading.Thread(target=self._ask, args=(a,), daemon=True) for a in asks]
        for thread in self._threads:
            thread.start()

    def wait(self):
        for thread in self._threads:
            thread.join()
        return self

    def _ask(self, ask):
        # Random token ids, so that no prompt hits the prefix cache.
        prompt = random.choices(range(1000, 40000), k=ask.prompt_tokens)
        body = {"model": MODEL, "prompt": prompt, "max_tokens": ask.max_tokens, "stream": True}
        time.sleep(max(self._began + ask.after - time.monotonic(), 0))
        connection = http.client.HTTPConnection(self._host, timeout=180)
        try:
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/completions", json.dumps(body), headers)
            with connection.getresponse() as response:
                events = (line for line in response if line.startswith(b"data:"))
                for count, event in enumerate(events, 1):
                    if count == ask.hang_up_after_tokens:
                        return
                    if b"[DONE]" in event:
                        self.completed.append(ask)
        except (OSError, http.client.HTTPException):
            return  # the test ended the engine; `completed` says who got through
        finally:
            connection.close()
