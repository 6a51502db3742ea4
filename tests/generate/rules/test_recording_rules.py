"""What the recorded series hold, under promtool."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import MINUTE, change
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Gateway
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

    rules.check_sums(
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
            # 3,000 on Prometheus 3, and 3,150 on 2, whose ranges include both edges.
            f"(round({n.JUDGED_COUNT}{{{here}}}) >= 3000) <= bool 3150": 1,
        },
    )


def test_an_idle_model_has_no_means_rather_than_zeros(rules):
    rules.fleet.replica(rate=0).counter(c.FIRST_TOKEN, 0, "_bucket", le="+Inf")

    unknown = (n.PHASE_MEAN, n.TTFT_MEAN, n.TTFT_QUANTILE, n.GUILTY, n.ERROR_BUDGET_LEFT)
    rules.check_sums(2 * MINUTE, dict.fromkeys(unknown) | {n.JUDGED_RATE: 0})


def test_the_error_budget_is_weighted_by_traffic_and_outlives_its_replicas(rules):
    quiet, busy = change(0, MINUTE, 1, until=11 * MINUTE), change(0, 11 * MINUTE, 99, 21 * MINUTE)
    rules.fleet.replica("a", rate=quiet, slow=1, alive=change(True, 13 * MINUTE, False))
    rules.fleet.replica("b", rate=busy, alive=change(True, 23 * MINUTE, False))

    rules.check_sums(35 * MINUTE, {f"round({n.ERROR_BUDGET_LEFT}, 0.01)": 0.8})
