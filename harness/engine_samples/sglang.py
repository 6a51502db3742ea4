import math

from harness.engine_samples import REAL, Sample
from harness.simulators.metric_lines import by, histogram, line
from harness.simulators.vllm_metrics import Request

TTFT_BOUNDS = [0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 2.0, 4.0, 6.0, 8.0, 10.0, 20.0, 40.0, math.inf]
QUEUE_BOUNDS = [
    0.0,
    0.001,
    0.005,
    0.01,
    0.05,
    0.1,
    0.2,
    0.5,
    1.0,
    2.0,
    3.0,
    4.0,
    5.0,
    10.0,
    math.inf,
]
STAGE_BOUNDS = [*(0.001 * 1.62**n for n in range(30)), math.inf]
TWO = [Request(queue=0.5, cached=40), Request(queue=1.5, prefill=0.3)]


def scrape_text(requests, at=math.inf, role="unified", stages=None, health=(), groups=1):
    """With two tensor-parallel ranks in each data-parallel group. Health checks have no TTFT."""
    http = {"model_name": "llama", "engine_type": role}
    streamed = {**http, "is_streaming": "true"}
    done, answered = by(requests, at, "finished_at"), by(requests, at, "first_token_at")
    gaps = [r.decode / (r.tokens - 1) for r in done for _ in range(r.tokens - 1)]
    text = histogram(
        "sglang:e2e_request_latency_seconds",
        [r.ttft + r.decode for r in done],
        TTFT_BOUNDS,
        **streamed,
    )
    if role != "prefill":
        text += histogram(
            "sglang:time_to_first_token_seconds",
            [r.ttft for r in answered],
            TTFT_BOUNDS,
            **streamed,
        )
        text += histogram("sglang:inter_token_latency_seconds", gaps, **http)
    if done:
        text += line("sglang:num_requests_total", len(done), **streamed)
        text += line("sglang:prompt_tokens_total", sum(r.prompt for r in done), **streamed)
        text += line("sglang:generation_tokens_total", sum(r.tokens for r in done), **streamed)
    if cached := sum(r.cached for r in done):
        text += line("sglang:cached_tokens_total", cached, cache_source="device", **http)
    text += line("sglang:cache_hit_rate", 0, **http)
    for group in range(groups):
        own = [*requests[group::groups], *(() if group else health)]
        for rank in (2 * group, 2 * group + 1):
            labels = {**http, "tp_rank": rank, "pp_rank": 0, "dp_rank": group}
            text += _scheduler(own, at, stages, labels)
    return text


def _scheduler(requests, at, stages, labels):
    scheduled = [r for r in requests if r.at + r.queue <= at]
    computed = [r for r in scheduled if r.at + r.queue + r.prefill <= at]
    text = histogram(
        "sglang:queue_time_seconds", [r.queue for r in scheduled], QUEUE_BOUNDS, **labels
    )
    stages = {"prefill_forward": None, "chunked_prefill": None} if stages is None else stages
    for stage, seconds in stages.items():
        values = [seconds or r.prefill for r in computed]
        text += histogram(
            "sglang:per_stage_req_latency_seconds", values, STAGE_BOUNDS, stage=stage, **labels
        )
    waiting = len(by(requests, at, "at")) - len(scheduled)
    running = len(scheduled) - len(by(requests, at, "finished_at"))
    for name, value in {
        "num_queue_reqs": waiting,
        "num_running_reqs": running,
        "token_usage": 0.1,
    }.items():
        text += line(f"sglang:{name}", value, **labels)
    return text


def prefill_worker():
    stages = {"prefill_bootstrap": 0.05, "prefill_forward": None, "prefill_transfer_kv_cache": 0.15}
    return scrape_text(
        [Request(queue=0.5, decode=0.2, tokens=1)] * 2, role="prefill", stages=stages
    )


def decode_worker(transfer=0.7):
    request = Request(queue=0.1, prefill=transfer + 0.02, cached=100)
    stages = {"decode_bootstrap": 0.02, "decode_transferred": transfer, "decode_waiting": 0.1}
    return scrape_text([request] * 2, role="decode", stages=stages)


SAMPLES = [
    Sample(
        "SGLang 0.4",
        "capture",
        REAL / "sglang" / "early-docs-example.prom",
        "sglang",
        11008,
        {"unattributed": 2351897.9474 / 11008},
        per_token=866964.579 / (7557572 - 11008),
    ),
    Sample(
        "SGLang 0.5.3 to 0.5.9",
        "source",
        lambda: scrape_text(TWO, stages={"prefill_waiting": 9}).replace("sglang:", "sglang_"),
        "sglang",
        2,
        {"queue": 1.0, "unattributed": 0.21},
        hit_ratio=0.2,
        per_token=0.05,
    ),
    Sample(
        "SGLang 1.0.1",
        "live",
        lambda: scrape_text(TWO),
        "sglang",
        2,
        {"overhead": 0.01, "queue": 1.0, "prefill": 0.2},
        hit_ratio=0.2,
        per_token=0.05,
    ),
    Sample(
        "SGLang 0.5.10 to 0.5.23",
        "source",
        lambda: scrape_text(TWO, groups=2),
        "sglang",
        2,
        {"overhead": 0.01, "queue": 1.0, "prefill": 0.2},
        hit_ratio=0.2,
        per_token=0.05,
    ),
    Sample(
        "SGLang prefill worker",
        "source",
        prefill_worker,
        "sglang",
        2,
        {"overhead": 0.01, "queue": 0.5, "kv_transfer": 0.2, "prefill": 0.1},
        "prefill",
        hit_ratio=0,
    ),
    Sample(
        "SGLang decode worker",
        "source",
        decode_worker,
        "sglang",
        2,
        {"overhead": 0.01, "queue": 0.12, "kv_transfer": 0.7},
        "decode",
        per_token=0.05,
    ),
]
