"""Files of other tools are refused by name. Each is written here from that tool's own keys."""

import json

import pytest

from ttft_exporter.config import Config
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.errors import TtftError

BENCH = {"completed": 3, "total_input_tokens": 30, "mean_ttft_ms": 12.5}
SERIES = {"metric": {"__name__": "vllm:num_requests_waiting"}, "values": [[1.8e9, "4"]]}
MILLISECONDS = {"unit": "ms", "avg": 12.5}
DOCUMENTS = [
    (BENCH | {"model_id": "m", "num_prompts": 3}, "`vllm bench serve`"),
    (BENCH | {"total_output_tokens_retokenized": 9}, "SGLang's serving benchmark"),
    ({"metadata": {"guidellm_version": "0.8.1"}, "benchmarks": []}, "GuideLLM"),
    ({"benchmarks": [{"metrics": {"time_to_first_token_ms": {}}}]}, "GuideLLM"),
    ({"load_summary": {}, "successes": {}, "failures": {}}, "inference-perf"),
    ([{"start_time": 1.0, "end_time": 2.0, "info": None}], "inference-perf"),
    ({"aiperf_version": "0.13.0", "request_latency": MILLISECONDS}, "of AIPerf"),
    ({"metadata": {"request_start_ns": 1}, "metrics": {}}, "of AIPerf"),
    ({"request_latency": MILLISECONDS}, "GenAI-Perf"),
    ({"experiments": [], "service_kind": "openai"}, "GenAI-Perf"),
    ({"status": "success", "data": {"result": [SERIES]}}, "Prometheus's HTTP API"),
    ({"status": "error", "errorType": "bad_data", "error": "no"}, "Prometheus's HTTP API"),
    ([SERIES], "Prometheus's HTTP API"),
]
TABLE = "====== Serving Benchmark Result ======\nMean TTFT (ms):    12.50\n"
ITERATION = "[03/02/2026-10:00:00] [TRT-LLM] [I] iter = 7, global_rank = 0, rank = 0\n"


def refusal(path):
    with pytest.raises(TtftError) as error:
        explain_files([str(path)], Config(), own_budgets=False)
    return str(error.value)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("document", "name"), DOCUMENTS)
def test_json_is_named_with_what_to_record_instead(save, document, name, indent):
    message = refusal(save(json.dumps(document, indent=indent)))

    assert name in message
    assert "ttft record" in message


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (TABLE, "serving benchmark"),
        (f"INFO 03-02 10:00:00 [datasets.py:1] Sampling\n{TABLE}", "serving benchmark"),
        ("Metric,avg,min,max\nTime To First Token (ms),3,2,4\n", "GenAI-Perf"),
        ("Run Info,Run Info,Benchmark\n", "GuideLLM"),
        (ITERATION, "TensorRT-LLM's iteration lines"),
    ],
)
def test_tables_and_lines_are_named_too(save, content, name):
    assert name in refusal(save(content))
