"""Finds the real programs that tests use, and gets them from Debian's packages where it can."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / ".tools"


def missing(what, how):
    """A newcomer gets a skip with a hint. CI must have everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: {how}")


def prometheus_program(name):
    unpacked = TOOLS / "prometheus" / "usr" / "bin" / name
    if not shutil.which(name) and not unpacked.exists():
        _unpack("prometheus")
    found = shutil.which(name) or shutil.which(unpacked)
    return found or missing(name, "install Prometheus 2.42 or later and put it on PATH")


def chromium():
    def find():
        names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
        return next(filter(None, map(shutil.which, filter(None, names))), None)

    # Unlike Prometheus it needs dozens of libraries, so it is installed, which only root can do.
    if not find() and os.geteuid() == 0 and _run("apt-get", "update"):
        _run("apt-get", "install", "-y", "--no-install-recommends", "chromium", "fonts-inter")
    return find() or missing("Chromium", "install it, or set CHROMIUM to a Chrome executable")


@cache
def _unpack(package):
    """Needs no root and starts no service: apt keeps its lists under .tools."""
    state = TOOLS / "apt"
    (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    apt = ("apt-get", "-o", f"Dir::State::Lists={state / 'lists'}", "-o", f"Dir::Cache={state}")
    if _run(*apt, "update") and _run(*apt, "download", package, cwd=state):
        for archive in state.glob(f"{package}_*.deb"):
            _run("dpkg", "-x", archive, TOOLS / package)


def _run(*command, cwd=None):
    path = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"  # dpkg insists on these
    env = {**os.environ, "PATH": path, "DEBIAN_FRONTEND": "noninteractive"}
    if not shutil.which(command[0]):
        return False
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, timeout=600)
    return done.returncode == 0
