"""The names of vLLM's start-up spans."""

from ttft_exporter.model.cold_start import Part

PARTS = {
    Part.LOADING: ("Loading (GPU)", "Loading (CPU)", "Load model", "Load weights"),
    Part.DOWNLOAD: ("Download weights - HF",),
    Part.PREPARING: ("Prepare model",),
    Part.COMPILE: ("Dynamo bytecode transform", "Inductor compilation", "Compile graph"),
    Part.GRAPH_CAPTURE: ("Capture model",),
}
WHOLE, EXECUTOR = "Overall Loading", "Executor init"
WORKER, DEVICE = "Worker init", "Init device"
OUTER = (WHOLE, "EngineCoreProc init", EXECUTOR)
# Only spans of these names are kept.
STARTUP_NAMES = frozenset({*OUTER, WORKER, DEVICE}.union(*PARTS.values()))
