"""The lines of bash that the components put before an engine's command."""

import os
import signal
import subprocess
import sys

import pytest
import yaml

from harness.real.processes import wait_for
from tests.deploy.tools import KUBERNETES, run

CAP = 16 << 20
# It says goodbye at SIGTERM, as an engine that drains does.
DRAINING = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(0.2), print("drained"), sys.exit(7)))
print(os.getpid(), signal.getsignal(signal.SIGHUP) == signal.SIG_DFL, flush=True)
time.sleep(60)
"""


def wrapped(folder, *command, components=("gpus", "share-log")):
    words = []
    for component in components:
        operations = yaml.safe_load((KUBERNETES / component / "engine.yaml").read_text())
        words += [step["value"] for step in operations if "/command/" in step["path"]]
    return [*(word.replace("/ttft/", f"{folder}/") for word in words), *command]


@pytest.fixture(autouse=True)
def nvidia_smi(tmp_path, monkeypatch):
    (program := tmp_path / "bin/nvidia-smi").parent.mkdir()
    program.write_text("#!/bin/sh\necho 'GPU 0: H100 (UUID: GPU-1)'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    return program


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_the_engine_keeps_its_process_its_signals_and_its_exit_code(tmp_path, send):
    command = wrapped(tmp_path, sys.executable, "-c", DRAINING)
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as engine:
        greeting = engine.stdout.readline()
        send(engine.pid, signal.SIGTERM)
        farewell = engine.stdout.read()

    assert (greeting, farewell, engine.returncode) == (f"{engine.pid} True\n", "drained\n", 7)
    assert (tmp_path / "engine.log").read_text() == greeting + farewell


def test_arguments_pass_as_they_are_and_each_start_gets_a_fresh_log(tmp_path):
    (tmp_path / "engine.log").write_text("the last start\n")
    run(*wrapped(tmp_path, "sh", "-c", 'printf "[%s]" "$@" >&2', "sh", '{"a": "b c"}', "", "*"))

    assert (tmp_path / "engine.log").read_text() == '[{"a": "b c"}][][*]'
    assert wait_for((tmp_path / "gpus").read_text) == "GPU 0: H100 (UUID: GPU-1)\n"


def test_the_file_stops_at_its_cap_while_the_output_and_the_engines_own_files_go_on(tmp_path):
    script = f"text = 'x' * {2 * CAP}; open('own', 'w').write(text); print(text); print('end')"
    done = run(*wrapped(tmp_path, sys.executable, "-c", script), cwd=tmp_path)

    assert (len(done.stdout), done.stdout[-4:]) == (2 * CAP + 5, "end\n")
    assert [(tmp_path / name).stat().st_size for name in ("engine.log", "own")] == [CAP, 2 * CAP]


def test_the_engine_runs_where_nothing_can_be_written(tmp_path):
    assert run(*wrapped(tmp_path / "absent", "echo", "served")).stdout == "served\n"


def test_a_failed_nvidia_smi_leaves_no_list_of_gpus(tmp_path, nvidia_smi):
    nvidia_smi.write_text("#!/bin/sh\necho Failed to initialize NVML; exit 9\n")

    assert run(*wrapped(tmp_path, "echo", "served")).stdout == "served\n"
    assert not (tmp_path / "gpus").exists()
