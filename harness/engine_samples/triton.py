import math

from harness.engine_samples import REAL, Sample
from harness.simulators.metric_lines import histogram, line


def ensemble(gauges=True):
    """Two requests, which the ensemble and each of its three members count."""
    text = ""
    for model, extra in {
        "ensemble": 8,
        "preprocessing": 0,
        "tensorrt_llm": 0,
        "postprocessing": 0,
    }.items():
        labels = {"model": model, "version": "1"}
        text += line("nv_inference_request_success", 2, **labels)
        text += line("nv_inference_request_duration_us", 9e6, **labels)
        text += line("nv_inference_queue_duration_us", 20_000, **labels)
        if model in ("ensemble", "tensorrt_llm"):
            bounds, times = [100, 500, 2000, 5000, math.inf], [300 + extra, 2700 + extra]
            text += histogram("nv_inference_first_response_histogram_ms", times, bounds, **labels)
    if gauges:
        text += line(
            "nv_trt_llm_request_metrics",
            0,
            model="tensorrt_llm",
            request_type="waiting",
            version="1",
        )
    return text


def scheduler(active, scheduled, slots):
    """The backend's gauges of its last step."""
    requests = {"active": active, "scheduled": scheduled, "waiting": active - scheduled}
    gauges = {
        ("request", "request_type"): requests | {"max": slots},
        ("kv_cache_block", "kv_cache_block_type"): {"max": 100, "used": 20, "tokens_per": 64},
        ("general", "general_type"): {"iteration_counter": 7},
    }
    return "".join(
        line(f"nv_trt_llm_{family}_metrics", value, model="tensorrt_llm", **{label: name})
        for (family, label), values in gauges.items()
        for name, value in values.items()
    )


SAMPLES = [
    Sample(
        "Triton, TensorRT-LLM backend",
        "source",
        ensemble,
        "triton",
        2,
        {"overhead": 0.01, "unattributed": 1.49},
    ),
    Sample(
        "Triton, the scrape in its manual",
        "source",
        REAL / "triton" / "docs-first-response-histogram.txt",
        "triton",
        37,
        {"unattributed": 10.771 / 37},
    ),
]
