"""When the burn alert fires and when it ends, under promtool, with scrapes every 15 s."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import HOUR, MINUTE, change
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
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


def test_an_incident_is_one_alert_while_its_phase_changes_and_it_wavers(rules):
    slow = change(change(0, 30 * MINUTE, 1, until=42 * MINUTE), 34 * MINUTE, 0.2, until=37 * MINUTE)
    overrun = change({"queue": 4, "prefill": 0}, 35 * MINUTE, {"queue": 0, "prefill": 4})
    rules.fleet.replica(slow=slow, overrun=overrun)

    rules.says(33 * MINUTE, BURN, JUDGED, phase="queue")
    rules.says(41 * MINUTE, BURN, JUDGED, phase="prefill")
    unbroken = 'sum(count_over_time(ALERTS{alertstate="firing"}[599s]))'
    rules.gives(43 * MINUTE, unbroken, {"": 40})
    rules.fires(49 * MINUTE)
    rules.run()


def test_one_slow_request_of_five_at_night_pages_nobody_but_is_counted(tmp_path):
    rules = RuleTest(tmp_path, ["ttft-budget", "ttft-overview"])
    rules.fleet.replica(
        rate=lambda t: (t % 120 == 60 and t < 600) / 15, slow=lambda t: t < 120, target=0.99
    )

    rules.has_fired(16 * MINUTE)
    # Prometheus 2 counts a request on a range's first instant twice, and gives about -20.
    rules.gives(16 * MINUTE, f"(sum({n.ERROR_BUDGET_LEFT}) > -22.5) < bool -12.5", {"": 1})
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


def test_the_estimate_pages_though_few_breaches_are_certain(rules):
    rules.fleet.replica(slow=change(0, BEGINS, 0.6)).counter(c.CERTAIN_BREACHES, 0)

    rules.fires(BEGINS + IN_TIME, BURN)
    rules.run()


@pytest.mark.parametrize(
    ("share", "page_at", "pages"),
    [
        (0.3, None, True),
        (0.22, None, True),
        (0.18, None, False),
        (0.12, 0.1, True),
        (0.6, 0.7, False),
    ],
)
def test_a_lasting_share_over_page_at_pages(rules, share, page_at, pages):
    begins = 12 * MINUTE
    rules.fleet.replica(slow=change(0.01, begins, share)).gauge(c.BUDGET_PAGE_AT, page_at)

    rules.has_fired(begins + 3 * MINUTE)
    rules.has_fired(begins + 11 * MINUTE, *[BURN] * pages)
    rules.run()


def test_overloads_that_come_and_go_are_one_page(rules):
    rules.fleet.replica(slow=lambda t: t % 240 < 75)

    rules.gives(25 * MINUTE, 'sum(count_over_time(ALERTS{alertstate="firing"}[599s]))', {"": 40})
    rules.run()


@pytest.mark.parametrize("interval", [15, 30, 60])
@pytest.mark.parametrize("offset", [0, 15, 30, 45])
def test_heavy_bursts_of_half_a_minute_page_nobody(rules, offset, interval):
    def is_burst(t):
        return (t - offset) % 420 < 30

    rules.step = interval
    rules.fleet.replica(
        rate=lambda t: 50 if is_burst(t) else 5,
        slow=lambda t: 1 if is_burst(t) else 0.02,
        waiting=lambda t: 300 * is_burst(t - 15),
    )

    rules.has_fired(22 * MINUTE)
    rules.run()


@pytest.mark.parametrize("wait", [2 * MINUTE, 10 * MINUTE])
def test_two_in_a_hundred_waiting_for_minutes_page_nobody(rules, wait):
    def served_late(t):
        return 0.02 * (t >= BEGINS + wait)

    replica = rules.fleet.replica(
        rate=50,
        budget=0.3,
        slow=served_late,
        phases=lambda t: {"queue": served_late(t) * wait, "prefill": 0.13},
        waiting=lambda t: min(max(t - BEGINS, 0), wait),
    )
    replica.counter(c.REQUESTS, 0, outcome="abandoned")

    rules.has_fired(BEGINS + wait + 6 * MINUTE)
    rules.run()


def test_a_share_that_is_never_served_pages_like_one_that_is_slow(rules):
    for model, share in (("most", 0.6), ("some", 0.3)):
        replica = rules.fleet.replica(
            model,
            model=model,
            rate=change(10, BEGINS, 10 * (1 - share)),
            waiting=lambda t, share=share: 10 * share * max(t - BEGINS, 0),
        )
        replica.counter(c.REQUESTS, 0, outcome="abandoned")

    firing = 'count by (model_name) (ALERTS{alertstate="firing"})'
    rules.gives(BEGINS + IN_TIME, firing, {'model_name="most"': 1})
    rules.gives(BEGINS + 6 * MINUTE, firing, {'model_name="most"': 1, 'model_name="some"': 1})
    rules.run()


@pytest.mark.parametrize("interval", [30, 60])
def test_counts_do_not_depend_on_the_evaluation_interval(rules, interval):
    rules.step, rules.monitoring = interval, Monitoring(interval=interval)
    rules.fleet.replica(rate=1, slow=change(0, 10 * MINUTE, 1), model="served")
    rules.fleet.sidecar("prober").probe(60, slow=change(0, 10 * MINUTE, 1))

    firing = 'count by (vantage) (ALERTS{alertstate="firing"})'
    rules.gives(15 * MINUTE, firing, {'vantage="engine"': 1, 'vantage="client"': 1})
    rules.gives(18 * MINUTE, f'sum(round({n.RECENT_BREACHES}{{vantage="engine"}}, 50))', {"": 300})
    rules.run()


def test_a_new_prometheus_resolves_as_soon_as_an_old_one(rules):
    rules.fleet.replica(slow=change(1, 20 * MINUTE, 0.03))

    rules.fires(24 * MINUTE, BURN)
    rules.fires(27 * MINUTE)
    rules.run()


def test_a_probes_alert_does_not_outlast_the_engines_that_inhibits_it(rules):
    slow = change(1, 10 * MINUTE, 0)
    rules.fleet.replica(slow=slow)
    rules.fleet.sidecar("prober", namespace="edge").probe(60, slow=lambda t: slow(t - 45))

    by_vantage = [f'ALERTS{{vantage="{vantage}"}}' for vantage in ("client", "engine")]
    alone = f"count_over_time(({' unless on () '.join(by_vantage)})[15m:15s])"
    rules.gives(9 * MINUTE, "count(ALERTS)", {"": 2})
    rules.gives(20 * MINUTE, alone, {})
    rules.run()
