"""The first screen beside the alerts, under promtool."""

import json

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.grafana import promtool_query
from harness.simulators.made_up_series import MINUTE, change, workload
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import dashboards
from ttft_exporter.generate.dashboard.standings import Action, Standing
from ttft_exporter.generate.rules.alert import HEADROOM_LOW, NO_REPLICA

BUDGET = dashboards(Monitoring())["ttft-budget"]


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path, step=MINUTE, only=NO_REPLICA)


def query(title, target=0, shown="llama", **chosen):
    return promtool_query(BUDGET, title, target, shown=shown, **chosen)


def reads(rules, minute, standing, **names):
    rules.gives(minute * MINUTE, query("Verdict"), {'model_name="llama"': standing})
    for label, name in names.items():
        title = {"phase": "Guilty phase", "cause": "Cause", "action": "What to do"}[label]
        rules.gives(minute * MINUTE, query(title), {f"{label}={json.dumps(name)}": 1})


def test_pending_pods_are_an_outage_when_the_alert_says_so(rules):
    exists = change(True, 5 * MINUTE, False)
    rules.fleet.replica("a", alive=exists)
    workload(rules.fleet, 1, {"a": exists}, ready=change(1, 5 * MINUTE, 0))

    reads(rules, 4, Standing.WITHIN)
    reads(rules, 6, Standing.NO_REPLICA)
    rules.fires(9 * MINUTE, NO_REPLICA)
    reads(rules, 9, Standing.OUTAGE, action=Action.FIND_REPLICAS)
    rules.run()


@pytest.mark.parametrize(
    ("engine", "standing"),
    [({"rate": 0}, Standing.IDLE), ({"rate": 0, "state": "unreadable"}, Standing.UNREADABLE)],
)
def test_a_model_that_is_not_judged_is_not_called_within_budget(rules, engine, standing):
    rules.fleet.replica(**engine)

    reads(rules, 3, standing)
    rules.run()


def test_a_backlog_that_pages_is_not_called_within_budget(rules):
    rules.step = 15
    rules.fleet.replica("a", waiting=40)
    documents = rules.fleet.replica("c", model="sized", waiting=40, budget=15, name="documents")
    documents.judge(rate=0, name="chat", target=0.99)

    reads(rules, 3, Standing.QUEUED, phase="queue", cause="none", action="queue")
    rules.gives(
        3 * MINUTE, query("Verdict", shown="sized"), {'model_name="sized"': Standing.WITHIN}
    )
    rules.run()


def test_the_phase_cause_and_action_are_the_sidecars_as_in_an_alert(rules):
    replica = rules.fleet.replica(slow=1, overrun={"queue": 3, "prefill": 1})
    replica.says("prefill", "longer_prompts", 'Trim "$1" of them.')

    reads(
        rules,
        3,
        Standing.OVER,
        phase="prefill",
        cause="longer_prompts",
        action='Trim "$1" of them.',
    )
    rules.run()


def test_the_replica_that_the_alert_blames_is_named(rules):
    rules.fleet.replica("a", slow=0.02)
    rules.fleet.replica("b", slow=0.8).says("queue", advice="Add replicas or shed load.")

    reads(rules, 4, Standing.OVER, action=Action.ONE_REPLICA)
    rules.gives(4 * MINUTE, f"sum by (where) ({query('Replica to blame')})", {'where="b"': 0.8})
    rules.run()


def test_clients_that_gave_up_are_counted(rules):
    gave_up = change(0, 10 * MINUTE, 2, until=12 * MINUTE)
    for pod in "ab":
        rules.fleet.replica(pod).counter(c.REQUESTS, gave_up, outcome="abandoned")

    rules.scrape = 15
    for minute, target, count in ((13, 0, 480), (20, 0, 0), (20, 1, 480)):
        error = f"abs({query('Clients that gave up', target)} - {count})"
        rules.gives(minute * MINUTE, f"{error} <= bool {0.06 * count}", {"": 1})
    rules.run()


def test_low_headroom_is_a_verdict_of_its_own(rules):
    rules.fleet.replica().counter(c.ARRIVALS, 9).gauge(c.CAPACITY, 10)
    rules.only = HEADROOM_LOW

    rules.fires(9 * MINUTE, HEADROOM_LOW)
    reads(rules, 9, Standing.LOW_HEADROOM, action=Action.ADD_HEADROOM)
    rules.run()
