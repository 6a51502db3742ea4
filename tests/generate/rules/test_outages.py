"""Stalls, outages and pods, under promtool."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import MINUTE, MadeUpSeries, change, value_at, workload
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import NO_REPLICA, STALLED

POOL = {"severity": "critical", "namespace": "prod", "model_name": "llama", "serving_role": "both"}
LOST, END = 6 * MINUTE, 10 * MINUTE
A_MINUTE = range(LOST, LOST + MINUTE)
IN_TIME = 165  # with Alertmanager's 15 s of grouping, three minutes
BEGINS = 5 * MINUTE
STALL = {"state": "stalled", "rate": 0, "waiting": 3}
INCIDENTS = {"stall": (STALLED, STALL), "outage": (NO_REPLICA, {"state": "down", "rate": 0})}


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path, ["ttft-budget", "ttft-kubernetes"])


def fires_throughout(rules, alert):
    evaluations = 'sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[299s]))'
    rules.gives(END, evaluations, {f'alertname="{alert}"': 20})


@pytest.mark.parametrize("is_restart", [False, True], ids=["unscraped", "restarted"])
@pytest.mark.parametrize("scrape", [15, MINUTE])
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_alert_keeps_firing(rules, incident, scrape, is_restart):
    alert, engine = INCIDENTS[incident]
    rules.scrape, rules.fleet.unscraped = scrape, {"a": A_MINUTE}
    rules.fleet.replica("a", alive=lambda t: not (is_restart and t in A_MINUTE), **engine)

    fires_throughout(rules, alert)
    rules.run()


@pytest.mark.parametrize("is_over", [False, True], ids=["unscraped", "recovered"])
def test_a_stall_that_is_no_longer_seen_is_told_in_the_past(rules, is_over):
    rules.fleet.unscraped = {} if is_over else {"a": A_MINUTE}
    state = change("stalled", LOST, "ready", until=LOST + MINUTE)
    rules.fleet.replica("a", **STALL | {"state": state})
    rules.fleet.replica("b")

    fires_throughout(rules, STALLED)
    rules.says(
        LOST + 15,
        STALLED,
        POOL,
        summary="An engine was stalled.",
        description="llama: engine at a stalled. That has ended, or a scrape has failed; this "
        "alert resolves within 150s.",
        replica="a:10076/engine",
    )
    rules.run()


def test_so_is_an_outage(rules):
    rules.fleet.replica(alive=change(True, LOST, False), state="down", rate=0)

    described = (
        "llama: no replica was ready. Its pods are gone, or cannot be scraped; this alert "
        "resolves within 150s."
    )
    rules.says(LOST + 15, NO_REPLICA, POOL, description=described)
    rules.run()


@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_alert_ends_soon_after_its_sidecar_is_gone_for_good(rules, incident):
    alert, engine = INCIDENTS[incident]
    rules.fleet.replica(alive=change(True, LOST, False), **engine)

    rules.fires(LOST - 15, alert)
    rules.fires(LOST + 150)
    rules.run()


def test_a_silent_stall_pages_once_and_names_the_replica(rules):
    rules.fleet.replica("a", rate=0.1)
    rules.fleet.replica(
        "b",
        rate=change(5, BEGINS, 0),
        waiting=change(0, BEGINS, 3),
        state=change("ready", BEGINS + 15, "stalled"),
    )

    rules.says(
        BEGINS + 90,
        STALLED,
        POOL,
        description="llama: 1 of 2 replicas stalled: engine at b. Requests are in the engine and "
        "no token is coming, though /health may say 200.",
        summary="An engine is stalled: requests are in it and no token is coming.",
        cause="stall",
        replica="b:10076/engine",
    )
    rules.has_fired(BEGINS + 5 * MINUTE, STALLED)
    rules.run()


@pytest.mark.parametrize("state", ["down", "starting"])
def test_losing_the_last_replica_pages_until_one_is_back(rules, state):
    back = BEGINS + 8 * MINUTE
    rules.fleet.replica(state=change("ready", BEGINS, state, back), rate=change(5, BEGINS, 0, back))

    described = f"llama: no replica is ready. 1 is {state}."
    rules.says(BEGINS + IN_TIME, NO_REPLICA, POOL, description=described)
    rules.fires(back - 15, NO_REPLICA)
    rules.fires(back + 15)
    rules.run()


def test_a_rolling_restart_sleep_and_a_new_replica_that_never_starts_page_nobody(rules):
    rules.fleet.replica("old", alive=change(True, 240, False), state=change("ready", 210, "down"))
    rules.fleet.replica(
        "new", alive=change(False, 60, True), state=change("starting", 180, "ready")
    )
    rules.fleet.replica("broken", model=None, state="starting")
    rules.fleet.replica("asleep", model="other", state="sleeping", rate=0)

    rules.has_fired(12 * MINUTE)
    rules.run()


def test_an_engine_that_never_answered_pages_after_ten_minutes(rules):
    rules.fleet.replica(model=None, state="starting")

    rules.has_fired(9 * MINUTE)
    rules.says(
        11 * MINUTE,
        NO_REPLICA,
        {"severity": "critical", "namespace": "prod"},
        description="An unnamed model: no replica is ready. 1 is starting.",
    )
    rules.run()


def test_scaling_to_zero_and_back_pages_nobody(rules):
    gone, wanted, ready = 3 * MINUTE, 10 * MINUTE, 16 * MINUTE
    pods = {"a": change(True, gone, False), "b": change(False, wanted, True)}
    workload(rules.fleet, change(1, gone - 30, 0, until=wanted), pods)
    rules.fleet.replica("a", alive=pods["a"], state=change("ready", gone - 30, "down"))
    rules.fleet.replica(
        "b", alive=pods["b"], state=change("starting", ready, "ready"), rate=change(0, ready, 5)
    )

    rules.has_fired(ready + MINUTE)
    rules.run()


def test_a_start_from_zero_soon_after_the_last_request_still_gets_ten_minutes(rules):
    gone, wanted = 4 * MINUTE, 5 * MINUTE
    pods = {"a": change(True, gone, False), "b": change(False, wanted, True)}
    workload(rules.fleet, change(1, gone, 0, until=wanted), pods)
    rules.fleet.replica("a", alive=pods["a"], rate=change(5, gone - MINUTE, 0))
    rules.fleet.replica("b", alive=pods["b"], state="starting", rate=0)

    rules.has_fired(wanted + 9 * MINUTE)
    rules.fires(wanted + 11 * MINUTE, NO_REPLICA)
    rules.run()


@pytest.mark.parametrize("successor", [False, True], ids=["unseen", "seen to be starting"])
def test_ready_pods_whose_sidecars_are_gone_are_no_outage(rules, successor):
    workload(rules.fleet, 1, {"a": True}, ready=1)
    rules.fleet.replica("a", alive=change(True, BEGINS, False))
    if successor:  # with no readiness probe, Kubernetes calls it ready
        rules.fleet.replica("b", alive=change(False, BEGINS, True), model=None, state="starting")

    rules.has_fired(BEGINS + 11 * MINUTE, *[NO_REPLICA] * successor)
    rules.run()


def test_a_wanted_replica_that_has_no_pod_pages(rules):
    exists = change(True, BEGINS, False)
    # Kubernetes takes a while to notice that a node has died.
    workload(rules.fleet, 2, {"a": exists}, ready=change(1, BEGINS + 75, 0))
    rules.fleet.replica("a", alive=exists)

    described = "llama: no replica is ready. Kubernetes asks for 2."
    rules.says(BEGINS + IN_TIME, NO_REPLICA, POOL, description=described)
    rules.fires(BEGINS + 10 * MINUTE, NO_REPLICA)
    rules.run()


def test_a_stall_outlasts_a_new_sidecars_first_look(rules):
    rules.fleet.replica(**STALL | {"state": change("stalled", LOST, "ready", until=LOST + 15)})

    fires_throughout(rules, STALLED)
    rules.run()


def test_an_unnamed_models_alert_ends_as_soon_as_it_answers(rules):
    ready = 12 * MINUTE
    rules.fleet.replica("a", model=None, state="starting", alive=change(True, ready, False))
    rules.fleet.replica("b", alive=change(False, ready, True))

    rules.fires(ready - 15, NO_REPLICA)
    rules.fires(ready + 15)
    rules.run()


@pytest.mark.parametrize("unseen", ["kube-state-metrics", "b"])
def test_an_outage_outlasts_a_failed_scrape_of_kubernetes_or_of_a_successor(rules, unseen):
    exists, has_successor = change(True, MINUTE, False), unseen == "b"
    # With no readiness probe, Kubernetes calls the successor ready.
    workload(rules.fleet, 1, {"a": exists}, ready=change(1, MINUTE, int(has_successor)))
    rules.fleet.replica("a", alive=exists)
    if has_successor:
        rules.fleet.replica("b", alive=change(False, MINUTE, True), model=None, state="starting")
    rules.fleet.unscraped = {unseen: A_MINUTE}

    fires_throughout(rules, NO_REPLICA)
    rules.run()


@pytest.mark.parametrize("available", [1, 0])
def test_kubernetes_says_whether_an_unscraped_replica_still_serves(rules, available):
    workload(rules.fleet, 2, {"a": True, "b": True}, ready=change(1, LOST + 75, available))
    rules.fleet.replica("a")
    rules.fleet.replica("b", state="starting", rate=0)
    rules.fleet.unscraped = {"a": range(LOST, 2 * END)}

    rules.fires(LOST + 135, *[NO_REPLICA] * (1 - available))
    rules.has_fired(END + 5 * MINUTE, *[NO_REPLICA] * (1 - available))
    rules.run()


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_pods_start_counts_the_image_pull_once_beside_a_native_sidecar(rules, restarts):
    # The sidecar began at 1032 and timed the engine from its own first poll, the pull included.
    sidecar = rules.fleet.replica("a").gauge(c.LAST_COLD_START, 168).gauge(c.READY_AT, 1200)
    for pod in ("a", "not-an-engine"):
        labels = {"namespace": "prod", "pod": pod, "uid": "1"}
        for metric, at in (
            ("created", 1000),
            ("status_scheduled_time", 1030),
            ("status_initialized_time", 1033),
        ):
            rules.fleet.gauge(f"kube_pod_{metric}", labels, at)
        for container, at in (("engine", 1123), ("proxy", 1040)):
            of = labels | {"container": container}
            rules.fleet.gauge("kube_pod_container_state_started", of, at)
            rules.fleet.gauge("kube_pod_container_status_restarts_total", of, restarts)
    sidecar.gauge(c.ENGINE_INFO, 1, model_name="a-second-model", engine="vllm")
    steps = {"scheduling": 30, "init": 3} | ({} if restarts else {"image_pull": 90, "engine": 77})

    rules.gives(
        MINUTE, f"sum by (step) ({n.POD_START_STEP})", {f'step="{k}"': v for k, v in steps.items()}
    )
    rules.run()


def test_a_deleted_deployment_is_forgotten(rules):
    exists = change(True, 2 * MINUTE, False)
    rules.fleet.replica("a", alive=exists)
    workload(rules.fleet, change(3, 4 * MINUTE, None), {"a": exists})

    rules.gives(3 * MINUTE, f"sum({n.WANTED})", {"": 3})
    rules.check_sums(5 * MINUTE, {n.WANTED: None, n.WORKLOAD: None})


def test_a_replaced_model_does_not_come_back_with_an_outage(rules):
    pods = {"a": change(True, 2 * MINUTE, False), "b": change(False, 2 * MINUTE, True, BEGINS)}
    workload(rules.fleet, 1, pods)
    rules.fleet.replica("a", model="old", alive=pods["a"])
    rules.fleet.replica("b", alive=pods["b"])

    rules.gives(END, f"sum by (model_name) ({n.WANTED})", {'model_name="llama"': 1})
    rules.run()


@pytest.mark.parametrize("available", [None, 1, 0])
def test_an_unreadable_replica_is_an_outage_only_if_kubernetes_says_so(rules, available):
    workload(rules.fleet, 1, {"a": True}, ready=change(1, BEGINS, available))
    rules.fleet.replica("a", state=change("ready", BEGINS, "unreadable"))

    rules.fires(BEGINS + IN_TIME, *[NO_REPLICA] * (available == 0))
    rules.run()


def watched(rules, target, alive=True, **engine):
    """As the chart's watcher gives a replica: by its address, and with no `pod`."""
    for series, value in MadeUpSeries().replica("w", alive=alive, **engine).fleet.series.items():
        own = series.replace(',pod="w"', "").replace('"engine"', f'"{target}"')
        rules.fleet.series[own] = value


