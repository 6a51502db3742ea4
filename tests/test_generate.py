import itertools
import json
import subprocess

import pytest

from tests.support import metrics_reference
from tests.support.captures import ROOT
from tests.support.pages import Rank, page
from tests.support.processes import wait_for
from tests.support.programs import prometheus_program
from tests.support.servers import prometheus_process, send, ttft

DASHBOARD = json.loads((ROOT / "dashboards" / "ttft-budget.json").read_text())
VARIABLES = {
    "$__rate_interval": "5s",
    "$__range": "1m",
    "$cluster": ".*",
    "$namespace": ".*",
    "$model": ".*",
}


def test_the_generated_files_in_the_repository_are_current(tmp_path):
    assert ttft("generate", "--out", tmp_path).returncode == 0
    made = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.glob("*/*")}

    assert made.keys() == {"dashboards/ttft-budget.json", "alerts/ttft-budget.rules.yml"}
    assert made == {name: (ROOT / name).read_bytes() for name in made}, "run `make generate`"
    assert metrics_reference.PATH.read_text() == metrics_reference.reference(), (
        "run `make generate`"
    )


@pytest.mark.parametrize(("verb", "file"), [("check", "rules"), ("test", "test")])
def test_promtool_accepts_the_rules_and_their_tests(verb, file):
    command = [
        prometheus_program("promtool"),
        verb,
        "rules",
        ROOT / f"alerts/ttft-budget.{file}.yml",
    ]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr


def test_the_dashboard_is_well_formed():
    panels = DASHBOARD["panels"]
    cells = [
        cell
        for at in (panel["gridPos"] for panel in panels)
        for cell in itertools.product(
            range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
        )
    ]

    assert (DASHBOARD["uid"], DASHBOARD["schemaVersion"]) == ("ttft-budget", 42)
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert all(
        panel["description"] and panel["fieldConfig"]["defaults"]["unit"] for panel in panels
    )
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) == 23


def test_every_query_gives_the_truth_in_a_real_prometheus(serve, start_sidecar, tmp_path):
    rank = Rank().set(running=4, waiting=2, kv=0.5)
    engine = serve(lambda handler: send(handler, page(rank.serve(queue=3, cached=25))))
    sidecar = start_sidecar("--engine", engine.url)
    with prometheus_process(
        tmp_path, sidecar, [ROOT / "alerts/ttft-budget.rules.yml"]
    ) as prometheus:
        wait_for(lambda: prometheus.api("alerts")["alerts"], what="the alert to be pending")
        wait_for(lambda: prometheus.query("count_over_time(up[1m]) > 3"))
        shown = {}
        for panel in DASHBOARD["panels"]:
            for target in panel["targets"]:
                query = target["expr"]
                for variable, value in VARIABLES.items():
                    query = query.replace(variable, value)
                found = prometheus.query(query)
                # This engine splits all of its time.
                assert bool(found) == (target["legendFormat"] != "unattributed"), query
                for series in found:
                    legend = series["metric"].get("phase", target["legendFormat"])
                    shown[panel["title"], legend] = float(series["value"][1])

    truth = {
        ("Requests over budget", "over (estimate)"): 1,
        ("Requests over budget", "allowed"): 0.05,
        ("Guilty phase", "queue"): 3 / 3.11,
        ("TTFT p95 (estimate)", "budget"): 2,
        ("Mean request", "queue"): 3,
        ("Mean request over budget (estimate)", "prefill"): 0.1,
        ("KV cache and prefix cache", "local hits"): 0.25,
        ("Time between tokens", "mean"): 0.05,
    }
    assert {key: shown[key] for key in truth} == pytest.approx(truth, rel=0.01)
