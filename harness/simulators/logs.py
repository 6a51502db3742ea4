"""Writes engine logs whose true times the test chooses. All are synthetic."""

from datetime import UTC, datetime

from harness.simulators.vllm_metrics import T0


def stamp(at, form):
    return datetime.fromtimestamp(at, UTC).strftime(form)


def vllm(second, message, who="APIServer pid=1", at=T0):
    prefix = f"({who}) " if who else ""
    return f"{prefix}INFO {stamp(at + second, '%m-%d %H:%M:%S')} [file.py:1] {message}"


def sglang(second, message, rank="", at=T0):
    return f"[{stamp(at + second, '%Y-%m-%d %H:%M:%S')}{rank and ' ' + rank}] {message}"


VLLM_START = [
    (0, "vLLM API server version 0.11.0"),
    (6, "Initializing a V1 LLM engine (v0.11.0) with config: model='m'"),
    (10, "Starting to load model m..."),
    (41, "Time spent downloading weights for m: 30.500000 seconds"),
    (50, "Loading weights took 8.50 seconds"),
    (50, "Model loading took 14.9 GiB and 40.000000 seconds"),
    (56, "Dynamo bytecode transform time: 5.00 s"),
    (70, "Compiling a graph for dynamic shape takes 14.00 s"),
    (71, "torch.compile takes 20.00 s in total"),
    (82, "Graph capturing finished in 7 secs, took 0.50 GiB"),
    (83, "init engine (profile, create kv cache, warmup model) took 33.00 seconds"),
    (85, "Starting vLLM API server 0 on http://0.0.0.0:8000"),
]
VLLM_STEPS = {
    "runtime": 10,
    "download": 30.5,
    "weights": 9.5,
    "compile": 20,
    "graph_capture": 7,
    "warmup": 6,
    "other": 2,
}
READY = "INFO:     Application startup complete."


def vllm_start(at=T0, until=85):
    lines = [vllm(second, text, at=at) for second, text in VLLM_START if second <= until]
    return lines + [READY] * (until >= 85)


def text(lines):
    return "".join(f"{line}\n" for line in lines)
