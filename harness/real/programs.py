"""Finds the real programs that tests use, and gets them from Debian's packages where it can."""

import contextlib
import fcntl
import os
import platform
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from harness.paths import TOOLS

# With TTFT_TEST_STACK=newer, these come from Debian's testing suite, whatever is on PATH.
NEWER_PACKAGES = ("prometheus", "promtool", "prometheus-alertmanager", "victoria-metrics")
NEWER = TOOLS / "newer"
STACK = os.environ.get("TTFT_TEST_STACK", "")
if STACK not in ("", "newer"):
    raise ValueError(f"TTFT_TEST_STACK is {STACK!r}; set it to newer, or leave it unset")


def missing(what, how):
    """A newcomer gets a skip with a hint. CI must have everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}: {how}")


def prometheus_program(name):
    return debian_program("prometheus", name)


def debian_program(package, name):
    """From PATH, or else from that package, unpacked under .tools."""
    if STACK == "newer" and package in NEWER_PACKAGES:
        return _newer_program(name)
    unpacked = f"{TOOLS / package}/usr/bin:{TOOLS / package}/usr/sbin"

    def find():
        return shutil.which(name) or shutil.which(name, path=unpacked)

    with one_installer_at_a_time():
        if not find():
            _unpack(TOOLS / package, package)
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


def _newer_program(name):
    with one_installer_at_a_time():
        if not NEWER.exists() and (source := _testing_suite()):
            _unpack(NEWER, *NEWER_PACKAGES, source=source)
    found = shutil.which(name, path=NEWER / "usr/bin")
    return found or missing(f"a newer {name}", "run this on Debian, whose testing suite has one")


@cache
def _testing_suite():
    """A line of a source list, with the address that this machine has for its own suite."""
    system = platform.freedesktop_os_release() if shutil.which("apt-get") else {}
    if system.get("ID") != "debian":
        return None
    listing = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    own = [f"Release: {system.get('VERSION_CODENAME')}", "Component: main"]
    addresses = subprocess.run([*listing, *own], capture_output=True, text=True).stdout.split()
    return f"deb {addresses[0]} testing main\n" if addresses else None


@cache
def _unpack(folder, *packages, source=None):
    """Needs no root and starts no service: apt keeps its lists under .tools."""
    state = TOOLS / ("apt-testing" if source else "apt")
    (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    options = [f"Dir::State::Lists={state / 'lists'}", f"Dir::Cache={state}"]
    if source:
        (state / "sources.list").write_text(source)
        options += [f"Dir::Etc::SourceList={state / 'sources.list'}", "Dir::Etc::SourceParts=-"]
    apt = ["apt-get", "-o", "Acquire::Languages=none", *(f"-o{option}" for option in options)]
    with tempfile.TemporaryDirectory(dir=state) as work:
        if not (_run(*apt, "update") and _run(*apt, "download", *packages, cwd=work)):
            return
        whole = Path(work, "unpacked")  # moved when done, so that half of it is never found
        if all(_run("dpkg", "-x", archive, whole) for archive in Path(work).glob("*.deb")):
            shutil.rmtree(folder, ignore_errors=True)
            whole.rename(folder)


def _run(*command, cwd=None):
    path = f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin"  # dpkg insists on these
    env = {**os.environ, "PATH": path, "DEBIAN_FRONTEND": "noninteractive"}
    if not shutil.which(command[0]):
        return False
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, timeout=600)
    return done.returncode == 0