def pod_at(rules, pod, address, exists=True):
    labels = {"job": "kube-state-metrics", "namespace": "prod", "pod": pod, "pod_ip": address}
    rules.fleet.gauge("kube_pod_info", labels, lambda t: value_at(exists, t) or None)


def test_a_watched_address_is_a_workloads_only_where_one_live_pod_has_it(rules):
    cases = {  # the target, and the addresses of the model's pod and of a stranger
        "plain": ("10.0.0.1:8000", "10.0.0.1", "10.0.0.11"),
        "named": ("chat/10.0.0.2:8000/llm", "10.0.0.2", None),
        "ipv6": ("[fd00::3]:8000", "fd00::3", None),
        "evicted": ("10.0.0.4:8000", "10.0.0.4", "10.0.0.4"),
        "host-network": ("10.0.0.5:8000", "10.0.0.5", "10.0.0.5"),
        "no-address": ("llama.prod:8000", "", None),
        "down": ("10.0.0.6:8000", None, "10.0.0.6"),  # its address has gone to another pod
    }
    for name, (target, *addresses) in cases.items():
        watched(rules, target, model=name, state="down" if name == "down" else "ready")
        for pod, address in zip((name, f"{name}-stranger"), addresses, strict=True):
            if address is not None:
                workload(rules.fleet, 1, {pod: True}, name=pod)
                pod_at(rules, pod, address)
    ended = {"namespace": "prod", "pod": "evicted-stranger", "phase": "Failed"}
    rules.fleet.gauge("kube_pod_status_phase", ended, 1)

    found = {f'model_name="{x}",workload="{x}"': 1 for x in ("plain", "named", "ipv6", "evicted")}
    rules.gives(MINUTE, f"sum by (model_name, workload) ({n.WORKLOAD})", found)
    rules.run()


