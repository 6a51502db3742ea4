from harness.engine_samples import Sample
from harness.simulators.metric_lines import histogram, line
from harness.simulators.vllm_metrics import ITL, Rank, scrape_text

EXTERNAL = 'prompt_tokens_by_source_total|source="external_kv_transfer"'
COMPUTED = 'prompt_tokens_by_source_total|source="local_compute"'


def with_nixl(rank, transfers=()):
    name, labels = "vllm:nixl_xfer_time_seconds", rank.labels
    unused = line(f"{name}_sum", 0, **labels) + line(f"{name}_count", 0, **labels)
    return scrape_text(rank) + (histogram(name, transfers, **labels) or unused)


def decode_worker(requests=4, queue=0.3):
    rank = Rank().serve(requests, queue=queue, prefill=0.02, cached=10)
    rank.values |= {EXTERNAL: 89 * requests, COMPUTED: requests}
    return with_nixl(rank, [0.25] * 2 * requests)  # two ranks each send every request's KV


def prefill_worker():
    rank = Rank().serve(4, queue=0.2, decode=0, cached=50)
    rank.buckets[ITL].clear()
    rank.values["generation_tokens_total"] = 4
    return with_nixl(rank)


def two_ranks():
    busy = Rank().serve(3, queue=0.4, cached=25)
    return scrape_text(busy, Rank(engine="1").serve(1, queue=0, cached=25), started_at=None)


def rust_front_end():
    """It has no process metrics, and shows the gauge of transfers even without a connector."""
    rank = Rank().serve(4, queue=0.2, cached=25)
    rank.values['num_requests_kv_fetch_by_stage|stage="in_progress"'] = 0
    rank.values["external_prefix_cache_queries_total"] = 0
    return "# TYPE vllm:num_preemptions counter\n" + scrape_text(rank, started_at=None)


def triton_backend():
    labels = {"model": "vllm_model", "version": "1"}
    return (
        line("nv_inference_request_success", 2, **labels)
        + line("nv_inference_queue_duration_us", 900, **labels)
        + line("vllm:generation_tokens_total", 22, **labels)
        + histogram("vllm:time_to_first_token_seconds", [0.2, 0.4], **labels)
        + histogram("vllm:time_per_output_token_seconds", [0.02] * 20, **labels)
    )


SAMPLES = [
    Sample(
        "vLLM 0.35",
        "live",
        lambda: scrape_text(Rank().serve(4, queue=0.2, cached=25)),
        "vllm",
        4,
        {"overhead": 0.01, "queue": 0.2, "prefill": 0.1},
        hit_ratio=0.25,
        per_token=0.05,
    ),
    Sample(
        "vLLM, data parallel",
        "live",
        two_ranks,
        "vllm",
        4,
        {"overhead": 0.01, "queue": 0.3, "prefill": 0.1},
        hit_ratio=0.25,
        per_token=0.05,
    ),
    Sample(
        "vLLM, Rust front end",
        "live",
        rust_front_end,
        "vllm",
        4,
        {"overhead": 0.01, "queue": 0.2, "prefill": 0.1},
        hit_ratio=0.25,
        per_token=0.05,
    ),
    Sample(
        "vLLM prefill worker",
        "live",
        prefill_worker,
        "vllm",
        4,
        {"overhead": 0.01, "queue": 0.2, "prefill": 0.1},
        "prefill",
        hit_ratio=0.5,
    ),
    Sample(
        "vLLM decode worker",
        "live",
        decode_worker,
        "vllm",
        4,
        {"overhead": 0.01, "queue": 0.05, "kv_transfer": 0.25, "prefill": 0.02},
        "decode",
        hit_ratio=0.1,
        per_token=0.05,
    ),
    Sample(
        "Triton, vLLM backend",
        "source",
        triton_backend,
        "triton",
        2,
        {"unattributed": 0.3},
        per_token=0.02,
    ),
]
