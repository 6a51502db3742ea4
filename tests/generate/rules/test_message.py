"""What the burn alert says, under promtool."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import MINUTE, change
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.diagnosis.advice import (
    ONE_REPLICA,
    PHASE_ADVICE,
    QUEUE_WITH_TRANSFER,
    Cause,
    advise,
)
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import BURN

POOL = {"severity": "critical", "namespace": "prod", "model_name": "llama", "serving_role": "both"}
JUDGED = POOL | {"budget": "default", "vantage": "engine"}
SLOTS = ("queue", "slots_full", "Raise --max-num-seqs.")
LONG_QUEUE = "The wait in the queue was longer than the budget, with 40 requests waiting."
AT = 4 * MINUTE
QUEUED = "84% of the time over budget was spent in the queue."


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path, ["ttft-budget"])


def missed(share, budget=2, allowed=5):
    return (
        f"About {share}% of requests missed the {budget}s TTFT budget in the last 5 minutes, and "
        f"{share}% in the last minute; the target allows "
        f"{allowed}%."
    )


def test_it_repeats_the_sidecars_verdict_with_its_window(rules):
    rules.fleet.replica(slow=0.41).says(*SLOTS)

    rules.says(
        AT,
        BURN,
        JUDGED,
        summary="TTFT over budget: queue (all slots taken).",
        description=f"llama: {missed(41)} {QUEUED} Raise --max-num-seqs.",
        phase="queue",
        cause="slots_full",
        replica="",
        window="5m",
    )
    rules.run()


def test_the_phase_that_lost_most_over_all_replicas_leads_and_then_its_cause(rules):
    rules.fleet.replica("a", slow=1).says("prefill", "longer_prompts", "Trim.", seconds=100)
    rules.fleet.replica("b", slow=1).says(*SLOTS, seconds=50).says("prefill", seconds=5)
    for pod, doubt in (("c", ""), ("d", "budget")):
        rules.fleet.replica(pod, slow=1).says("queue", "kv_cache_full", "Add.", 35, doubt=doubt)

    rules.says(AT, BURN, JUDGED, phase="queue", cause="kv_cache_full")
    rules.gives(AT, f"sum by (cause) ({n.QUEUE_CAUSE})", {'cause="kv_cache_full"': 1})
    rules.run()


def test_a_sidecars_silence_on_the_cause_is_not_overruled_by_its_gauges(rules):
    rules.fleet.replica("a", slow=1, waiting=3, kv=0.9).says("queue", advice="No single cause.")
    rules.fleet.replica("b", model="within-budget", waiting=3, kv=0.9)

    rules.says(AT, BURN, JUDGED, phase="queue", cause="")
    rules.gives(AT, f"sum by (model_name) ({n.QUEUE_CAUSE})", {'model_name="within-budget"': 1})
    rules.run()


def test_a_doubt_is_stated(rules):
    rules.fleet.replica(slow=0.41).says(*SLOTS, doubt="budget,phase")

    rules.says(AT, BURN, JUDGED, summary="TTFT over budget: queue (all slots taken), probably.")
    rules.run()
    assert "too coarse to be sure of the share or the phase; `ttft check`" in rules.message(
        AT, BURN
    )


def test_the_slow_replica_is_named(rules):
    rules.fleet.replica("a", slow=0.02)
    rules.fleet.replica("b", slow=1).says("queue", advice="Add replicas or shed load.")

    rules.says(
        AT,
        BURN,
        JUDGED,
        description=f"llama: {missed(51)} The slow requests are mostly on engine at b. "
        f"{QUEUED} {ONE_REPLICA}",
        replica="b:10076/engine",
        cause="",
    )
    rules.run()


@pytest.mark.parametrize(
    "peer",
    [{"slow": 0.4}, {"slow": 1}, {"state": "starting", "rate": 0}, {"role": "prefill"}],
    ids=str,
)
def test_no_replica_is_named_without_a_peer_that_is_well(rules, peer):
    rules.fleet.replica("a", **peer)
    rules.fleet.replica("b", slow=1).says(*SLOTS)

    rules.says(AT, BURN, JUDGED, replica="", cause="slots_full")
    rules.run()


def test_uneven_routing_is_found_by_comparing_replicas(rules):
    rules.fleet.replica("a", rate=1)
    rules.fleet.replica("b", rate=8, slow=1).says(*SLOTS)

    rules.says(AT, BURN, JUDGED, replica="b:10076/engine", cause="uneven_routing")
    rules.run()
    assert advise("queue", Cause.UNEVEN_ROUTING, None) in rules.message(AT, BURN)


@pytest.mark.parametrize(("tokens", "cause"), [(100, "slow_replica"), (200, "slots_full")])
def test_a_replica_whose_steps_take_longer_for_no_more_work_is_slow(rules, tokens, cause):
    well = rules.fleet.replica("a")
    slow = rules.fleet.replica("b", slow=1).says(*SLOTS)
    for replica, step, rate in ((well, 0.02, 100), (slow, 0.06, tokens)):
        replica.counter(c.OUTPUT_TOKENS, rate)
        replica.counter(c.INTER_TOKEN, rate, "_count").counter(c.INTER_TOKEN, rate * step, "_sum")

    rules.says(AT, BURN, JUDGED, replica="b:10076/engine", cause=cause)
    rules.run()


@pytest.mark.parametrize(
    ("old_one_stays", "rate", "cause"),
    [(False, 10, "cold_start"), (True, 5, "slots_full"), (False, 30, "slots_full")],
)
def test_a_start_is_the_cause_if_it_left_fewer_replicas_for_the_same_traffic(
    rules, old_one_stays, rate, cause
):
    begins = 8 * MINUTE
    slow = change(0, begins, 1)
    survivor = rules.fleet.replica("a", slow=slow, rate=change(5, begins, rate))
    survivor.says(*SLOTS, seconds=change(None, begins, 100))
    rules.fleet.replica("old", slow=slow, alive=change(True, begins, old_one_stays))
    rules.fleet.replica("new", state="starting", rate=0, alive=change(False, begins, True))

    rules.says(begins + 150, BURN, JUDGED, cause=cause, replica="")
    rules.run()


def test_once_it_has_ended_it_says_so(rules):
    ends = 10 * MINUTE
    rules.fleet.replica(slow=change(1, ends, 0)).says(*SLOTS)

    rules.says(
        ends + 2 * MINUTE, BURN, JUDGED, summary="TTFT was over budget: queue (all slots taken)."
    )
    rules.run()
    said = rules.message(ends + 2 * MINUTE, BURN)
    assert "and 0% in the last minute; the target allows 5%. It has ended" in said


def test_a_backlog_says_how_many_wait(rules):
    rules.fleet.replica(waiting=40, kv=0.7)

    rules.says(
        AT,
        BURN,
        JUDGED,
        description=f"llama: {LONG_QUEUE} The most time was spent in the queue. "
        + PHASE_ADVICE["queue"],
    )
    rules.run()


def test_an_older_sidecar_gives_the_overrun_of_finished_requests(rules):
    rules.fleet.replica(slow=0.64, waiting=40, kv=0.7)

    rules.says(
        150,
        BURN,
        JUDGED,
        description=f"llama: {missed(64)} {LONG_QUEUE} {QUEUED} {PHASE_ADVICE['queue']}",
    )
    rules.run()


def test_unattributed_time_names_no_phase(rules):
    rules.fleet.replica(slow=1, overrun={"queue": 1, "unattributed": 3})

    rules.says(
        AT,
        BURN,
        JUDGED,
        summary="TTFT over budget.",
        description=f"llama: {missed(100)} No phase is named, because these metrics do not "
        "split TTFT into phases.",
        phase="",
    )
    rules.run()


def test_a_decode_pool_is_judged_alone_and_not_told_to_add_replicas(rules):
    rules.fleet.replica("a", role="prefill", rate=100)
    rules.fleet.replica("b", role="decode", slow=1)

    rules.says(
        AT,
        BURN,
        JUDGED | {"serving_role": "decode"},
        description=f"llama (decode pool): {missed(100)} {QUEUED} {QUEUE_WITH_TRANSFER}",
    )
    rules.run()


def test_two_budgets_in_a_rollout_and_a_hostile_name_without_cluster_labels(rules):
    plain = 'org/"é"\\ `{{ x }}` %s'
    model = f"{plain}\n\x1b[2Jb"
    for pod, budget, target in (("old", 2, 0.95), ("new", 3, 0.9)):
        rules.fleet.replica(
            pod,
            labels={"namespace": ""},
            model=model,
            slow=1,
            budget=budget,
            target=target,
            overrun={"prefill": 4},
        )
    labels = {k: v for k, v in JUDGED.items() if k != "namespace"} | {"model_name": model}

    rules.says(
        AT,
        BURN,
        labels,
        description=f"{plain} [2Jb: {missed(100, budget=3, allowed=10)} 100% of the time over "
        f"budget was spent in prefill. {PHASE_ADVICE['prefill']}",
    )
    rules.run()


def test_own_labels_a_selector_and_links(rules):
    rules.monitoring = Monitoring(
        ("region",), 'job="ttft"', 7, "https://wiki.test/runbooks", "https://grafana.test"
    )
    rules.fleet.replica("a", labels={"region": "eu"}, model="a/b&c", slow=1)
    rules.fleet.replica("b", labels={"region": "us"}, model="a/b&c")
    rules.fleet.replica("c", labels={"region": "us", "job": "other"}, slow=1)
    labels = {k: v for k, v in JUDGED.items() if k != "namespace"}

    rules.says(
        AT,
        BURN,
        labels | {"region": "eu", "model_name": "a/b&c"},
        phase="queue",
        runbook_url="https://wiki.test/runbooks#ttftbudgetburn",
        dashboard_url="https://grafana.test/d/ttft-budget?from=now-1h&var-region=eu"
        "&var-model=a%2Fb%26c&var-role=both&var-budget=default&var-vantage=engine",
    )
    rules.run()