@pytest.mark.parametrize("every", [15, 30, MINUTE])
def test_at_any_interval_a_lost_model_pages_once_and_a_scaled_down_one_never(rules, every):
    """Neither has had a request, and each is `down` only until DNS forgets it."""
    rules.step = rules.scrape = every
    rules.monitoring = Monitoring(interval=every)
    exists, listed = change(True, BEGINS, False), change(True, BEGINS + 30, False)
    for index, (name, wanted) in enumerate((("llama", 1), ("night", change(1, BEGINS, 0)))):
        workload(rules.fleet, wanted, {name: exists}, name=name, ready=change(1, BEGINS, 0))
        pod_at(rules, name, f"10.0.0.{index}", exists)
        state = change("ready", BEGINS, "down")
        watched(rules, f"10.0.0.{index}:8000", listed, model=name, state=state, rate=0)

    fired = 'sum by (model_name) (count_over_time(ALERTS{alertstate="firing"}[20m]))'
    rules.gives(BEGINS + 12 * MINUTE, fired, {'model_name="llama"': 10 * MINUTE // every + 1})
    rules.run()


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_service_with_no_address_is_no_warning_while_it_is_scaled_to_zero(tmp_path, wanted):
    rules, exists = RuleTest(tmp_path, only="TTFTSourceDown"), change(True, MINUTE, False)
    workload(rules.fleet, change(1, MINUTE, wanted), {"a": exists})
    rules.fleet.replica("a", alive=exists)
    rules.fleet.sidecar("w").gauge(c.SOURCE_UP, change(1, MINUTE, 0), target="llama", source="dns")

    rules.has_fired(13 * MINUTE, *["TTFTSourceDown"] * wanted)
    rules.run()
