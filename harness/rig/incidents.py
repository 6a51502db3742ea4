"""Incidents on real vLLM, and the changes that `ttft`'s advice can ask for.

A healthy request takes a small part of its budget and an overload is far past the limit, so that
other work on the machine decides nothing.
"""

from dataclasses import replace

from harness.rig.load import at_random
from harness.rig.service import Engine, Service

USUAL_PROMPT_TOKENS, USUAL_ANSWER_TOKENS = 500, 30
_DOCUMENT = {"prompt_tokens": 4000, "shared_tokens": 3800, "max_tokens": 5}

INCIDENTS = {
    "slots": Service(Engine(slots=4), at_random(8, 8, max_tokens=50)),
    "kv-preempts": Service(Engine(kv_tokens=2560), at_random(5, 15, max_tokens=200)),
    "kv-fits-two": Service(
        Engine(kv_tokens=5120), at_random(1.2, 20, prompt_tokens=2000, max_tokens=150)
    ),
    "compute": Service(Engine(slots=32), at_random(4, 25, prompt_tokens=3000, max_tokens=5), 2.5),
    "longer-prompts": Service(
        Engine(),
        at_random(1, 20, prompt_tokens=USUAL_PROMPT_TOKENS, max_tokens=5)
        + at_random(0.6, 30, start=20, prompt_tokens=6400, max_tokens=5),
        0.5,
    ),
    "lost-cache-hits": Service(
        Engine(),
        at_random(3, 15, **_DOCUMENT) + at_random(3, 15, start=15, shared_first=False, **_DOCUMENT),
        1,
    ),
    "longer-answers": Service(
        Engine(slots=8),
        at_random(4, 15, max_tokens=USUAL_ANSWER_TOKENS)
        + at_random(4, 15, start=15, max_tokens=6 * USUAL_ANSWER_TOKENS),
    ),
    "sticky-rank": Service(
        Engine(slots=8, ranks=2),
        at_random(10, 16, max_tokens=50, replica=0)
        + at_random(0.5, 16, seed=2, max_tokens=50, replica=1),
    ),
    "slow-replica": Service(Engine(slots=12), at_random(6, 15, max_tokens=50), speeds=(1, 0.15)),
    "slow-render": Service(
        Engine(render_threads=1, tokenize_seconds=0.25),
        at_random(6, 15, max_tokens=10, body={"messages": [{"role": "user", "content": "Hello"}]}),
    ),
}


def more_slots(service):
    return service.with_engine(slots=8 * service.engine.slots)


def more_kv_memory(service):
    return service.with_engine(kv_tokens=8 * service.engine.kv_tokens)


def more_replicas(service):
    if service.engine.ranks > 1:
        return service.with_engine(ranks=2 * service.engine.ranks)
    return replace(service, speeds=service.speeds + (1,) * len(service.speeds))


def faster_gpus(service):
    return replace(service, speeds=tuple(2 * speed for speed in service.speeds))


def more_api_servers(service):
    return service.with_engine(api_servers=3 * service.engine.api_servers)


def more_render_threads(service):
    return service.with_engine(render_threads=8 * service.engine.render_threads)


def trimmed_prompts(service):
    most = 2 * USUAL_PROMPT_TOKENS
    return service.with_each_ask(lambda a: replace(a, prompt_tokens=min(a.prompt_tokens, most)))


def capped_answers(service):
    most = round(1.5 * USUAL_ANSWER_TOKENS)
    return service.with_each_ask(lambda ask: replace(ask, max_tokens=min(ask.max_tokens, most)))


def shared_part_first(service):
    return service.with_each_ask(lambda ask: replace(ask, shared_first=True))


def routed_by_load(service):
    """Left to itself, vLLM sends each request to the rank with the least to do."""
    return service.with_each_ask(lambda ask: replace(ask, replica=None))


def replaced_replica(service, number):
    return replace(service, speeds=(*service.speeds[:number], 1, *service.speeds[number + 1 :]))
