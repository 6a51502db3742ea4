"""Things that stand in front of engines or around them, and what to do when given one."""

from collections.abc import Collection

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.json_lines import as_object, parsed

_NOT_AN_ENGINE = "it is {}, not an engine; give each engine's own address"
_HAS_RULES = ". Have Prometheus scrape this one: the gateway rules (docs/gateways.md) read it"
_GATEWAY = _NOT_AN_ENGINE + _HAS_RULES

# It reuses the names of some of vLLM's gauges.
_PRODUCTION_STACK = _NOT_AN_ENGINE.format("the vLLM production stack's router")
LIKE_VLLM = dict.fromkeys(("vllm:healthy_pods_total", "vllm:current_qps"), _PRODUCTION_STACK)
# By how a metric's name starts, in this order: Dynamo's frontend has a worker's names too.
OTHERS = {
    "gen_first_token_latency_seconds": _NOT_AN_ENGINE.format(
        "TensorRT-LLM's disaggregated orchestrator"
    ),
    "dynamo_frontend_": _GATEWAY.format("Dynamo's frontend")
    + ". A Dynamo worker shows its metrics on the port in DYN_SYSTEM_PORT",
    "dynamo_component_": (
        "it is a Dynamo worker that shows none of its engine's metrics. If it has finished "
        "loading, start dynamo.trtllm with --publish-metrics (--publish-events-and-metrics in "
        "versions whose --help lacks that), dynamo.sglang with --enable-metrics, or dynamo.vllm "
        "without --disable-log-stats"
    ),
    "llm_d_epp_": _GATEWAY.format("llm-d's router"),
    "litellm_": _GATEWAY.format("LiteLLM"),
    "gen_ai_server_": _GATEWAY.format("a gateway such as Envoy AI Gateway"),
    "vllm_router_": _NOT_AN_ENGINE.format("vllm-router"),
    **dict.fromkeys(("smg_", "sgl_router_"), _NOT_AN_ENGINE.format("SGLang's router")),
}

# vllm-router passes /metrics on to any one of its workers, so only this path gives it away.
WORKERS_PATH = "/workers"
API_PORT = (
    _NOT_AN_ENGINE.format("a router such as vllm-router or SGLang's")
    + f". It lists them at {WORKERS_PATH}"
)


def refuse(names: Collection[str], known: dict[str, str]) -> None:
    for start, cause in known.items():
        if any(name.startswith(start) for name in names):
            raise UnreadableError(cause)


def lists_workers(body: str) -> bool:
    return isinstance(as_object(parsed(body)).get("workers"), list)
