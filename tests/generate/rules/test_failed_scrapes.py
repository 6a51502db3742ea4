"""What is only unseen neither ends an alert, nor starts one, nor changes its verdict."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import HEALTHY, MINUTE, change
from ttft_exporter.config.monitoring import Gateway, Monitoring
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import BURN, NO_REPLICA, STALLED
from ttft_exporter.generate.rules.gateways import HISTOGRAMS

DYNAMO = HISTOGRAMS[Gateway.DYNAMO].name
POOL = {"severity": "critical", "namespace": "prod", "model_name": "llama", "serving_role": "both"}
JUDGED = POOL | {"budget": "default", "vantage": "engine"}
LOST, END = 6 * MINUTE, 10 * MINUTE
ONE_SCRAPE, A_MINUTE = range(LOST, LOST + 15), range(LOST, LOST + MINUTE)
BACKLOG = {"waiting": 40, "slow": 0.01, "overrun": {"prefill": 1}}
STALL = {"state": "stalled", "rate": 0, "waiting": 3}
INCIDENTS = {  # the alert, the engine and the phase
    "burn": (BURN, {"slow": 1}, ["queue"]),
    "backlog": (BURN, BACKLOG, ["queue"]),
    "unsplit": (BURN, {"slow": 1, "overrun": {"queue": 1, "unattributed": 3}}, []),
    "stall": (STALLED, STALL, []),
    "outage": (NO_REPLICA, {"state": "down", "rate": 0}, []),
}


@pytest.fixture
def rules(tmp_path):
    rules = RuleTest(tmp_path, ["ttft-budget", "ttft-kubernetes", "ttft-gateways"])
    rules.monitoring = Monitoring(gateways=(Gateway.DYNAMO,))
    return rules


def fires_throughout(rules, alert):
    evaluations = 'sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[299s]))'
    rules.gives(END, evaluations, {f'alertname="{alert}"': 20})


def only_ever(rules, series, label, values):
    seen = f"group by ({label}) (present_over_time({series}[5m]))"
    rules.gives(END, seen, {f'{label}="{value}"': 1 for value in values})


@pytest.mark.parametrize("is_restart", [False, True], ids=["unscraped", "restarted"])
@pytest.mark.parametrize("scrape", [15, MINUTE])
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_alert_keeps_firing_with_its_phase(rules, incident, scrape, is_restart):
    alert, engine, phases = INCIDENTS[incident]
    rules.scrape, rules.fleet.unscraped = scrape, {"a": A_MINUTE}
    rules.fleet.replica("a", alive=lambda t: not (is_restart and t in A_MINUTE), **engine)

    fires_throughout(rules, alert)
    only_ever(rules, n.GUILTY, "phase", phases)
    rules.run()


@pytest.mark.parametrize("incident", ["backlog", "stall"])
def test_so_it_does_beside_a_healthy_replica_and_says_that_it_is_held(rules, incident):
    alert, engine, phases = INCIDENTS[incident]
    rules.fleet.unscraped = {"a": A_MINUTE}
    rules.fleet.replica("a", **engine)
    rules.fleet.replica("b")

    fires_throughout(rules, alert)
    only_ever(rules, n.GUILTY, "phase", phases)
    held = "llama: it has just recovered, or a scrape has failed. The alert is held for 150s."
    rules.says(LOST + 15, alert, JUDGED if alert == BURN else POOL, description=held)
    rules.run()


@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_alert_ends_soon_after_its_sidecar_is_gone_for_good(rules, incident):
    alert, engine, _ = INCIDENTS[incident]
    rules.fleet.replica(alive=change(True, LOST, False), **engine)

    rules.fires(LOST - 15, alert)
    rules.fires(LOST + 150)
    rules.run()


def test_a_few_long_prompts_do_not_turn_into_full_slots(rules):
    rules.fleet.replica("a", slow=1, waiting=3, running=2, phases=HEALTHY | {"prefill": 0.4})
    rules.fleet.unscraped = {"a": A_MINUTE}

    only_ever(rules, n.QUEUE_CAUSE, "cause", [])
    rules.run()


@pytest.mark.parametrize(("every", "warns"), [(105, True), (10 * MINUTE, False)])
def test_scrapes_that_fail_often_enough_to_hide_an_outage_are_a_warning(tmp_path, every, warns):
    rules = RuleTest(tmp_path, ["ttft-warnings"], only="TTFTSidecarDown")
    rules.fleet.sidecar("a")
    rules.fleet.unscraped = {"a": range(45, 2 * END, every)}

    rules.has_fired(2 * END, *["TTFTSidecarDown"] * warns)
    rules.run()
