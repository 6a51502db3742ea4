"""The gateway's vantage, under promtool."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import HEALTHY, MINUTE, change, gateway
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Gateway, Monitoring
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.gateways import HISTOGRAMS, groups
from ttft_exporter.generate.rules.promql import Grouping

POOL = {"severity": "critical", "namespace": "prod", "model_name": "llama", "serving_role": "both"}
LOST, END = 6 * MINUTE, 10 * MINUTE
ONE_SCRAPE, A_MINUTE = range(LOST, LOST + 15), range(LOST, LOST + MINUTE)
JUDGED = POOL | {"budget": "default", "vantage": "gateway"}
DYNAMO = HISTOGRAMS[Gateway.DYNAMO].name
AT_THE_GATEWAY = '{vantage="gateway"}'


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path)


def only_ever(rules, series, label, values):
    seen = f"group by ({label}) (present_over_time({series}[5m]))"
    rules.gives(END, seen, {f'{label}="{value}"': 1 for value in values})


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


def test_the_rules_are_short_and_each_has_a_comment():
    for group in groups(Grouping(Monitoring(selector='job="ttft"'))):
        assert len(group["rules"]) <= 20
        for rule in group["rules"]:
            assert len(rule["expr"]) <= 1000, rule["record"]
            assert rule.comment, rule["record"]


def behind_dynamo(rules, seconds, model="llama", **engine):
    """Its bounds are 0.5, 1, 2.5, 5 and 10 s, so none is at the 2 s budget."""
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,), interval=rules.step)
    replica = rules.fleet.replica(model, model=model, **engine)
    gateway(rules.fleet, DYNAMO, {"model": model}, 5, seconds)
    return replica


@pytest.mark.parametrize(
    ("interval", "seconds", "within"), [(15, 4, 150), (15, 2.2, 165), (60, 4, 240)]
)
def test_a_slow_gateway_pages_soon_and_is_named(tmp_path, interval, seconds, within):
    rules = RuleTest(tmp_path, step=interval)
    behind_dynamo(rules, change([0.3], 6 * MINUTE, [seconds]))

    rules.only = "TTFTBudgetBurn"
    rules.fires(6 * MINUTE)
    rules.says(6 * MINUTE + within, "TTFTBudgetBurn", JUDGED, phase="gateway")
    rules.run()


def test_neither_a_burst_nor_a_service_just_within_budget_pages(rules):
    rules.only = "TTFTBudgetBurn"
    behind_dynamo(rules, change([0.3], 4 * MINUTE, [8], until=4 * MINUTE + 30), "burst")
    behind_dynamo(rules, [1.99], "close")
    behind_dynamo(rules, [1.9] * 49 + [120], "a-few-wait-for-minutes")
    behind_dynamo(rules, [2] * 19 + [2.5], "worst-case-at-its-target")

    rules.has_fired(END)
    rules.gives(END, f"count(max_over_time({n.BREACH_NOW}{AT_THE_GATEWAY}[10m]) == 5)", {"": 1})
    rules.run()


ESTIMATES = {  # TTFTs, the engines' share, and the certain and estimated shares at the gateway
    "just-within": ([1.9], 0, 0, 0),
    "just-over": ([2.2], 0, 0, 1),
    "two-peaks": ([0.45] * 6 + [2.3] * 4, 0, 0, 0.4),
    "over-the-next-bound": ([0.3, 4], 0, 0.5, 0.5),
    "a-long-tail": ([1.9] * 9 + [9], 0, 0.1, 0.1),
    "slow-engines": ([1.5, 1.5, 1.5, 2.1], 0.25, 0, 0.25),
    "engines-that-the-buckets-deny": ([0.9], 0.25, 0, 0),
}


@pytest.mark.parametrize("interval", [15, 60])
def test_the_estimate_is_near_the_truth_where_no_bound_is_at_the_budget(tmp_path, interval):
    rules = RuleTest(tmp_path, step=interval)
    for model, (seconds, slow, *_) in ESTIMATES.items():
        behind_dynamo(rules, seconds, model, slow=slow)

    for series, column in ((n.CERTAIN_RATE, 2), (n.BREACH_RATE, 3), (n.BREACH_NOW, 3)):
        shares = {f'model_name="{model}"': case[column] for model, case in ESTIMATES.items()}
        rules.gives(6 * MINUTE, f"sum by (model_name) ({series}{AT_THE_GATEWAY}) / 5", shares)
    rules.run()


def test_breaches_are_unknown_if_the_budget_is_above_every_bound(rules):
    behind_dynamo(rules, [60], budget=15)

    judged, breaches = (name + AT_THE_GATEWAY for name in (n.JUDGED_RATE, n.BREACH_RATE))
    rules.check_sums(2 * MINUTE, {n.GATEWAY_RATE: 5, judged: None, breaches: None})


def test_page_at_is_the_budgets_own_and_outlives_the_sidecars(rules):
    replica = behind_dynamo(rules, [0.3], alive=change(True, MINUTE, False))
    replica.gauge(c.BUDGET_PAGE_AT, 0.4)

    rules.check_sums(3 * MINUTE, {n.PAGE_AT + AT_THE_GATEWAY: 0.4})


def test_a_gap_is_unknown_if_negative_or_over_other_requests(rules):
    for model, rate, seconds in (("negative", 5, 0.1), ("retried", 2, 1)):
        rules.fleet.replica(model, model=model)
        gateway(rules.fleet, DYNAMO, {"model": model}, rate, [seconds])

    rules.check_sums(3 * MINUTE, {n.GATEWAY_PHASE_MEAN: None, f"count({n.GATEWAY_MEAN})": 2})


def test_a_bound_is_read_under_either_spelling_and_across_an_upgrade(rules):
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,))
    rules.fleet.replica(budget=1)

    def spell(bound, t):
        return f"{bound:g}" if t < 4 * MINUTE else str(float(bound))

    gateway(rules.fleet, DYNAMO, {"model": "llama"}, 5, [0.8] * 49 + [2], spell)
    ratio = n.certain_ratio("1m") + AT_THE_GATEWAY

    rules.gives(3 * MINUTE, f"sum({ratio})", {"": 0.02})
    rules.check_sums(9 * MINUTE, {ratio: 0.02, f"max_over_time({ratio}[9m])": 0.02})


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
    # 30 requests of 240 waited a minute each. Prometheus 3's rate() is up to a quarter too low
    # for a counter that starts near zero, as this sum does.
    booked = f"sum by (phase) (round(15 * sum_over_time({n.GATEWAY_PHASE_RATE}[5m]), 50))"
    rules.gives(ready + 135, f"({booked} > 0 <= 1800) >= bool 1350", {'phase="cold_start"': 1})
    rules.check_sums(ready + 135, {f"round({n.COLD_START_SHARE}, 0.05)": 0.15})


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


@pytest.mark.parametrize("gap", [ONE_SCRAPE, A_MINUTE], ids=["one scrape", "a minute"])
@pytest.mark.parametrize("peer", [None, "starting", "down", "sleeping"])
def test_an_unscraped_replica_behind_a_busy_gateway_is_no_cold_start(rules, gap, peer):
    rules.fleet.replica("a")
    if peer:
        rules.fleet.replica("b", state=peer, rate=0)
    rules.fleet.unscraped = {"a": gap}
    gateway(rules.fleet, DYNAMO, {"model": "llama"}, 5, [4])

    only_ever(rules, n.GATEWAY_PHASE_RATE, "phase", ["gateway"])
    rules.gives(END, f"sum({n.COLD_START_SHARE})", {"": 0})
    rules.run()


def test_nor_is_one_whose_series_are_only_missing(rules):
    rules.fleet.replica(alive=lambda t: t not in A_MINUTE)
    gateway(rules.fleet, DYNAMO, {"model": "llama"}, 5, [4])

    only_ever(rules, n.GATEWAY_PHASE_RATE, "phase", ["gateway"])
    rules.run()


def test_a_slow_replica_that_is_unscraped_does_not_get_the_gateway_blamed(rules):
    rules.fleet.replica("a", rate=45)
    rules.fleet.replica("b", rate=5, slow=1, phases=HEALTHY | {"queue": 20})
    rules.fleet.unscraped = {"b": range(2 * MINUTE, 2 * END)}
    gateway(rules.fleet, DYNAMO, {"model": "llama"}, 50, [0.2] * 9 + [20.16])

    only_ever(rules, n.GUILTY + '{vantage="gateway"}', "phase", [])
    rules.run()
