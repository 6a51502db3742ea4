"""Prometheus's own tool, to run rules in simulated time and to give a server a past."""

import json
import os
import subprocess

from harness.real.programs import prometheus_program


def run_rule_test(folder, groups, step, test):
    """`test` is one entry of a test file's `tests`. All that promtool says is in `.stdout`."""
    suite = {
        "rule_files": ["rules.yml"],
        "evaluation_interval": f"{step}s",
        "group_eval_order": [group["name"] for group in groups],
        "tests": [test],
    }
    for name, content in (("rules.yml", {"groups": groups}), ("test.yml", suite)):
        (folder / name).write_text(json.dumps(content))
    command = [prometheus_program("promtool"), "test", "rules", folder / "test.yml"]
    env = os.environ | {"GOGC": "800", "GOMAXPROCS": "1"}  # a third less CPU
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
    )


def create_blocks(folder, lines):
    """For a Prometheus that is then started in this folder. Each line ends with Unix seconds."""
    with (folder / "series.om").open("w") as file:
        file.writelines(lines)
        file.write("# EOF\n")
    create = ("tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics")
    command = [prometheus_program("promtool"), *create, folder / "series.om", folder / "tsdb"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
