"""What to do about each phase, when nothing more is known of its cause."""

from ttft_exporter.phases import Phase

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
        "queueing behind other requests' steps; when small, the API server and tokenising."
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

_SLOTS_SETTING = {
    "vllm": "--max-num-seqs",
    "tensorrt-llm": "max_batch_size",
    "sglang": "--max-running-requests",
}


def slots_setting(engine: str | None) -> str:
    return _SLOTS_SETTING.get(engine or "", "the engine's limit on running requests")
