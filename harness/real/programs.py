"""Finds the real programs that tests use, and gets them from Debian's packages where it can."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from functools import cache

import pytest

from harness.paths import TOOLS


def missing(what, how):
    """A newcomer gets a skip with a hint. CI must have everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: {how}")


def prometheus_program(name):
    return debian_program("prometheus", name)


def debian_program(package, name):
    """From PATH, or else from that package, unpacked under .tools."""
    unpacked = f"{TOOLS / package}/usr/bin:{TOOLS / package}/usr/sbin"

    def find():
        return shutil.which(name) or shutil.which(name, path=unpacked)

    with one_installer_at_a_time():
        if not find():
            _unpack(package)
    return find() or missing(name, f"install {package} and put it on PATH")


def installed_program(name, *packages):
    """For one that needs its libraries or its files in place, which only root can see to."""

    def find():
        return shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin")

    with one_installer_at_a_time():
        if not find() and os.geteuid() == 0 and _run("apt-get", "update"):
            _run("apt-get", "install", "-y", "--no-install-recommends", *packages)
    return find()


@contextlib.contextmanager
def one_installer_at_a_time():
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def chromium():
    names = (os.environ.get("CHROMIUM", ""), "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, filter(None, names))), None)
    found = found or installed_program("chromium", "chromium", "fonts-inter")
    return found or missing("Chromium", "install it, or set CHROMIUM to a Chrome executable")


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
