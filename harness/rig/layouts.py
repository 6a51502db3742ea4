"""vLLM as larger services run it: data parallel, prefill apart from decode, the Rust front end."""

import contextlib
import json
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness.paths import RIG
from harness.real.processes import free_port, get, running, wait_for
from harness.rig.isolation import own_network, relay
from harness.rig.server import MODEL, Vllm, require_rig, vllm_server

RANK_HEADER = "X-data-parallel-rank"  # sends a request to that rank
_FETCH_TOKENIZER = (
    "import sys, huggingface_hub as hub;"
    "hub.snapshot_download(sys.argv[1], allow_patterns=['*.json', '*.txt', '*.md'])"
)


@dataclass
class Disaggregated:
    url: str  # the router's
    prefill: Vllm
    decode: Vllm


def started_together(stack, *servers):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(stack.enter_context, servers))


def rust_front_end(port, log, flags=()):
    return vllm_server(port, log, flags, {"VLLM_USE_RUST_FRONTEND": "1"})


@contextlib.contextmanager
def data_parallel(port, log, flags=()):
    """Two ranks. Their launcher listens on every address, so it gets a network of its own."""
    require_rig()
    subprocess.run([RIG / "bin" / "python", "-c", _FETCH_TOKENIZER, MODEL], check=True)
    flags = ["--data-parallel-size", "2", "--distributed-executor-backend", "uni", *flags]
    with (
        tempfile.TemporaryDirectory() as short,  # a Unix socket's path has a small limit
        relay(port, path := Path(short, "vllm")),
        vllm_server(
            port, log, [*flags, "--uds", path], {"HF_HUB_OFFLINE": "1"}, own_network()
        ) as vllm,
    ):
        yield vllm


@contextlib.contextmanager
def prefill_and_decode(folder, transfer_seconds, flags=()):
    """A worker of each kind behind vllm-router. Neither is told which kind it is."""
    connector = json.dumps({"kv_connector": "NixlConnector", "kv_role": "kv_both"})

    def worker(name):
        env = {
            "SLEEPING_TRANSFER_SECONDS": str(transfer_seconds),
            "VLLM_NIXL_SIDE_CHANNEL_HOST": "127.0.0.1",
            "VLLM_NIXL_SIDE_CHANNEL_PORT": str(free_port()),
        }
        own = ["--kv-transfer-config", connector, *flags]
        return vllm_server(free_port(), folder / f"{name}.log", own, env)

    with contextlib.ExitStack() as stack:
        prefill, decode = started_together(stack, worker("prefill"), worker("decode"))
        port = free_port()
        router = [RIG / "bin" / "vllm-router", "--host", "127.0.0.1", "--port", port]
        router += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
        router += ["--vllm-pd-disaggregation", "--prefill", prefill.url, "--decode", decode.url]
        stack.enter_context(running([*router, "--policy", "round_robin"], folder / "router.log"))
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: get(f"{url}/health") is not None, 60, "vllm-router to start")
        yield Disaggregated(url, prefill, decode)
