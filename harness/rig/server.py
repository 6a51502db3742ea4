"""Runs vLLM's own server with the sleeping worker. `make rig` installs it."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

from harness.paths import RIG
from harness.real.processes import get, running, wait_for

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


@contextlib.contextmanager
def vllm_server(port, log, flags=(), env=None):
    environment = {
        **os.environ,
        "PYTHONPATH": str(Path(__file__).with_name("plugin")),
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "VLLM_SERVER_DEV_MODE": "1",  # adds /sleep and /wake_up
        **(env or {}),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # bytecode halves the next start
    command = [VLLM, "serve", MODEL, "--host", "127.0.0.1", "--port", port, "--enforce-eager"]
    command += ["--max-model-len", "8192", *flags]
    url = f"http://127.0.0.1:{port}"
    spawned_at = time.time()
    with running(command, log, environment) as process:

        def healthy():
            if process.poll() is not None:
                raise RuntimeError(f"vLLM exited:\n{Path(log).read_text()[-3000:]}")
            return get(f"{url}/health") is not None

        wait_for(healthy, 240, "vLLM to start")
        yield Vllm(url, process.pid, spawned_at, time.time())
