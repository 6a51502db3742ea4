"""Writes trtllm-serve's metrics, as its source does."""

from harness.simulators.metric_lines import histogram, line
from harness.simulators.vllm_metrics import REQUEST_BOUNDS


def scrape_text(finished, prefix="trtllm_", model="undefined", reason="length"):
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
