"""The causes that a verdict can name, and what to do about each cause and each phase."""

from enum import StrEnum, auto

from ttft_exporter.model.phases import Phase


class Cause(StrEnum):
    SLOTS_FULL = auto()
    KV_CACHE_FULL = auto()
    LONG_STEPS = auto()
    DECODE_STARVES_PREFILL = auto()
    UNEVEN_ROUTING = auto()
    LOST_CACHE_HITS = auto()
    LONGER_PROMPTS = auto()
    GPU_THROTTLED = auto()
    KV_TRANSFER = auto()
    COLD_START = auto()
    STALL = auto()


# Which limit was met, as opposed to what used up the capacity.
LIMITS = (Cause.SLOTS_FULL, Cause.KV_CACHE_FULL, Cause.LONG_STEPS)

PHASE_ADVICE = {
    Phase.NETWORK: (
        "Reaching the service is slow: DNS, connecting or TLS. Reuse connections, or serve from "
        "nearer the clients. Nothing in the engine will help."
    ),
    Phase.GATEWAY: (
        "The time goes before the engine sees the request. Look at the gateway's auth, rate "
        "limits, retries and its own queue. A faster GPU does not fix a gateway."
    ),
    Phase.COLD_START: (
        "Requests wait for a replica to load its model. Keep one warm or scale up earlier, and "
        "shorten the start's longest step. Tuning the scheduler will not help."
    ),
    Phase.OVERHEAD: (
        "The time went outside the engine's named phases. When large, that is mostly hidden "
        "queueing behind other requests' steps. What else it holds, such as the API server's work, "
        "depends on the engine's version and the route."
    ),
    Phase.QUEUE: "Requests arrive faster than the engine starts them. Add replicas or shed load.",
    Phase.KV_TRANSFER: (
        "Requests wait for their KV from the prefill pool or an external cache. Check that "
        "source and the link to it. More slots or replicas here will not help."
    ),
    Phase.PREFILL: (
        "Computing the prompt is slow. Shorten prompts, put their shared part first so that the "
        "prefix cache hits, or add compute."
    ),
    Phase.DELIVERY: (
        "The first token was ready, but something held it on its way to the client. Turn off "
        "buffering and compression of event streams in each proxy. The engine is not at fault."
    ),
}
_CAUSE_ADVICE = {
    Cause.SLOTS_FULL: "Every slot is taken. Raise {slots_setting} or add replicas.",
    Cause.KV_CACHE_FULL: (
        "The KV cache is full, so new requests cannot start. Add replicas or KV memory, or "
        "shorten contexts; more slots will not help."
    ),
    Cause.LONG_STEPS: (
        "Prompts fill the engine's steps and other requests wait for them, in the queue or as "
        "hidden queueing in overhead. Send long prompts elsewhere, shorten them, or add replicas; "
        "more slots will not help."
    ),
    Cause.DECODE_STARVES_PREFILL: (
        "Answers got longer, and their decoding holds the slots and steps that new prompts need. "
        "Cap max_tokens, add replicas, or serve prefill and decode apart."
    ),
    Cause.UNEVEN_ROUTING: (
        "Some replicas get far more requests than others that have room. Look for sticky "
        "sessions, long-lived connections or prefix affinity, and route by load; more replicas "
        "will not help."
    ),
    Cause.LOST_CACHE_HITS: (
        "Prompts stopped hitting the prefix cache. Put what they share first (system prompt, "
        "tools, documents) and what varies last (time, ids, the question), and check that the "
        "router still sends like prompts to one replica."
    ),
    Cause.LONGER_PROMPTS: (
        "Prompts got longer. Trim their history or retrieved text, give long ones a budget or "
        "replicas of their own, or add compute."
    ),
    Cause.GPU_THROTTLED: (
        "A GPU is throttled, so the same work takes longer. Check its cooling and power limit, or "
        "move the replica to another node."
    ),
    Cause.KV_TRANSFER: PHASE_ADVICE[Phase.KV_TRANSFER],
    Cause.COLD_START: (
        "The rest carry the load of a replica that is still starting. Start the new one before "
        "the old one stops, keep a spare, and shorten the start's longest step."
    ),
    Cause.STALL: (
        "The engine stalled: requests were in it and no token came, which is hidden queueing. "
        "Look in its log for a hang, a pause or a compilation."
    ),
}
NO_SINGLE_CAUSE = "The evidence does not single out a cause."
ONE_REPLICA = (
    "Send the slow replica's traffic to the others if they have room, then look at its GPU, its "
    "log and the prompts that it gets."
)
QUEUE_WITH_TRANSFER = (
    "On this decode pool, queue includes the wait for KV from the prefill pool, and the engine "
    "does not tell the two apart. Look at the prefill pool and the link before adding replicas."
)
QUEUE_NOT_FOR_CAPACITY = (
    "Most of the wait was not for this engine's capacity, but for something such as KV from a "
    "connector, a LoRA adapter or a grammar. More slots will not help."
)
UNSPLIT_AT_THE_CLIENT = (
    "Compare it with the engine's own TTFT, or probe an engine directly too, to split it."
)
PROBE_PREFILL = (
    "A probe's prompt is tiny, so its steps were slow: shared with others' long prompts, or on a "
    "slow GPU. `ttft explain` on the engine tells which."
)
BUFFERED = (
    "A proxy holds the stream back: the tokens came together. A longer answer will be held for "
    "longer than this short one. Turn off buffering and compression for this route."
)

_SLOTS_SETTING = {
    "vllm": "--max-num-seqs",
    "tensorrt-llm": "max_batch_size",
    "sglang": "--max-running-requests",
}


def advise(phase: Phase, cause: Cause | None, engine: str | None) -> str:
    if cause is None:
        return f"{NO_SINGLE_CAUSE} {PHASE_ADVICE[phase]}"
    setting = _SLOTS_SETTING.get(engine or "", "the engine's limit on running requests")
    return _CAUSE_ADVICE[cause].format(slots_setting=setting)
