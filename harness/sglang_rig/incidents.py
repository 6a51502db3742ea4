"""Incidents on real SGLang, and the changes that `ttft`'s advice can ask for."""

import contextlib
from dataclasses import dataclass, replace

from harness.real.processes import free_port
from harness.rig.load import Ask, Load, at_random
from harness.rig.remedies import explained, measured
from harness.sglang_rig.server import sglang_server

SLOTS, KV_TOKENS = "--max-running-requests", "--max-total-tokens"


@dataclass(frozen=True)
class Service:
    """One server, its traffic and its budget."""

    asks: list
    slots: int = 64
    kv_tokens: int = 50_000
    budget: float = 2.0

    @property
    def flags(self):
        return [SLOTS, self.slots, KV_TOKENS, self.kv_tokens]

    def explained(self, folder):
        with self._running(folder) as url:
            return explained(url, self.asks, self.budget, folder / "incident.jsonl.gz")

    def measured(self, folder):
        with self._running(folder) as url:
            return measured(url, self.asks, self.budget)

    @contextlib.contextmanager
    def _running(self, folder):
        port = free_port()
        with sglang_server(port, folder / f"sglang-{port}.log", self.flags) as url:
            warm_up(url)
            yield url


def warm_up(url):
    """The first request to the OpenAI API is slow, even after SGLang's own warm-up."""
    Load(url, [Ask(0, max_tokens=2)]).wait()


# These answers end after about 50 tokens, but SGLang keeps KV free for all that they might take.
_GENEROUS = {"max_tokens": 900, "ignore_eos": False, "stop_regex": ".{200}"}
_DOCUMENT = {"prompt_tokens": 4000, "shared_tokens": 3800, "max_tokens": 5}

INCIDENTS = {
    "slots": Service(at_random(8, 8, max_tokens=40), slots=4),
    "kv-full": Service(at_random(4, 15, prompt_tokens=600, max_tokens=60), kv_tokens=3000),
    "kv-reserved": Service(at_random(4, 15, body=_GENEROUS), kv_tokens=3000),
    "lost-cache-hits": Service(
        at_random(3, 15, **_DOCUMENT) + at_random(3, 15, start=15, shared_first=False, **_DOCUMENT),
        budget=1,
    ),
}


def more_slots(service):
    return replace(service, slots=8 * service.slots)


def more_kv_memory(service):
    return replace(service, kv_tokens=8 * service.kv_tokens)


def shared_part_first(service):
    return replace(service, asks=[replace(ask, shared_first=True) for ask in service.asks])


# For each cause, the words that its advice must have, and the change that they ask for.
REMEDIES = {
    "slots_full": (SLOTS, more_slots),
    "kv_cache_full": (KV_TOKENS, more_kv_memory),
    "lost_cache_hits": ("what they share first", shared_part_first),
}


def as_advised(service, verdict):
    assert verdict.get("cause") in REMEDIES, verdict
    words, change = REMEDIES[verdict["cause"]]
    assert words in verdict["advice"]
    return change(service)
