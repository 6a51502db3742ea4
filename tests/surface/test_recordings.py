"""Recordings that the first release wrote still give its figures. Never remake them."""

import json
import re

import pytest

from tests.surface.outputs import FIXTURES, explain, leaves, polls

FIGURES = re.compile(
    r"version|window\.|engines\[\d+\]\.state|cold_starts\[\d+\]\.(seconds|steps)"
    r"|models\[\d+\]\.(model|serving_role|vantage|fidelity|requests|exact_requests|ttft\.mean"
    r"|phases|budget|decode|prefix_cache_hit_ratio|prefill|backlog|slowest"
    r"|verdict\.(within_budget|phase|cause))"
)


@pytest.mark.parametrize("name", ["incident", "trtllm"])
def test_a_released_recording_opens_whole_and_gives_the_same_figures(name):
    then = json.loads((FIXTURES / f"{name}.report.json").read_text())
    figures = {path: value for path, value in leaves(then) if FIGURES.match(path)}
    recorded = polls(f"{name}.jsonl.gz")

    now = explain(f"{name}.jsonl.gz")

    found = dict(leaves(now))
    changed = [
        f"{path} was {value}, and is {found.get(path)}"
        for path, value in figures.items()
        if found.get(path) != pytest.approx(value, abs=1e-6)
    ]
    assert not changed, "\n".join(changed)
    assert [model["verdict"].get("cause") for model in now["models"]] == [
        model["verdict"].get("cause") for model in then["models"]
    ]
    assert len(now.get("cold_starts", ())) == len(then.get("cold_starts", ()))
    assert now["window"]["from"] <= recorded[0]["t"] < recorded[-1]["t"] <= now["window"]["to"]
