"""The lines by which each engine's log tells of a start. A new engine is one more table."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from ttft_exporter.model.cold_start import Part, StartStep
from ttft_exporter.sources.logs.lines import QUOTES_A_PROMPT


class Milestone(Enum):
    LAUNCHED = auto()  # written once, so a second is a new process
    STARTING = auto()  # each of a start's processes may write it
    LOADING = auto()
    CACHE_HIT = auto()
    CACHE_MISS = auto()
    FAILED = auto()
    INITIALISED = auto()  # the engine could take requests, though a server may not yet
    PORT_OPEN = auto()
    READY = auto()


@dataclass(frozen=True, slots=True)
class Mark:
    pattern: str
    event: Milestone | None = None
    # Its time is the sum of the figures in the group `s`, or runs from the line that began it.
    ends: Part | None = None
    begins: Part | None = None
    then: StartStep | None = None  # the step that the start is in from here
    summary: bool = False  # it repeats what other lines said


_S = r"(?P<s>\d{1,6}(?:\.\d+)?)"
_WEIGHTS, _WARMUP, _GRAPHS = StartStep.WEIGHTS, StartStep.WARMUP, StartStep.GRAPH_CAPTURE
_SHARDS = Mark(r"(?:checkpoint|loading) shards: +\d{1,2}%", then=_WEIGHTS)
_VLLM_BANNER = r"vLLM (?:API )?server version|(?:█|u2588) {1,4}version \d"
_UVICORN = r"Application startup complete|Uvicorn running on"

_VLLM = (
    Mark(_VLLM_BANNER, Milestone.LAUNCHED),
    Mark(r"non-default args: ", Milestone.LAUNCHED),
    Mark(r"Initializing (?:a V[01]|an) LLM engine", Milestone.STARTING),
    Mark(
        r"Starting to load model|Loading model from scratch",
        Milestone.LOADING,
        begins=Part.LOADING,
        then=_WEIGHTS,
    ),
    Mark(r"Using model weights format", then=StartStep.DOWNLOAD),
    Mark(rf"Time spent downloading weights for .*: {_S} s", ends=Part.DOWNLOAD, then=_WEIGHTS),
    _SHARDS,
    Mark(rf"Loading weights took {_S} s", ends=Part.READING, then=_WEIGHTS),
    Mark(
        rf"(?:Model loading|Loading model weights) took [\d.]+ ?Gi?B(?:(?: memory)? and {_S} s)?",
        ends=Part.LOADING,
        then=_WARMUP,
    ),
    Mark(r"for vLLM's torch\.compile|Dynamo bytecode transform time", then=StartStep.COMPILE),
    Mark(r"Directly (?:load|lookup) ", Milestone.CACHE_HIT),
    Mark(r"Cache the graph ", Milestone.CACHE_MISS),
    Mark(rf"torch\.compile (?:takes|took) {_S} ?s in total", ends=Part.COMPILE, then=_WARMUP),
    Mark(rf"Initial profiling/warmup run took {_S} s", ends=Part.WARMUP, then=_WARMUP),
    Mark(r"KV cache size: ", then=_WARMUP),
    Mark(r"Capturing (?:\w+ )?(?:CUDA graph|cudagraphs|the model for CUDA)", then=_GRAPHS),
    Mark(rf"Graph capturing finished in {_S} secs", ends=Part.GRAPH_CAPTURE, then=_WARMUP),
    Mark(
        rf"init engine \(.{{0,60}}\) took {_S} s",
        Milestone.INITIALISED,
        ends=Part.PREPARING,
        then=StartStep.OTHER,
    ),
    Mark(r"Supported[ _]tasks: ", Milestone.INITIALISED),
    Mark(rf"\(compilation: {_S} s", ends=Part.COMPILE, summary=True),
    Mark(rf"[Mm]ulti-modal warmup completed in {_S}s", ends=Part.LATE_WARMUP),
    Mark(
        r"(?:EngineCore|WorkerProc|Engine process) failed to start|"
        r"Engine core initialization failed",
        Milestone.FAILED,
    ),
    Mark(rf"Starting vLLM (?:API )?server (?:\d+ )?on|{_UVICORN}", Milestone.READY),
    Mark(r"server is ready to accept requests", Milestone.READY),  # the Rust front end
)

_SGLANG = (
    Mark(r"server_args=(?:ServerArgs\(|\{)", Milestone.LAUNCHED),
    Mark(r"Load weight begin", Milestone.LOADING, begins=Part.LOADING, then=_WEIGHTS),
    _SHARDS,
    Mark(
        rf"Load weight end(?:\. elapsed={_S} ?s)?",
        ends=Part.LOADING,
        begins=Part.WARMUP,
        then=_WARMUP,
    ),
    Mark(r"Memory pool end", ends=Part.WARMUP),
    Mark(r"Capture [\w ]{0,40}(?i:graph) begin", begins=Part.GRAPH_CAPTURE, then=_GRAPHS),
    Mark(
        rf"Capture [\w ]{{0,40}}(?i:graph) end(?:\. (?:Time elapsed: |elapsed=){_S} ?s)?",
        ends=Part.GRAPH_CAPTURE,
        then=StartStep.OTHER,
    ),
    Mark(rf"Engine startup timings.*load_weight={_S}", ends=Part.LOADING, summary=True),
    Mark(rf"Engine startup timings.*kv_cache_allocation={_S}", ends=Part.WARMUP, summary=True),
    Mark(
        r"Engine startup timings.*cuda_graph=\{(?P<s>[^}]*)\}",
        ends=Part.GRAPH_CAPTURE,
        summary=True,
    ),
    Mark(r"max_total_num_tokens=\d|Engine startup timings", Milestone.INITIALISED),
    Mark(
        r"Scheduler hit an exception|Received sigquit from a child|warmup error", Milestone.FAILED
    ),
    Mark(_UVICORN, Milestone.PORT_OPEN, then=_WARMUP),
    Mark(r"The server is fired up and ready to roll", Milestone.READY),
)

_TENSORRT_LLM = (
    Mark(r"TensorRT[ -]LLM version: ", Milestone.STARTING),
    Mark(r"Downloading HF model", then=StartStep.DOWNLOAD),
    Mark(r"GB for model weights|Loading (?:safetensors )?weights.{0,20}: +0%", then=_WEIGHTS),
    Mark(rf"Model init total -- {_S}s", ends=Part.LOADING, then=_WARMUP),
    # No line ends the capture, so whichever of these comes next does.
    Mark(
        r"global_steady_clock_offset|Memory used after|Estimated max memory|MemUsageChange|"
        r"Running autotuner|Autotuning process starts|Setting PyTorch memory|get signal from|"
        r"Started server process|Application startup complete",
        ends=Part.GRAPH_CAPTURE,
    ),
    Mark(r"Autotuning process starts", begins=Part.WARMUP, then=_WARMUP),
    Mark(r"Autotuning process ends", ends=Part.WARMUP),
    Mark(r"Creating CUDA graph instances", begins=Part.GRAPH_CAPTURE, then=_GRAPHS),
    Mark(r"Estimated max memory", then=_WARMUP),
    Mark(
        r"Executor worker returned error|Failed to initialize executor|Segfault encountered",
        Milestone.FAILED,
    ),
    Mark(_UVICORN, Milestone.READY),
)

MARKS = {
    engine: [(re.compile(mark.pattern), mark) for mark in marks]
    for engine, marks in {"vllm": _VLLM, "sglang": _SGLANG, "tensorrt-llm": _TENSORRT_LLM}.items()
}
OPENERS = (Milestone.LAUNCHED, Milestone.STARTING)
ANY_OPENER = re.compile(
    "|".join(mark.pattern for marks in MARKS.values() for _, mark in marks if mark.event in OPENERS)
)

FIGURE = re.compile(_S)
# The Hugging Face client's progress bar, when it is full: [hours:]minutes:seconds.
FETCHED = re.compile(r"Fetching \d+ files: 100%.{0,400}\[((?:\d{1,2}:)?\d\d:\d\d)<")
# What a container's entry point, or a process that is still importing, writes before any mark.
CONTAINER_BANNER = re.compile(r"== (?:PyTorch|CUDA|Triton Inference Server|NVIDIA [\w -]{1,40}) ==")
IMPORTING = re.compile(r"Automatically detected platform")
SERVING = re.compile(
    rf"{QUOTES_A_PROMPT.pattern}|"
    r"Avg prompt t(?:hrough)?put|Decode batch|HTTP/1\.1\" 200|INFO: +Shutting down"
)
# vLLM's lines show when it runs a server. Inside another program, or headless, it has none.
VLLM_SERVER = re.compile(rf"{_VLLM_BANNER}|\((?:APIServer|ApiServer_\d+|RustFrontend) |'model_tag'")
HEADLESS = re.compile(r"in headless mode|'headless': True")
SLEPT = re.compile(r"It took [\d.]+ seconds to fall asleep")
WOKE = re.compile(rf"It took {_S} seconds to wake up")
CAUSES = {
    "the GPU ran out of memory": re.compile(r"CUDA out of memory|OutOfMemoryError"),
    "too little GPU memory was free": re.compile(
        r"Free memory on device .{0,60} is less than|No available memory for the cache|"
        r"larger than the available KV cache|Not enough memory\. Please"
    ),
    "the model could not be fetched": re.compile(r"GatedRepoError|RepositoryNotFoundError"),
    "the disk is full": re.compile(r"No space left on device"),
}
