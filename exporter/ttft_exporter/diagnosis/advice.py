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
    API_SERVER = auto()
    SLOW_REPLICA = auto()
    STATE_POOL_FULL = auto()


class Proviso(StrEnum):
    """Why raising the limit that was met may not be enough."""

    SLOTS_AND_KV = auto()
    KV_UNKNOWN = auto()
    SLOTS_AND_GPU = auto()
    MEMORY_AND_GPU = auto()


# Which limit was met, as opposed to what used up the capacity.
LIMITS = (Cause.SLOTS_FULL, Cause.KV_CACHE_FULL, Cause.STATE_POOL_FULL, Cause.LONG_STEPS)

# Each follows "was spent".
PLACES: dict[str, str] = {
    Phase.NETWORK: "on the network",
    Phase.GATEWAY: "in the gateway",
    Phase.COLD_START: "waiting for a cold start",
    Phase.OVERHEAD: "in the engine's overhead",
    Phase.QUEUE: "in the queue",
    Phase.KV_TRANSFER: "in KV transfer",
    Phase.PREFILL: "in prefill",
    Phase.DELIVERY: "in delivery to the client",
}
OVERRUN = "the time over budget"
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
        "Overhead is time in the engine that is neither queue nor prefill. When it is large, it is "
        "mostly hidden queueing behind other requests' steps. What else it holds, such as the API "
        "server's work, depends on the engine's version and the route."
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
    Cause.SLOTS_FULL: "Every slot is taken. Raise {slots} or add replicas.",
    Cause.KV_CACHE_FULL: (
        "The KV cache is full, so new requests cannot start. Add replicas, or KV memory{kv} "
        "and enough slots to use it, or shorten contexts; more slots alone will not help."
        "{reserves}"
    ),
    Cause.STATE_POOL_FULL: (
        "This hybrid model's pool of recurrent states is full, so new requests cannot start. Give "
        "it more memory{states} or add replicas; shorter contexts will not help."
    ),
    Cause.LONG_STEPS: (
        "The GPU cannot keep up: its steps are long, and other requests wait for them, in the "
        "queue or as hidden queueing in overhead. Add replicas or faster GPUs, shorten prompts, or "
        "send long ones elsewhere; more slots or KV memory will not end it."
    ),
    Cause.API_SERVER: (
        "The time goes in the API server, before the scheduler sees the request: chat templates, "
        "tokenising and media. Give it more CPU{servers}, or send less to prepare; a faster GPU "
        "or more slots will not help."
    ),
    Cause.SLOW_REPLICA: (
        "A replica is slower than its peers under like traffic. Replace it or move it to another "
        "node, then look at its GPU, its CPU limit, its version and its flags."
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
        "A replica is still starting, and the others carry its load. Start the new one before "
        "the old one stops, keep a spare, and shorten the start's longest step."
    ),
    Cause.STALL: (
        "The engine stalled: it held requests and made no token. Look in its log for a hang, a "
        "pause or a compilation."
    ),
}
NO_SINGLE_CAUSE = "The evidence does not single out a cause."
SLOW_RANKS = "The slow requests are on"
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

_PROVISO_ADVICE = {
    Proviso.SLOTS_AND_KV: (
        "The slots are taken, and with more of them the KV cache may fill. Add replicas, or raise "
        "both {slots} and KV memory{kv}; either alone may not be enough."
    ),
    Proviso.KV_UNKNOWN: (
        "Every slot is taken. Add replicas, or raise {slots} if the KV cache has room; this source "
        "does not give its usage."
    ),
    Proviso.SLOTS_AND_GPU: (
        "The slots seem to be taken, and the GPU may be nearly full too. Add replicas; raising "
        "{slots} may help, but may not be enough."
    ),
    Proviso.MEMORY_AND_GPU: (
        "The cache is full, and the GPU may be nearly full too. Add replicas; more KV memory{kv} "
        "will help, but may not be enough."
    ),
}
_RESERVES = " This engine keeps KV free for each request's max_tokens, so lowering that helps too."
_ANY_ENGINE = {
    "slots": "the engine's limit on running requests",
    "kv": "",
    "reserves": "",
    "states": "",
    "servers": "",
}
_SETTINGS = {
    "vllm": {
        "slots": "--max-num-seqs",
        "kv": " (--gpu-memory-utilization, --kv-cache-dtype fp8)",
        "servers": " and more processes (--api-server-count)",
    },
    "tensorrt-llm": {
        "slots": "max_batch_size",
        "kv": " (kv_cache_config.free_gpu_memory_fraction)",
        "reserves": _RESERVES,
    },
    "sglang": {
        "slots": "--max-running-requests",
        "kv": " (--mem-fraction-static, --max-total-tokens)",
        "reserves": _RESERVES,
        "states": " (--max-mamba-cache-size, --mamba-full-memory-ratio)",
        "servers": " and more processes (--tokenizer-worker-num)",
    },
}


def setting(engine: str | None, name: str) -> str:
    return (_ANY_ENGINE | _SETTINGS.get(engine or "", {}))[name]


def advise(
    phase: Phase, cause: Cause | None, engine: str | None, proviso: Proviso | None = None
) -> str:
    if text := _PROVISO_ADVICE[proviso] if proviso else cause and _CAUSE_ADVICE[cause]:
        return text.format_map(_ANY_ENGINE | _SETTINGS.get(engine or "", {}))
    return f"{NO_SINGLE_CAUSE} {PHASE_ADVICE[phase]}"
