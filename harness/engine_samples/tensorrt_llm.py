from harness.engine_samples import REAL, Sample
from harness.simulators.metric_lines import histogram, line
from harness.simulators.vllm_metrics import REQUEST_BOUNDS, Request

TWO = [Request(overhead=0, queue=0.5, cached=40), Request(overhead=0, queue=1.5, prefill=0.3)]


def page(finished, prefix="trtllm_", model="undefined", reason="length"):
    labels = {
        "engine_type": "undefined" if model == "undefined" else "pytorch",
        "model_name": model,
    }
    ttfts = [r.queue + r.prefill for r in finished]
    durations = [r.queue + r.prefill + r.decode for r in finished]
    per_token = [r.decode / (r.tokens - 1) for r in finished if r.decode]
    queues = [r.queue for r in finished if r.queue]  # it skips a wait of exactly 0
    text = (
        histogram(f"{prefix}e2e_request_latency_seconds", durations, REQUEST_BOUNDS, **labels)
        + histogram(f"{prefix}time_to_first_token_seconds", ttfts, **labels)
        + histogram(f"{prefix}time_per_output_token_seconds", per_token, **labels)
        + histogram(f"{prefix}request_queue_time_seconds", queues, REQUEST_BOUNDS, **labels)
    )
    if finished:
        text += line(
            f"{prefix}request_success_total", len(finished), finished_reason=reason, **labels
        )
    return text


def main_page(finished, waiting=0, running=0):
    values = {
        "prompt_tokens_total": sum(r.prompt for r in finished),
        "prompt_cached_tokens_per_request_sum": (cached := sum(r.cached for r in finished)),
        **({"prompt_cached_tokens_total": cached} if cached else {}),
        "generation_tokens_total": sum(r.tokens for r in finished),
        "num_requests_waiting": waiting,
        "num_requests_running": running,
        "max_num_active_requests": 8,
        "kv_cache_utilization": 0.2,
    }
    labels = {"engine_type": "pytorch", "model_name": "qwen"}
    lines = (line(f"trtllm_{name}", value, **labels) for name, value in values.items())
    return page(finished, model="qwen") + "".join(lines)


def dynamo_decode_worker():
    transfers = histogram("trtllm_kv_transfer_latency_seconds", [0.4, 0.4], model="qwen")
    return main_page(TWO) + transfers


def context_worker():
    return page([Request(overhead=0, queue=0.5, decode=0)] * 2, reason="not_finished")


KIND, SPLIT = "tensorrt-llm", {"queue": 1.0, "prefill": 0.2}
SAMPLES = [
    Sample("trtllm-serve 1.1", "source", lambda: page(TWO, ""), KIND, 2, SPLIT, per_token=0.05),
    Sample(
        "trtllm-serve 1.2.1",
        "capture",
        REAL / "tensorrt-llm" / "1.2.1-f4f425-final.prom",
        KIND,
        3,
        {"queue": 2.883742 / 3, "prefill": (2.983225 - 2.883742) / 3},
        per_token=0.066001339 / 3,
    ),
    Sample(
        "trtllm-serve main", "source", lambda: main_page(TWO), KIND, 2, SPLIT, "both", 0.2, 0.05
    ),
    Sample(
        "TensorRT-LLM under Dynamo",
        "source",
        lambda: page(TWO, "trtllm:"),
        KIND,
        2,
        SPLIT,
        per_token=0.05,
    ),
    Sample(
        "TensorRT-LLM context worker",
        "source",
        context_worker,
        KIND,
        2,
        {"queue": 0.5, "prefill": 0.1},
        "prefill",
    ),
    Sample(
        "TensorRT-LLM generation worker under Dynamo",
        "source",
        dynamo_decode_worker,
        KIND,
        2,
        {"overhead": 0.2, "queue": 0.6, "kv_transfer": 0.4},
        "decode",
        per_token=0.05,
    ),
]
