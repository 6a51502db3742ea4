"""Names the files of other tools that people try here, and says what to give instead."""

import re
from collections.abc import Mapping
from typing import Any

from ttft_exporter.plumbing.json_lines import as_object

_RECORD = (
    "That holds the client's times, which cannot be split into phases. Run `ttft record "
    "ENGINE_URL --out run.jsonl.gz` during the benchmark, and explain that file"
)
_PROMETHEUS_API = (
    "it is an answer of Prometheus's HTTP API, not a scrape. If ttft sidecars report to that "
    "Prometheus, run `ttft explain --prometheus URL`. Otherwise save the engine's own /metrics "
    "page, or run `ttft record ENGINE_URL --out run.jsonl.gz`"
)
# A tool's file has all these keys; a dot leads into an object. The first that fits is taken.
_JSON_KEYS = (
    ("SGLang's serving benchmark", "total_output_tokens_retokenized"),
    ("`vllm bench serve`", "model_id num_prompts"),
    ("`vllm bench serve`", "completed total_input_tokens"),
    ("GuideLLM", "benchmarks metadata.guidellm_version"),
    ("inference-perf", "load_summary successes"),
    ("inference-perf", "start_time end_time info"),
    ("inference-perf", "start_time end_time request"),
    ("AIPerf", "aiperf_version"),
    ("AIPerf", "metadata.request_start_ns metrics"),
    ("GenAI-Perf", "experiments service_kind"),
    ("GenAI-Perf or AIPerf", "request_latency.unit"),
)
_ITERATION_LINE = re.compile(r"iter = \d+, global_rank = ")
_ITERATION_LINES = (
    "it holds TensorRT-LLM's iteration lines, which give neither the TTFT nor the whole queue. "
    "Run `ttft check ENGINE_URL` to see what the engine needs, then `ttft explain ENGINE_URL`"
)
_TEXT_SIGNS = (
    ("vLLM's or SGLang's serving benchmark", re.compile(r"= Serving Benchmark Result =")),
    ("GenAI-Perf or AIPerf", re.compile(r"^Metric,avg,|NVIDIA (?:GenAI-Perf|AIPerf) \|")),
    ("GuideLLM", re.compile(r"^Run Info,|^Type,Run Id,|^ *guidellm_version: ")),
)


def refusal_of_json(entry: Mapping[str, Any]) -> str | None:
    if entry.get("status") in ("success", "error") and entry.keys() & {"data", "errorType"}:
        return _PROMETHEUS_API
    if "metric" in entry and entry.keys() & {"value", "values"}:  # taken out of one with jq
        return _PROMETHEUS_API
    runs = entry.get("benchmarks")
    if isinstance(runs, list) and any(_has(run, "metrics.time_to_first_token_ms") for run in runs):
        return _result_of("GuideLLM")  # before it stated its version
    tools = (tool for tool, keys in _JSON_KEYS if all(_has(entry, key) for key in keys.split()))
    return next(map(_result_of, tools), None)


def refusal_of_line(line: str) -> str | None:
    if _ITERATION_LINE.search(line):
        return _ITERATION_LINES
    return next((_result_of(tool) for tool, sign in _TEXT_SIGNS if sign.search(line)), None)


def _result_of(tool: str) -> str:
    return f"it is a result of {tool}. {_RECORD}"


def _has(entry: object, path: str) -> bool:
    key, _, rest = path.partition(".")
    return key in (found := as_object(entry)) and (not rest or _has(found[key], rest))
