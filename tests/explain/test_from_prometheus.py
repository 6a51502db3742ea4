"""`explain --prometheus`, against real servers that hold what the sidecar's own code exported."""

import base64
import contextlib
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harness.real.servers import send, ttft
from harness.real.stores import prometheus_holding, victoria_metrics_holding
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.scrapes import Scrapes
from harness.simulators.vllm_metrics import T0, Request, polls_of
from ttft_exporter.cli.explain import explain
from ttft_exporter.config import Config
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.explain.from_prometheus import explain_prometheus
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.errors import ConfigError, TtftError, UnreadableError
from ttft_exporter.model.readings import Role
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.outputs.layout import facts
from ttft_exporter.sources.prometheus import Prometheus, prometheus_address

MINUTE = 60
START, END = T0, T0 + 30 * MINUTE
QUEUED = {"queue": 3.0}
WHOLE_PATH = {"network": 0.02, "gateway": 0.1, "cold_start": 0, "delivery": 0.15}


def traffic(first, last, slow=(0, 0), every=5, **timing):
    """A request every few seconds between two minutes; between the `slow` minutes they queue."""
    return [
        Request(at=T0 + at + 1, **timing, **(QUEUED if slow[0] <= at / MINUTE < slow[1] else {}))
        for at in range(first * MINUTE, last * MINUTE, every)
    ]


def watch(scrapes, requests, budget=2.0, role=None, restart_at=None, **labels):
    config = Config(budgets=(Budget(ttft=budget),))
    sidecar = OfflineSidecar(config, T0, serving_role=role)
    for number, poll in enumerate(polls_of(requests, interval=5, linger=7)):
        if restart_at and poll.at >= T0 + restart_at * MINUTE:
            sidecar, restart_at = OfflineSidecar(config, poll.at, serving_role=role), None
        sidecar.take(poll)
        if number % 3 == 0:
            scrapes.add(poll.at, sidecar.scrape_text(), **labels)


def probe_scrape(count):
    """A probe whose own request is quick in the engine, as the sidecar exports it."""
    own, phases = 'target="edge",model_name="llama"', WHOLE_PATH | {"prefill": 0.03}
    judged = f'{own},serving_role="both",budget="default",vantage="client"'
    return "\n".join(
        [
            'ttft_budget_seconds{budget="default"} 2',
            'ttft_budget_target_ratio{budget="default"} 0.95',
            f"ttft_budget_requests_total{{{judged}}} {count}",
            f'ttft_probe_requests_total{{{own},outcome="ok"}} {count}',
            f"ttft_probe_first_token_seconds_count{{{own}}} {count}",
            f"ttft_probe_first_token_seconds_sum{{{own}}} {count * sum(phases.values())}",
            f'ttft_probe_first_token_seconds_bucket{{{own},le="0.25"}} 0',
            f'ttft_probe_first_token_seconds_bucket{{{own},le="0.4"}} {count}',
            f'ttft_probe_first_token_seconds_bucket{{{own},le="+Inf"}} {count}',
            *(
                f'ttft_probe_phase_seconds_total{{{own},phase="{p}"}} {count * s}'
                for p, s in phases.items()
            ),
        ]
    )


