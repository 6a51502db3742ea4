"""Builds and steers `nvml.c`, which the real pynvml loads in place of NVIDIA's library."""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from harness.real.processes import get
from harness.real.programs import installed_program, missing
from harness.real.servers import Scrape

LIBRARY = "libnvidia-ml.so.1"
HANG, NOT_SUPPORTED, NO_PERMISSION, NO_DRIVER, LOST, MISMATCH, UNKNOWN = -1, 3, 4, 9, 15, 18, 999
IDLE, LOCKED_CLOCKS, POWER_CAP, SW_THERMAL, HW_THERMAL = 0x1, 0x2, 0x4, 0x20, 0x40
NVML = -1  # in place of a device: the library as a whole


def uuid(device):
    return f"{'MIG' if device >= 100 else 'GPU'}-{device:08d}-abcd-4000-8000-0123456789ab"


def minor(device):
    return 7 - device


def has_real_nvml():
    try:
        return bool(ctypes.CDLL(LIBRARY))
    except OSError:
        return False


def scraping_little(sidecar, *more):
    """Parsing whole scrapes would take most of these tests' time."""
    kept = ("ttft_gpu_", "ttft_engine_state", *more)

    def scrape():
        lines = get(f"{sidecar.url}/metrics").splitlines(keepends=True)
        return Scrape("".join(line for line in lines if line.startswith(kept)))

    sidecar.scrape = scrape
    return sidecar


@cache
def _built(*flags):
    compiler = installed_program("cc", "gcc", "libc6-dev") or missing("cc", "install gcc")
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(__file__).with_suffix(".c"), Path(folder, LIBRARY)
        subprocess.run([compiler, "-shared", "-fPIC", "-w", *flags, source, "-o", out], check=True)
        return out.read_bytes()


class StandIn:
    """Give `env` to the process that is to see it."""

    def __init__(self, folder):
        self._folder, self._values = folder / "nvml", {}
        self._folder.mkdir()
        self._state = self._folder / "state"
        paths = filter(None, [str(self._folder), os.environ.get("LD_LIBRARY_PATH")])
        self.env = {
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(paths),
            "NVML_STAND_IN": str(self._state),
        }
        self.set(NVML)

    def install(self, old_driver=False):
        self._write(self._folder / LIBRARY, _built("-DOLD_DRIVER") if old_driver else _built())
        return self

    def set(self, device, **values):
        """None takes a setting back."""
        self._values |= {f"{device}.{key}": value for key, value in values.items()}
        lines = (f"{key} {value}\n" for key, value in self._values.items() if value is not None)
        self._write(self._state, "".join(lines).encode())
        return self

    def _write(self, path, content):
        (self._folder / "next").write_bytes(content)
        (self._folder / "next").replace(path)
