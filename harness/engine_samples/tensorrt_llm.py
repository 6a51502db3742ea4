from harness.engine_samples import REAL, Sample
from harness.simulators.metric_lines import histogram, line
from harness.simulators.trtllm_metrics import scrape_text
from harness.simulators.vllm_metrics import Request

TWO = [Request(overhead=0, queue=0.5, cached=40), Request(overhead=0, queue=1.5, prefill=0.3)]


def main_scrape(finished, queued=0, active=0, scheduled=None, slots=8, kv_usage=0.2, **rank):
    values = {
        "prompt_tokens_total": sum(r.prompt for r in finished),
        "prompt_cached_tokens_per_request_sum": (cached := sum(r.cached for r in finished)),
        **({"prompt_cached_tokens_total": cached} if cached else {}),
        "generation_tokens_total": sum(r.tokens for r in finished),
        "num_requests_waiting": queued,
        "num_requests_running": active,
        "max_num_active_requests": slots,
    }
    of_rank = {
        "num_scheduled_requests": active if scheduled is None else scheduled,
        "kv_cache_utilization": kv_usage,
    }
    labels = {"engine_type": "pytorch", "model_name": "qwen"}
    lines = [line(f"trtllm_{name}", value, **labels) for name, value in values.items()]
    lines += [line(f"trtllm_{name}", value, **labels, **rank) for name, value in of_rank.items()]
    return scrape_text(finished, model="qwen") + "".join(lines)


def dynamo_decode_worker():
    transfers = histogram("trtllm_kv_transfer_latency_seconds", [0.4, 0.4], model="qwen")
    return main_scrape(TWO) + transfers


def context_worker():
    return scrape_text([Request(overhead=0, queue=0.5, decode=0)] * 2, reason="not_finished")


KIND, SPLIT = "tensorrt-llm", {"queue": 1.0, "prefill": 0.2}
SAMPLES = [
    Sample(
        "trtllm-serve 1.1", "source", lambda: scrape_text(TWO, ""), KIND, 2, SPLIT, per_token=0.05
    ),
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
        "trtllm-serve main", "source", lambda: main_scrape(TWO), KIND, 2, SPLIT, "both", 0.2, 0.05
    ),
    Sample(
        "TensorRT-LLM under Dynamo",
        "source",
        lambda: scrape_text(TWO, "trtllm:"),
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
