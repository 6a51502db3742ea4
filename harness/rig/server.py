"""Runs vLLM's own server with the sleeping worker. `make rig` installs it."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from harness.paths import RIG
from harness.real.processes import get, post_json, running, wait_for
from harness.real.programs import missing

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # only its config and tokenizer are fetched
VLLM = RIG / "bin" / "vllm"


@dataclass
class Vllm:
    url: str
    pid: int
    spawned_at: float
    ready_at: float

    def engine_core_pid(self):
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                if b"EngineCore" in Path(f"/proc/{child}/cmdline").read_bytes():
                    return int(child)
        raise LookupError("vLLM has no engine core process")

    def set_speed(self, *speeds):
        """2 is a GPU twice as fast as the usual. Give one speed, or one for each rank."""
        call = {"method": "set_speed", "args": [str(speed) for speed in speeds]}
        post_json(f"{self.url}/collective_rpc", call)


def require_rig():
    if not VLLM.exists():
        missing("the real-vLLM rig", "run `make test-vllm`")


@contextlib.contextmanager
def vllm_server(port, log, flags=(), env=None, within=()):
    """`within` is a command that runs the server's own."""
    require_rig()
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(__file__).with_name("plugin")),
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "VLLM_WORKER_MULTIPROC_METHOD": "fork",  # saves each process 8 s of imports
        "VLLM_SERVER_DEV_MODE": "1",  # adds /sleep, /wake_up and /collective_rpc
        **(env or {}),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # bytecode halves the next start
    command = [VLLM, "serve", MODEL, "--host", "127.0.0.1", "--port", port, "--enforce-eager"]
    command += ["--max-model-len", "8192", *flags]
    url = f"http://127.0.0.1:{port}"
    spawned_at = time.time()
    with running([*within, *command], log, environment) as process:

        def healthy():
            if process.poll() is not None:
                raise RuntimeError(f"vLLM exited:\n{Path(log).read_text()[-3000:]}")
            return get(f"{url}/health") is not None

        wait_for(healthy, 240, "vLLM to start")
        yield Vllm(url, process.pid, spawned_at, time.time())
