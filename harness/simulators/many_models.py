"""An engine whose many models serve random traffic in real time."""

import random
import threading
import time
from collections import defaultdict

from harness.simulators.otlp import export_body
from harness.simulators.vllm_metrics import Rank, Request, Timetable, scrape_text


class ManyModels:
    """Once started, each model gets 10 to 20 requests a second."""

    def __init__(self, models):
        self.finished, self._spans_made = 0, 0
        self._chance, self._lock = random.Random(0), threading.Lock()
        ranks = (Rank(f"model-{number}").with_prompt_sizes() for number in range(models))
        self._rates = {rank: self._chance.uniform(10, 20) for rank in ranks}
        self._timetable, self._started_at = Timetable(self._rates), time.time() - 999
        self._next_arrivals, self._without_span = {}, defaultdict(list)

    def start(self):
        self._next_arrivals = dict.fromkeys(self._rates, time.time())

    def scrape(self):
        with self._lock:
            self._advance()
            return scrape_text(*self._rates, started_at=self._started_at)

    def new_spans(self):
        """An OTLP body with a span for each request that has finished since the last."""
        with self._lock:
            self._advance()
            finished, self._without_span = self._without_span, defaultdict(list)
        parts = []
        for model, requests in finished.items():
            named = {"gen_ai.response.model": model}
            parts.append(export_body(requests, self._spans_made + 1, extra=named))
            self._spans_made += len(requests)
        return b"".join(parts)  # protobuf reads messages in a row as one

    def _advance(self):
        now = time.time()
        for rank, at in self._next_arrivals.items():
            while at <= now:
                self._timetable.add(rank, self._request(at))
                at += self._chance.expovariate(self._rates[rank])
            self._next_arrivals[rank] = at
        for rank, request in self._timetable.advance(now):
            self._without_span[rank.labels["model_name"]].append(request)
            self.finished += 1

    def _request(self, at):
        """TTFTs run from about 10 ms to a minute, and prompts from 16 tokens to 64k."""
        chance = self._chance
        prompt = round(2 ** chance.uniform(4, 16))
        cached = round(prompt * chance.choice((0, 0, 0.5, 0.9)))
        return Request(
            at,
            overhead=chance.lognormvariate(-4.5, 0.8),
            queue=min(chance.lognormvariate(-2.5, 2.2), 60),
            prefill=0.005 + (prompt - cached) / chance.uniform(8000, 16000),
            decode=chance.uniform(0.2, 6),
            prompt=prompt,
            cached=cached,
            tokens=chance.randrange(10, 300),
        )
