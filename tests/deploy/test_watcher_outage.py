"""A model loses every pod: the chart's watcher, labels and rules, from end to end.

The real watcher goes through the outage in a few seconds. Each page that it serves on the way then
stands for minutes in promtool, beside made-up series of kube-state-metrics.
"""

import contextlib
import re
import socket

import pytest

from harness.real.clients import fetch
from harness.real.processes import wait_for
from harness.real.promtool import run_rule_test
from harness.real.servers import Scrape, Scripted
from harness.simulators.made_up_series import MINUTE, MadeUpSeries, change, selector, workload
from harness.simulators.vllm_metrics import Rank, scrape_text
from tests.deploy.settings import loaded
from tests.deploy.tools import of_kind, rendered, scraped_labels
from ttft_exporter.generate.rules.alert import NO_REPLICA
from ttft_exporter.sidecar import app, dns

pytestmark = pytest.mark.deploy
STEP, LOST, END = 15, 5 * MINUTE, 20 * MINUTE
IN_TIME = 165  # with Alertmanager's 15 s of grouping, three minutes
OLD, NEW = "127.0.0.1", "127.0.0.2"  # nothing listens on the new one
UNLISTED = LOST + 30
PAGING = ("ttft-budget", "ttft-kubernetes")


@pytest.fixture(scope="module")
def chart(tmp_path_factory):
    """The chart's objects, and the watcher's page at each stage."""
    addresses, pages, real = [OLD], {}, socket.getaddrinfo

    def getaddrinfo(host, *arguments, **options):
        if host != "ttft-llama.prod.svc":
            return real(host, *arguments, **options | {"flags": socket.AI_NUMERICHOST})
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return [(0, 0, 0, "", (address, 0)) for address in addresses]

    def keep(stage, watcher, state, is_named=True):
        def page():
            seen = Scrape(fetch(watcher.port).text)
            return (seen.state, bool(seen("ttft_engine_info"))) == (state, is_named) and seen

        pages[stage] = wait_for(page, what=stage)

    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as engine:
        patch.setattr(socket, "getaddrinfo", getaddrinfo)
        patch.setattr(dns, "BELIEVE_NO_ADDRESS_AFTER_SECONDS", 0)
        port = engine.enter_context(Scripted(scrape_text(Rank()))).port
        llama = {"name": "llama", "selector": {"app": "llama"}, "namespace": "prod", "port": port}
        objects = rendered({"engines": [llama], "dashboards": {"enabled": False}})
        (own,) = (x for x in of_kind(objects, "ConfigMap") if "watcher" in x["metadata"]["name"])
        config = loaded(
            own["data"]["config.yaml"] + "gpus: {enabled: false}", tmp_path_factory.mktemp("own")
        )
        with app.sidecar(config, ("127.0.0.1", 0), 0.05) as watcher:
            keep("healthy", watcher, "ready")
            engine.close()
            keep("dying", watcher, "down")
            addresses.clear()
            keep("no pod", watcher, None, is_named=False)
            addresses.append(NEW)
            keep("silent pod", watcher, "starting")
        with app.sidecar(config, ("127.0.0.1", 0), 0.05) as watcher:
            keep("silent pod, new watcher", watcher, "starting", is_named=False)
    return objects, pages


def stages(then, restart=None, after=None):
    """The stage and the watcher's address at each time. A restart takes 45 s."""

    def at(t):
        if restart and t >= restart:
            return (after, "192.0.2.8:10076") if t >= restart + 45 else (None, None)
        return "healthy" if t < LOST else "dying" if t < UNLISTED else then, "192.0.2.9:10076"

    return at


def kubernetes(wanted=1, available=0):
    fleet, exists = MadeUpSeries(), change(True, LOST, False)
    pods = {"llama-5d9-a": exists, "llama-5d9-b": change(False, LOST, bool(wanted))}
    workload(fleet, change(1, LOST, wanted), pods, ready=change(1, LOST, available))
    pod = {"namespace": "prod", "pod": "llama-5d9-a", "pod_ip": OLD}
    fleet.gauge("kube_pod_info", pod, change(1, LOST, None))
    return fleet


def check(chart, folder, stage_at, fleet, expected):
    objects, pages = chart
    (monitor,), times = of_kind(objects, "PodMonitor"), range(0, END + 1, STEP)
    files = [x for x in of_kind(objects, "PrometheusRule") if x["metadata"]["name"] in PAGING]
    groups = [group for item in files for group in item["spec"]["groups"]]
    read = set(re.findall(r"\w+", str(groups)))
    series = dict(fleet.samples(END, STEP))
    for index, (stage, address) in enumerate(map(stage_at, times)):
        labels = scraped_labels(monitor, address=address)
        scraped = [("up", {}, 1), *(s[:3] for s in pages[stage].samples)] if stage else ()
        for name, own, value in (sample for sample in scraped if sample[0] in read):
            series.setdefault(selector(name, labels | own), [None] * len(times))[index] = value
    test = {
        "interval": f"{STEP}s",
        "input_series": [
            {"series": name, "values": " ".join("stale" if v is None else f"{v:f}" for v in values)}
            for name, values in series.items()
        ],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": f"{END}s",
                "exp_samples": [{"labels": k, "value": v} for k, v in samples.items()],
            }
            for query, samples in expected.items()
        ],
    }
    result = run_rule_test(folder, groups, STEP, test)
    assert result.returncode == 0, result.stdout[-3000:]


def evaluations(seconds):
    """At how many in the last seconds each paging alert was firing."""
    firing = f'ALERTS{{alertstate="firing", severity="critical"}}[{seconds + 1}s]'
    return f"sum by (alertname, namespace, model_name) (count_over_time({firing}))"


LLAMA = f'{{alertname="{NO_REPLICA}", namespace="prod", model_name="llama"}}'
LATE = END - LOST - IN_TIME
ONE_UNBROKEN_PAGE = {
    evaluations(LATE): {LLAMA: LATE // STEP + 1},
    f"count({evaluations(END)})": {"{}": 1},
}


@pytest.mark.parametrize("restart", [None, LOST + MINUTE, 12 * MINUTE])
@pytest.mark.parametrize(
    ("then", "after", "available"),
    [
        ("no pod", "no pod", 0),
        ("silent pod", "silent pod, new watcher", 0),
        ("silent pod", "silent pod, new watcher", 1),
    ],
    ids=["Pending", "never answers", "nor has a readiness probe"],
)
def test_it_pages_once_in_three_minutes(chart, tmp_path, then, after, available, restart):
    fleet = kubernetes(available=available)

    check(chart, tmp_path, stages(then, restart, after), fleet, ONE_UNBROKEN_PAGE)


def test_a_pod_that_never_answers_pages_without_kube_state_metrics_too(chart, tmp_path):
    check(chart, tmp_path, stages("silent pod"), MadeUpSeries(), ONE_UNBROKEN_PAGE)


@pytest.mark.parametrize("restart", [None, 12 * MINUTE])
def test_a_deliberate_zero_pages_nobody(chart, tmp_path, restart):
    silence = {evaluations(END): {}}

    check(chart, tmp_path, stages("no pod", restart, "no pod"), kubernetes(wanted=0), silence)


def test_nor_does_a_watcher_that_is_gone_while_the_pods_are_well(chart, tmp_path):
    gone = stages("healthy", restart=LOST)

    check(chart, tmp_path, gone, kubernetes(available=1), {evaluations(END): {}})
