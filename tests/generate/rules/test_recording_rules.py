"""What the recorded series hold, under promtool."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import MINUTE, change, gateway, workload
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Gateway, Monitoring
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.gateways import HISTOGRAMS

DYNAMO = HISTOGRAMS[Gateway.DYNAMO].name
AT_THE_GATEWAY = '{vantage="gateway"}'
JUDGED = {
    "severity": "critical",
    "namespace": "prod",
    "model_name": "llama",
    "serving_role": "both",
    "budget": "default",
    "vantage": "gateway",
}


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path)


def expect(rules, at, values):
    for series, value in values.items():
        rules.gives(at, f"sum({series})", {} if value is None else {"": value})
    rules.run()


def test_replicas_are_weighted_by_their_traffic_and_places_kept_apart(rules):
    for pod, rate, queue in (("a", 9, 0.1), ("b", 1, 1.1)):
        replica = rules.fleet.replica(
            pod, rate=rate, phases={"queue": queue, "prefill": 0.3}, slow=queue > 1
        )
        for le, share in (("0.5", queue < 1), ("1.5", 1), ("+Inf", 1)):
            replica.counter(c.FIRST_TOKEN, rate * share, "_bucket", le=le)
        replica.counter(c.PROMPT_TOKENS, 100 * rate, source="computed")
        replica.counter(c.PROMPT_TOKENS, 500, source="local_cache")
        replica.counter(c.OUTPUT_TOKENS, 20 * rate)
        replica.counter(c.TAIL_REQUESTS, rate * (queue > 1), over="1")
        replica.counter(c.TAIL_PHASE_SECONDS, rate * queue * (queue > 1), over="1", phase="queue")
    rules.fleet.replica("a", labels={"cluster": "other"}, phases={"queue": 7})
    rules.fleet.replica("c", role="decode", phases={"queue": 9})
    here = 'cluster="", serving_role="both"'

    expect(
        rules,
        6 * MINUTE,
        {
            f'{n.PHASE_MEAN}{{{here}, phase="queue"}}': 0.2,
            f'{n.PHASE_MEAN}{{cluster="other"}}': 7,
            f'{n.PHASE_MEAN}{{serving_role="decode"}}': 9,
            f"{n.TTFT_MEAN}{{{here}}}": 0.5,
            f'{n.TTFT_QUANTILE}{{quantile="0.95"}}': 1,
            n.TAIL_PHASE_MEAN: 1.1,
            n.HIT_RATIO: 0.5,
            n.OUTPUT_TOKEN_RATE: 200,
            f"{n.certain_ratio('5m')}{{{here}}}": 0.1,
            f"{n.JUDGED_COUNT}{{{here}}}": 3150,  # this Prometheus's ranges include both edges
        },
    )


def test_an_idle_model_has_no_means_rather_than_zeros(rules):
    rules.fleet.replica(rate=0).counter(c.FIRST_TOKEN, 0, "_bucket", le="+Inf")

    unknown = (n.PHASE_MEAN, n.TTFT_MEAN, n.TTFT_QUANTILE, n.GUILTY, n.ERROR_BUDGET_LEFT)
    expect(rules, 2 * MINUTE, dict.fromkeys(unknown) | {n.JUDGED_RATE: 0})


def test_the_error_budget_is_weighted_by_traffic_and_outlives_its_replicas(rules):
    quiet, busy = change(0, MINUTE, 1, until=11 * MINUTE), change(0, 11 * MINUTE, 99, 21 * MINUTE)
    rules.fleet.replica("a", rate=quiet, slow=1, alive=change(True, 13 * MINUTE, False))
    rules.fleet.replica("b", rate=busy, alive=change(True, 23 * MINUTE, False))

    expect(rules, 35 * MINUTE, {f"round({n.ERROR_BUDGET_LEFT}, 0.01)": 0.8})


def test_each_gateway_gives_its_vantage(rules):
    for kind, histogram in HISTOGRAMS.items():
        rules.fleet.replica(kind, model=kind)
        labels = {histogram.model_label: kind, "streaming": "true"}
        # 2.2 s is over the budget too, but no bucket can say so.
        gateway(rules.fleet, histogram.name, labels, 5, [0.3, 0.3, 2.2, 4])
    whole_responses = {"target_model_name": Gateway.LLM_D, "streaming": "false"}
    gateway(rules.fleet, HISTOGRAMS[Gateway.LLM_D].name, whole_responses, 5, [30])
    gateway(rules.fleet, DYNAMO, {"model": Gateway.LITELLM}, 5, [30])  # behind the first listed
    gateway(rules.fleet, DYNAMO, {"model": "has-no-sidecar"}, 5, [30])

    for series, value in (
        (n.certain_ratio("5m") + AT_THE_GATEWAY, 0.25),
        (n.GATEWAY_PHASE_MEAN, 1.5),
    ):
        values = {f'model_name="{kind}"': value for kind in Gateway}
        rules.gives(7 * MINUTE, f"sum by (model_name) ({series})", values)
    rules.run()


def test_a_slow_gateway_pages_within_three_minutes_and_is_named(rules):
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,))
    rules.fleet.replica()
    gateway(rules.fleet, DYNAMO, {"model": "llama"}, 5, change([0.3], 5 * MINUTE, [4]))

    rules.says(5 * MINUTE + 165, "TTFTBudgetBurn", JUDGED, phase="gateway")
    rules.run()


def test_a_gap_is_unknown_if_negative_or_over_other_requests(rules):
    for model, rate, seconds in (("negative", 5, 0.1), ("retried", 2, 1)):
        rules.fleet.replica(model, model=model)
        gateway(rules.fleet, DYNAMO, {"model": model}, rate, [seconds])

    expect(rules, 3 * MINUTE, {n.GATEWAY_PHASE_MEAN: None, f"count({n.GATEWAY_MEAN})": 2})


def test_a_bound_is_read_under_either_spelling_and_across_an_upgrade(rules):
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,))
    rules.fleet.replica(budget=1)

    def spell(bound, t):
        return f"{bound:g}" if t < 4 * MINUTE else str(float(bound))

    gateway(rules.fleet, DYNAMO, {"model": "llama"}, 5, [0.8] * 49 + [2], spell)
    ratio = n.certain_ratio("1m") + AT_THE_GATEWAY

    rules.gives(3 * MINUTE, f"sum({ratio})", {"": 0.02})
    expect(rules, 9 * MINUTE, {ratio: 0.02, f"max_over_time({ratio}[9m])": 0.02})


def test_the_wait_for_a_replica_from_zero_is_cold_start_and_not_the_gateways(rules):
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,))
    idle, gone, ready = 2 * MINUTE, 3 * MINUTE, 10 * MINUTE
    before, after = change(1, idle, 0), change(0, ready + 15, 1)
    rules.fleet.replica("a", rate=before, alive=change(True, gone, False))
    state = change("starting", ready, "ready")
    rules.fleet.replica("b", rate=after, alive=change(False, ready - MINUTE, True), state=state)
    seconds = change([0.2], ready + 15, [60.2], until=ready + 45)
    gateway(rules.fleet, DYNAMO, {"model": "llama"}, lambda t: before(t) + after(t), seconds)

    rules.gives(ready - 2 * MINUTE, f"sum({n.BUDGET}{AT_THE_GATEWAY})", {"": 2})
    # 30 requests of 240 waited a minute each.
    booked = f"sum by (phase) (round(15 * sum_over_time({n.GATEWAY_PHASE_RATE}[5m]), 50))"
    rules.gives(ready + 135, booked, {'phase="cold_start"': 1800})
    expect(rules, ready + 135, {f"round({n.COLD_START_SHARE}, 0.05)": 0.15})


@pytest.mark.parametrize("state", ["starting", "sleeping", "down"])
def test_a_short_wait_for_a_replica_that_is_seen_not_to_be_ready_is_cold_start(rules, state):
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,))
    away, back = 6 * MINUTE, 6 * MINUTE + 30
    rate = change(5, away, 0, until=back)
    rules.fleet.replica(rate=rate, state=change("ready", away, state, until=back))
    gateway(rules.fleet, DYNAMO, {"model": "llama"}, rate, change([0.2], back, [15], back + 15))

    rules.gives(back + 30, f"group by (phase) ({n.GATEWAY_PHASE_RATE})", {'phase="cold_start"': 1})
    rules.run()


def test_a_quick_replacement_whose_model_is_not_yet_known_is_cold_start(rules):
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,))
    gone, ready = 6 * MINUTE, 6 * MINUTE + 45
    rules.fleet.replica("a", alive=change(True, gone, False))
    rules.fleet.replica("b", model=None, state="starting", alive=change(False, gone, True, ready))
    rules.fleet.replica("b-ready", alive=change(False, ready, True))
    rate, seconds = change(5, gone, 0, until=ready), change([0.2], ready, [25], until=ready + 15)
    gateway(rules.fleet, DYNAMO, {"model": "llama"}, rate, seconds)

    rules.gives(ready + 30, f"group by (phase) ({n.GATEWAY_PHASE_RATE})", {'phase="cold_start"': 1})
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
    expect(rules, 5 * MINUTE, {n.WANTED: None, n.WORKLOAD: None})