@pytest.fixture(scope="module")
def scrapes():
    scrapes = Scrapes()
    for pod in "ab":
        watch(scrapes, traffic(-3, 33, slow=(10, 15)), namespace="steady", instance=pod)
    watch(scrapes, traffic(-3, 33, slow=(10, 15)), budget=5, namespace="lenient", instance="c")
    watch(scrapes, traffic(-3, 33, slow=(10, 15)), restart_at=20.5, namespace="churn", instance="d")
    watch(scrapes, traffic(-3, 12), namespace="churn", instance="e")
    watch(scrapes, traffic(13, 33), namespace="churn", instance="f")
    watch(scrapes, traffic(15, 33), namespace="late", instance="g")
    watch(scrapes, traffic(-3, 33), role=Role.PREFILL, namespace="pools", instance="h")
    watch(scrapes, traffic(-3, 33, slow=(0, 33)), role=Role.DECODE, namespace="pools", instance="i")
    twice = traffic(-3, 27, slow=(2, 15)) + traffic(27, 33, prefill=2.5)
    watch(scrapes, twice, namespace="twice", instance="l")
    worked = traffic(-3, 33, overhead=0, queue=0.5, prefill=1.2)
    watch(scrapes, worked, namespace="probed", instance="j")
    for at in range(-60, 32 * MINUTE, 15):
        scrapes.add(T0 + at, probe_scrape(at // MINUTE + 1), namespace="probed", instance="k")
    return scrapes


@pytest.fixture(scope="module")
def servers(scrapes, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield {
            kind: stack.enter_context(holding(tmp_path_factory.mktemp(kind), scrapes))
            for kind, holding in (
                ("prometheus", prometheus_holding),
                ("vm", victoria_metrics_holding),
            )
        }


@pytest.fixture(scope="module", params=["prometheus", "vm"])
def fleet(servers, request):
    models = explained(servers[request.param])["models"]
    found = {(m["labels"]["namespace"], m["serving_role"], m["vantage"]): m for m in models}
    return lambda namespace, role="both", vantage="engine": found[namespace, role, vantage]


def explained(url, config=None, own_budgets=False):
    address = prometheus_address(url)
    return report_json(
        explain_prometheus(address, config or Config(), START, END, own_budgets=own_budgets)
    )


def test_replicas_add_up_to_exactly_their_requests(fleet):
    model = fleet("steady")

    assert (model["requests"], model["budget"]["breaches"]) == (720, 120)
    assert model["phases"] == pytest.approx({"overhead": 0.01, "queue": 0.5, "prefill": 0.1})
    assert model["tail"]["phases"]["queue"] == pytest.approx(3)
    assert model["ttft"]["p95"] == pytest.approx(3.11, rel=0.03)
    assert (model["verdict"]["within_budget"], model["verdict"]["phase"]) == (False, "queue")
    assert model["coverage"] == 1


def test_the_error_budget_is_given_for_the_window_and_the_period(fleet):
    spent = fleet("steady")["error_budget_spent"]

    assert spent["window"] == pytest.approx(120 / (0.05 * 720))
    # The period also holds the three minutes before the window.
    assert spent["period"] == pytest.approx(120 / (0.05 * 792), rel=0.01)


def test_a_week_that_is_mostly_empty_spends_what_its_requests_spent(servers):
    """That is the recorded series' figure: one less breaches over those allowed."""
    address, week = prometheus_address(servers["prometheus"]), (END - 7 * 86400, END)

    report = explain_prometheus(address, Config(), *week, own_budgets=False)

    (model,) = (m for m in report.models if m.labels["namespace"] == "steady")
    assert model.coverage < 0.005
    assert model.period.spent == pytest.approx(120 / (0.05 * 792), rel=0.01)
    assert dict(facts(model))["Error budget"].startswith("305% spent in the 28 days")


def test_a_period_that_the_server_refuses_costs_only_its_own_figure(servers, monkeypatch):
    ask = Prometheus.ask

    def refusing(self, query, grid):
        if f"[{28 * 86_400_000}ms]" in query:
            raise UnreadableError("it refused a query")
        return ask(self, query, grid)

    monkeypatch.setattr(Prometheus, "ask", refusing)
    report = explained(servers["prometheus"])

    assert report["models"][0]["error_budget_spent"].keys() == {"window"}
    assert report["notes"] == [
        "The error budget of the whole period is left out: it refused a query."
    ]


def test_the_incident_is_found_in_the_window(fleet):
    stretch = fleet("steady")["worst_stretch"]

    assert stretch["from"] == pytest.approx(T0 + 10 * MINUTE, abs=MINUTE)
    assert stretch["to"] == pytest.approx(T0 + 15 * MINUTE, abs=MINUTE)


def test_each_namespace_is_judged_by_its_own_sidecars_budget(fleet):
    budget = fleet("lenient")["budget"]

    assert (budget["name"], budget["ttft"], budget["breaches"]) == ("default", 5, 0)


def test_restarts_and_replicas_that_come_and_go_cost_a_scrape_each_at_most(fleet):
    model = fleet("churn")

    assert model["requests"] == pytest.approx(360 + 144 + 204, abs=2 * 3)
    assert model["budget"]["breaches"] == 60
    assert sum(model["phases"].values()) == pytest.approx(0.11 + 180 / 708, rel=0.02)


def test_time_with_no_data_is_reported_and_not_counted_as_good(fleet):
    model = fleet("late")

    assert model["coverage"] == pytest.approx(0.5, abs=0.02)
    assert "no data for" in model["notes"][-1]


def test_pools_are_judged_apart_and_a_decode_queue_is_not_called_capacity(fleet):
    prefill, decode = fleet("pools", "prefill"), fleet("pools", "decode")

    assert (prefill["requests"], prefill["verdict"]["within_budget"]) == (360, True)
    assert (decode["requests"], decode["verdict"]["within_budget"]) == (360, False)
    assert "queue includes the wait for KV" in decode["verdict"]["advice"]


def test_probes_give_the_clients_vantage_and_the_whole_path(fleet):
    client = fleet("probed", vantage="client")

    assert (client["requests"], client["labels"]["probe"]) == (30, "edge")
    assert client["whole_path"] == pytest.approx(
        WHOLE_PATH | {"overhead": 0, "queue": 0.5, "prefill": 1.2}, abs=1e-4
    )
    assert "whole_path" in client["estimated"]


def test_the_selector_and_the_grouping_are_the_configs(servers):
    monitoring = Monitoring(group_by=(), selector='namespace=~"steady|late"')

    (model,) = explained(servers["prometheus"], Config(monitoring=monitoring))["models"]

    assert model["requests"] == pytest.approx(720 + 180, abs=3)
    assert "labels" not in model


def test_another_budget_can_be_tried_on_the_past(servers):
    config = replace(Config(), monitoring=Monitoring(selector='namespace="lenient"'))

    (model,) = explained(servers["prometheus"], config.with_ttft(1.0), own_budgets=True)["models"]

    assert (model["budget"]["breaches"], model["verdict"]["phase"]) == (60, "queue")
    assert "certain_breaches" not in model["budget"]


@pytest.mark.parametrize(
    ("budgets", "breaches", "is_rejudged"),
    [
        ("", 0, False),
        ("budgets: [{name: a, ttft: 5s}]", 0, False),
        ("budgets: [{name: a}]", 60, True),
    ],
)
def test_a_configs_budgets_apply_where_they_differ_from_the_sidecars(
    servers, save, budgets, breaches, is_rejudged
):
    config = save(f"monitoring: {{selector: 'namespace=\"lenient\"'}}\n{budgets}\n")
    window = ("--from", f"{START:.0f}", "--to", f"{END:.0f}")

    done = CliRunner().invoke(
        explain, ["--prometheus", servers["prometheus"], *window, "--config", str(config), "--json"]
    )

    report = json.loads(done.stdout)
    assert report["models"][0]["budget"]["breaches"] == breaches
    assert ("judged again" in " ".join(report.get("notes", ()))) is is_rejudged


def test_the_incident_that_is_going_on_comes_before_a_larger_one_that_ended(fleet):
    verdict = fleet("twice")["verdict"]

    assert (verdict["within_budget"], verdict["phase"]) == (False, "prefill")
    assert "several incidents; this is of the one that began at 22:40" in verdict["advice"]


def test_the_command_reads_a_browsers_address_and_puts_what_is_over_budget_first(servers, tmp_path):
    url, html = f"{servers['prometheus']}/graph?g0.expr=up@1", tmp_path / "report.html"
    window = ("--from", "2023-11-14 22:13:20 UTC", "--to", f"{END * 1000:.0f}")

    done = ttft("explain", "--prometheus", url, *window, "--html", html, "--fail-over-budget")

    assert done.returncode == 3, done.stderr
    assert done.stdout.index("(namespace=steady)") < done.stdout.index("(namespace=late)")
    assert "1.97 s" in done.stdout
    assert "namespace=steady" in html.read_text()


def test_a_window_with_no_series_is_an_error_and_not_a_clean_report(servers):
    with pytest.raises(TtftError, match="no requests from a sidecar in that window"):
        explain_prometheus(
            prometheus_address(servers["vm"]), Config(), 1e9, 1e9 + 600, own_budgets=False
        )


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (401, "", "wants credentials"),
        (404, "", "no query API here"),
        (302, "", "redirects are not followed"),
        (200, "<html>Sign in</html>", "not JSON"),
        (200, '{"data": {"result": [1]}}', "not that of Prometheus"),
        (422, json.dumps({"status": "error", "error": "too many samples\x1b"}), r"samples\\x1b"),
    ],
)
def test_a_bad_answer_is_named_without_the_urls_secrets(serve, status, body, cause):
    server = serve(lambda handler: send(handler, body, status))

    with pytest.raises(TtftError, match=cause) as raised:
        explained(f"http://me:hunter2@{server.name}/prefix/?token=hunter3")

    assert "hunter" not in str(raised.value)
    assert server.seen[0].path == "/prefix/api/v1/query_range?token=hunter3"
    assert server.seen[0].headers["Authorization"][6:] == base64.b64encode(b"me:hunter2").decode()


@pytest.mark.parametrize("password", ["hunter2", "{}/hunter2", "{}?hunter2", "{}#hunter2"])
def test_no_message_shows_a_password_however_it_is_typed(serve, password):
    server = serve(lambda handler: send(handler, "", 401))

    with pytest.raises(TtftError) as raised:  # some would be read as this very host and port
        explained(f"http://127.0.0.1:{password.format(server.port)}@{server.name}")

    assert "hunter" not in str(raised.value)


def test_a_token_is_read_from_its_file(serve, save):
    server = serve(lambda handler: send(handler, "", 403))

    done = ttft(
        "explain", "--prometheus", server.url, "--prometheus.bearer-token-file", save("t0k\n")
    )

    assert (done.returncode, server.seen[0].headers["Authorization"]) == (1, "Bearer t0k")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give a SOURCE"),
        (["file", "--from", "2h"], "need --prometheus"),
        (["--prometheus", "URL", "--from", "yesterday", "22:00"], "need quotes"),
        (["--prometheus", "URL", "--window", "1h"], "give --from"),
    ],
)
def test_bad_usage_is_named(serve, words, cause):
    server = serve()

    done = CliRunner().invoke(explain, [word.replace("URL", server.url) for word in words])

    assert isinstance(done.exception, ConfigError)
    assert cause in str(done.exception)
    assert not server.seen
