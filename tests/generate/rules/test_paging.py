"""The alerts that wake someone, under promtool, with scrapes and evaluation every 15 s."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import HEALTHY, HOUR, MINUTE, change
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.diagnosis.advice import PHASE_ADVICE, QUEUE_WITH_TRANSFER
from ttft_exporter.generate.rules import names as n

BURN, STALLED, NO_REPLICA = "TTFTBudgetBurn", "TTFTEngineStalled", "TTFTNoReadyReplica"
POOL = {"severity": "critical", "namespace": "prod", "model_name": "llama", "serving_role": "both"}
JUDGED = POOL | {"budget": "default", "vantage": "engine"}
# With Alertmanager's 15 s of grouping, three minutes.
IN_TIME = 165
BEGINS = 5 * MINUTE


@pytest.fixture
def rules(tmp_path):
    return RuleTest(tmp_path, ["ttft-budget"])


def test_the_alert_names_the_share_the_budget_the_phase_and_the_cause(rules):
    rules.fleet.replica(slow=0.41, waiting=3, kv=0.97)

    rules.says(
        3 * MINUTE,
        BURN,
        JUDGED,
        description="llama: at least 41% of requests are over the 2s TTFT budget. 84% of the "
        "overrun is queue; the KV cache is full. Add replicas or KV memory, or shorten contexts; "
        "more slots will not help.",
        phase="queue",
        cause="kv_cache_full",
    )
    rules.run()


def test_a_cause_is_named_only_where_the_evidence_singles_it_out(rules):
    engines = {
        "kv_cache_full": [{"kv": 0.7, "preemptions": 1}],
        "slots_full": [{}, {}],
        "long_steps": [{"phases": HEALTHY | {"overhead": 0.5}, "prompt": 4000}],
        "a-starved-host": [{"phases": HEALTHY | {"overhead": 0.5}, "prompt": 100, "kv": 0.7}],
        "kv-neither-full-nor-roomy": [{"kv": 0.75}],
        "preempting-with-room": [{"preemptions": 1}],
        "a-peer-idles": [{}, {"waiting": 0, "running": 1}],
        "batch-not-at-its-ceiling": [{"running": change(3, 0, 30, until=30)}],
        "a-few-long-prompts": [{"running": 2, "phases": HEALTHY | {"prefill": 0.4}}],
        "waiting-for-kv": [{"deferred": 3}],
    }
    for model, replicas in engines.items():
        for index, engine in enumerate(replicas):
            rules.fleet.replica(f"{model}-{index}", model=model, **{"waiting": 3} | engine)

    named = {f'model_name="{x}",cause="{x}"': 1 for x in engines if "_" in x}
    rules.gives(4 * MINUTE, f"sum by (model_name, cause) ({n.QUEUE_CAUSE})", named)
    rules.run()


def test_a_batch_is_at_its_ceiling_within_one_slot_or_a_tenth(rules):
    full = {(4, 3): 1, (4, 2): 0, (12, 11): 1, (12, 10): 0, (30, 27): 1, (30, 26): 0, (1, 0): 0}
    for most, now in full:
        running = change(most, 30, now)
        rules.fleet.replica(f"{most}-{now}", model=f"{most}-{now}", waiting=1, running=running)

    found = {f'model_name="{most}-{now}"': 1 for most, now in full if full[most, now]}
    rules.gives(MINUTE, f'sum by (model_name) ({n.BACKLOG_BY_SIGN}{{sign="slots_full"}})', found)
    rules.run()


def test_a_total_breach_after_an_hour_of_health_pages_within_three_minutes(rules):
    rules.fleet.replica(slow=change(0.01, HOUR, 1))

    rules.has_fired(HOUR)
    rules.fires(HOUR + IN_TIME, BURN)
    rules.run()


@pytest.mark.parametrize("target", [0.5, 0.9, 0.999])
def test_the_alert_can_fire_at_any_target(rules, target):
    rules.fleet.replica(slow=change(0, BEGINS, 1), target=target)
    rules.fleet.replica("b", model="within", slow=0.9 * (1 - target), target=target)

    rules.fires(BEGINS + IN_TIME, BURN)
    rules.run()


def test_a_fresh_prometheus_pages_even_with_a_scrape_a_minute(rules):
    rules.scrape = MINUTE
    rules.fleet.replica(slow=1)

    rules.fires(IN_TIME, BURN)
    rules.run()


def test_a_lasting_partial_breach_pages_on_the_long_windows(rules):
    rules.fleet.replica(slow=change(0, BEGINS, 0.45))

    rules.has_fired(BEGINS + 10 * MINUTE)
    rules.fires(BEGINS + 14 * MINUTE, BURN)
    rules.run()


def test_an_incident_is_one_alert_while_its_phase_changes_and_it_wavers(rules):
    slow = change(change(0, 30 * MINUTE, 1, until=42 * MINUTE), 34 * MINUTE, 0.2, until=37 * MINUTE)
    overrun = change({"queue": 4, "prefill": 0}, 35 * MINUTE, {"queue": 0, "prefill": 4})
    rules.fleet.replica(slow=slow, overrun=overrun)

    rules.says(33 * MINUTE, BURN, JUDGED, phase="queue")
    rules.says(41 * MINUTE, BURN, JUDGED, phase="prefill")
    unbroken = 'sum(count_over_time(ALERTS{alertstate="firing"}[599s]))'
    rules.gives(43 * MINUTE, unbroken, {"": 40})
    rules.fires(48 * MINUTE)
    rules.run()


def test_one_slow_request_of_five_at_night_pages_nobody_but_is_counted(tmp_path):
    rules = RuleTest(tmp_path, ["ttft-budget", "ttft-overview"])
    rules.fleet.replica(
        rate=lambda t: (t % 120 == 60 and t < 600) / 15, slow=lambda t: t < 120, target=0.99
    )

    rules.has_fired(16 * MINUTE)
    rules.gives(16 * MINUTE, f"round(sum({n.ERROR_BUDGET_LEFT}), 5)", {"": -20})
    rules.run()


def test_the_first_request_after_a_start_compiling_pages_nobody(rules):
    first = change(0, MINUTE, 1 / 15, until=MINUTE + 15)
    rate = change(first, MINUTE + 15, 49 / 60, until=2 * MINUTE + 15)
    rules.fleet.replica(
        state=change("starting", MINUTE, "ready"), rate=rate, slow=lambda t: t == MINUTE, budget=1
    )

    rules.has_fired(8 * MINUTE)
    rules.run()


def test_a_few_huge_prompts_are_no_stall_and_one_burst_pages_nobody(rules):
    held, freed = 15 * MINUTE, 15 * MINUTE + 30
    rules.fleet.replica(
        rate=change(change(5, held, 0, until=freed), freed, 15, until=freed + 15),
        slow=change(0, freed, 0.9, until=freed + 15),
        waiting=change(0, held, 75, until=freed),
        state=change("ready", held + 15, "stalled", until=freed),
    )

    rules.has_fired(21 * MINUTE)
    rules.run()


def test_a_backlog_pages_before_any_slow_request_is_seen(rules):
    rules.fleet.replica(rate=change(5, BEGINS, 0), waiting=change(0, BEGINS, 40), kv=0.7)

    rules.says(BEGINS + IN_TIME, BURN, JUDGED, phase="queue", cause="")
    rules.run()


def test_a_backlog_says_how_long_requests_wait(rules):
    rules.fleet.replica(waiting=40, kv=0.7)

    rules.says(
        3 * MINUTE,
        BURN,
        JUDGED,
        description="llama: requests are queueing, for about 8s, beyond the 2s TTFT budget. The "
        f"wait in the queue alone breaks it, so the phase is queue. {PHASE_ADVICE['queue']}",
    )
    rules.run()


def test_a_prometheus_that_has_just_started_gives_the_overrun_of_finished_requests(rules):
    rules.fleet.replica(slow=0.64, waiting=40, kv=0.7)

    rules.says(
        120,
        BURN,
        JUDGED,
        description="llama: at least 64% of requests are over the 2s TTFT budget. 84% of the "
        f"overrun is queue. {PHASE_ADVICE['queue']}",
    )
    rules.run()


def test_a_backlog_is_not_blamed_on_the_few_long_prompts_that_are_always_slow(rules):
    # Those who queue give up before their first token, so they are in no histogram.
    rules.fleet.replica(slow=0.01, overrun={"prefill": 1}, waiting=change(0, BEGINS, 40))

    rules.says(BEGINS + IN_TIME, BURN, JUDGED, phase="queue")
    rules.run()


def test_a_queue_that_breaks_no_budget_in_use_is_no_backlog(rules):
    rules.fleet.replica("a", model="fast-moving", rate=50, waiting=40)
    rules.fleet.replica("b", model="deferred", role="decode", waiting=40, deferred=39)
    rules.fleet.replica("c", model="one-request", rate=0, waiting=1)
    documents = rules.fleet.replica("d", model="sized", waiting=40, budget=15, name="documents")
    documents.judge(rate=0, name="chat")

    rules.has_fired(5 * MINUTE)
    rules.run()


def test_unattributed_time_names_no_phase(rules):
    rules.fleet.replica(slow=1, overrun={"queue": 1, "unattributed": 3})

    rules.says(
        3 * MINUTE,
        BURN,
        JUDGED,
        description="llama: at least 100% of requests are over the 2s TTFT budget. No phase is "
        "named: what is seen from here does not split this time.",
        phase="",
    )
    rules.run()


def test_a_decode_pool_is_judged_alone_and_not_told_to_add_replicas(rules):
    rules.fleet.replica("a", role="prefill", rate=100)
    rules.fleet.replica("b", role="decode", slow=1)

    rules.says(
        3 * MINUTE,
        BURN,
        JUDGED | {"serving_role": "decode"},
        description="llama (decode pool): at least 100% of requests are over the 2s TTFT budget. "
        f"84% of the overrun is queue. {QUEUE_WITH_TRANSFER}",
    )
    rules.run()


def test_two_budgets_in_a_rollout_and_a_hostile_name_without_cluster_labels(rules):
    model = 'org/"é"\\ `{{ x }}` %s'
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
        3 * MINUTE,
        BURN,
        labels,
        description=f"{model}: at least 100% of requests are over the 3s TTFT budget. 100% of the "
        f"overrun is prefill. {PHASE_ADVICE['prefill']}",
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
        3 * MINUTE,
        BURN,
        labels | {"region": "eu", "model_name": "a/b&c"},
        phase="queue",
        runbook_url="https://wiki.test/runbooks#ttftbudgetburn",
        dashboard_url="https://grafana.test/d/ttft-budget?from=now-1h&var-region=eu"
        "&var-model=a%2Fb%26c&var-role=both&var-budget=default&var-vantage=engine",
    )
    rules.run()


@pytest.mark.parametrize(("every", "within"), [(15, IN_TIME), (60, 5 * MINUTE)])
def test_probes_page_for_what_the_engine_cannot_see(rules, every, within):
    rules.fleet.replica()
    rules.fleet.sidecar("prober").probe(
        every, slow=change(0, 20 * MINUTE, 1), overrun={"gateway": 0.1, "delivery": 16}
    )

    rules.says(20 * MINUTE + within, BURN, JUDGED | {"vantage": "client"}, phase="delivery")
    rules.run()


def test_two_slow_probes_page_nobody(rules):
    rules.fleet.sidecar("prober").probe(60, slow=change(0, 60, 1, until=180))

    rules.has_fired(8 * MINUTE)
    rules.run()
