"""Finds an engine's metrics endpoint from its address alone, with no read that empties anything.

trtllm-serve's /metrics is JSON that each read takes away, so that path is tried last, and not at
all on a server that says it is trtllm-serve.

A server that does not say so and has no Prometheus endpoint has its /metrics read once.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import quote

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.address import Address
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines import read_scrape, routers, tensorrt_llm, vllm

TRTLLM_PATH, USUAL_PATH, NIM_PATH = "/prometheus/metrics", "/metrics", "/v1/metrics"
MODELS = "/v1/models"
TRTLLM_IS_SILENT = (
    "it is trtllm-serve with its Prometheus metrics off; put return_perf_metrics: true in the YAML "
    "of its --config or --extra_llm_api_options (1.1 or later)"
)
_FILTER = "&".join(f"name%5B%5D={quote(name, safe=':')}" for name in vllm.FILTER)

Get = Callable[[str], tuple[int, str]]  # a path, to the status and body


@dataclass(frozen=True, slots=True)
class Found:
    path: str
    status: int
    body: str
    is_engine: bool = False
    kind: str = ""  # only where the scrape alone may not tell it
    model: str = ""
    filtered_path: str | None = None
    problem: str = ""


def search(address: Address, get: Get, *, was_trtllm: bool) -> Found:
    """What `get` raises is passed on."""
    root = address.root
    typed = address.path.rstrip("/").removeprefix(root)
    if typed == NIM_PATH and (found := _try(address.path, get)).status == 200:
        return found
    first = _try(root + TRTLLM_PATH, get)
    if first.is_engine and not first.kind:
        return first
    api_status, models = get(root + MODELS)
    model, owner = _served_model(models)
    is_empty = first.status == 200 and not exposition.has_samples(first.body)
    says_trtllm = owner == "tensorrt_llm" or was_trtllm
    if first.kind or (is_empty and (says_trtllm or model)):
        return Found(first.path, 200, first.body, True, tensorrt_llm.KIND, model)
    if says_trtllm:
        problem = TRTLLM_IS_SILENT if first.status == 404 else ""
        return Found(first.path, first.status, first.body, kind=tensorrt_llm.KIND, problem=problem)
    workers = root + routers.WORKERS_PATH
    if api_status != 404 and routers.lists_workers(get(workers)[1]):
        return Found(workers, 200, "", problem=routers.API_PORT)
    usual = _try(address.path if typed == USUAL_PATH else root + USUAL_PATH, get)
    if _is_json_array(usual) and is_empty:
        return Found(first.path, 200, first.body, True, tensorrt_llm.KIND, model)
    if _is_json_array(usual) and first.status == 404:
        return Found(first.path, 404, "", kind=tensorrt_llm.KIND, problem=TRTLLM_IS_SILENT)
    if usual.is_engine and 'model_name="/' in usual.body:  # a folder, which clients may not ask for
        return replace(usual, model=model)
    if usual.is_engine or usual.status not in (200, 404):
        return usual
    return nim if (nim := _try(root + NIM_PATH, get)).is_engine else usual


def _try(path: str, get: Get) -> Found:
    status, body = get(path)
    try:
        reading = read_scrape(body)
    except UnreadableError:
        return Found(path, status, body, is_engine="\nttft_exporter_build_info" in body)
    kind = reading.engine if reading.engine == tensorrt_llm.KIND else ""
    # With several API servers the filter gives nothing, and the scrape has no start time.
    can_filter = reading.engine == vllm.VLLM.kind and reading.started_at and "\nvllm:" in body
    filtered = f"{path.rstrip('/')}/?{_FILTER}" if can_filter else None
    return Found(path, status, body, True, kind, filtered_path=filtered)


def _is_json_array(found: Found) -> bool:
    return found.status == 200 and found.body.lstrip().startswith("[")


def _served_model(body: str) -> tuple[str, str]:
    try:
        card = json.loads(body)["data"][0]
        model = str(card["id"]).encode(errors="replace").decode()
        return model[:1024], str(card.get("owned_by", ""))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return "", ""
