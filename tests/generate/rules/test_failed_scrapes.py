"""What is only unseen neither ends an alert, nor starts one, nor changes its verdict."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import MINUTE, change
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import BURN

LOST, END = 6 * MINUTE, 10 * MINUTE
A_MINUTE = range(LOST, LOST + MINUTE)
INCIDENTS = {  # the engine, its sidecar's verdict and the phase
    "burn": ({"slow": 1}, None, ["queue"]),
    "backlog": ({"waiting": 40, "slow": 0.01, "overrun": {"prefill": 1}}, None, ["queue"]),
    "unsplit": ({"slow": 1, "overrun": {"queue": 1, "unattributed": 3}}, None, []),
    "verdict": ({"slow": 1, "overrun": {"prefill": 1}}, "queue", ["queue"]),
}


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path, ["ttft-budget"])


def add(rules, incident, **settings):
    engine, verdict, _ = INCIDENTS[incident]
    replica = rules.fleet.replica("a", **engine, **settings)
    if verdict:
        replica.says(verdict)


def fires_throughout_with_its_phase(rules, incident):
    evaluations = 'sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[299s]))'
    rules.gives(END, evaluations, {f'alertname="{BURN}"': 20})
    seen = f"group by (phase) (present_over_time({n.GUILTY}[5m]))"
    rules.gives(END, seen, {f'phase="{phase}"': 1 for phase in INCIDENTS[incident][2]})
    rules.run()


@pytest.mark.parametrize("is_restart", [False, True], ids=["unscraped", "restarted"])
@pytest.mark.parametrize("scrape", [15, MINUTE])
@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_alert_keeps_firing_with_its_phase(rules, incident, scrape, is_restart):
    rules.scrape, rules.fleet.unscraped = scrape, {"a": A_MINUTE}
    add(rules, incident, alive=lambda t: not (is_restart and t in A_MINUTE))

    fires_throughout_with_its_phase(rules, incident)


@pytest.mark.parametrize("incident", ["backlog", "verdict"])
def test_so_it_does_beside_a_healthy_replica(rules, incident):
    rules.fleet.unscraped = {"a": A_MINUTE}
    add(rules, incident, rate=20 if incident == "verdict" else 3)
    rules.fleet.replica("b")

    fires_throughout_with_its_phase(rules, incident)


def test_one_failed_scrape_in_five_does_not_keep_it_from_firing(rules):
    rules.fleet.unscraped = {"a": range(45, END, 75)}
    add(rules, "burn")

    rules.fires(3 * MINUTE, BURN)
    rules.run()


@pytest.mark.parametrize("incident", INCIDENTS)
def test_an_alert_ends_after_its_sidecar_is_gone_for_good(rules, incident):
    add(rules, incident, alive=change(True, LOST, False))

    rules.fires(LOST - 15, BURN)
    rules.fires(LOST + 6 * MINUTE)
    rules.run()


@pytest.mark.parametrize(("every", "warns"), [(105, True), (10 * MINUTE, False)])
def test_scrapes_that_fail_often_enough_to_hide_an_outage_are_a_warning(tmp_path, every, warns):
    rules = RuleTest(tmp_path, ["ttft-warnings"], only="TTFTSidecarDown")
    rules.fleet.sidecar("a")
    rules.fleet.unscraped = {"a": range(45, 2 * END, every)}

    rules.has_fired(2 * END, *["TTFTSidecarDown"] * warns)
    rules.run()
