"""Runs SGLang's own server with the sleeping model. `make sglang-rig` installs it."""

import contextlib
import json
import os
import tempfile
from pathlib import Path

from harness.paths import ROOT, TOOLS
from harness.real.processes import running, wait_for
from harness.real.programs import missing
from harness.rig.server import MODEL

HOME = TOOLS / "sglang"
READY = "The server is fired up"
# Its KV cache is really allocated, so the model is cut down to almost nothing.
SMALL = {"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64}
SMALL |= {"num_attention_heads": 1, "num_key_value_heads": 1}
ON_THE_CPU = {
    "--device": "cpu",
    "--dtype": "float32",
    "--load-format": "dummy",
    "--json-model-override-args": json.dumps(SMALL),
    "--attention-backend": "torch_native",
    "--sampling-backend": "pytorch",
    "--grammar-backend": "none",
    "--max-total-tokens": 50_000,
}


@contextlib.contextmanager
def sglang_server(port, log, flags=()):
    """Yields its URL once it has warmed up. `flags` override the usual ones."""
    if not (HOME / "installed").exists():
        missing("the real-SGLang rig", "run `make test-sglang`")
    command = [
        HOME / "bin" / "python",
        "-m",
        "sglang.launch_server",
        "--model-path",
        HOME / "model",
    ]
    command += ["--served-model-name", MODEL]
    command += ["--host", "127.0.0.1", "--port", port, "--enable-metrics"]
    command += ["--disable-overlap-schedule", "--sleep-on-idle"]
    command += [*(word for pair in ON_THE_CPU.items() for word in pair), *flags]
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(command, log, _environment(scratch)) as process,
    ):

        def is_warm():
            """Asking /health would run the model, and so show in the scheduler's metrics."""
            if process.poll() is not None:
                raise RuntimeError(f"SGLang exited:\n{Path(log).read_text()[-3000:]}")
            return READY in Path(log).read_text()

        wait_for(is_warm, 300, "SGLang to start")
        yield f"http://127.0.0.1:{port}"


def _environment(scratch):
    plugins = [Path(__file__).with_name("plugin"), ROOT / "harness" / "rig" / "plugin"]
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, plugins)),
        "HF_HUB_OFFLINE": "1",
        "SGLANG_USE_CPU_ENGINE": "1",
        "SGLANG_EXTERNAL_MODEL_PACKAGE": "sleeping_models",
        "SGLANG_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        # PyTorch's usual meeting point for ranks listens on every address.
        "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": f"file://{scratch}/ranks",
        "TMPDIR": scratch,
        "OMP_NUM_THREADS": "1",
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # bytecode halves the next start
    return environment
