"""A real LiteLLM before real vLLM, and the shipped rules in a real Prometheus, in real time."""

import time
from statistics import fmean

import pytest

from harness.paths import ALERTS
from harness.real.processes import wait_for
from harness.real.stores import prometheus_scraping
from harness.rig.litellm_proxy import Chats, SlowLink, litellm_proxy
from harness.rig.server import MODEL
from ttft_exporter.generate.rules import names as n

pytestmark = pytest.mark.litellm

BUDGET, DELAY, PER_SECOND = 2, 2.5, 2
AT_THE_GATEWAY = '{vantage="gateway"}'


def test_a_slow_link_behind_litellm_is_counted_and_pages_as_gateway(rig, serve, stack, tmp_path):
    link = SlowLink(rig.vllm.url)
    proxy = stack.enter_context(litellm_proxy(tmp_path, serve(link).url))
    proxy.chat()  # its first request loads modules for seconds
    rules, jobs = ALERTS.glob("*.rules.yml"), [proxy.scrape_config()]
    store = stack.enter_context(prometheus_scraping(tmp_path, rig.plain, rules, other_jobs=jobs))
    chats = stack.enter_context(Chats(proxy, PER_SECOND))

    def latest(series):
        """Its value, and when its rule was evaluated."""
        (found,) = store.query(f"{series}[1m]")
        at, value = found["values"][-1]
        assert found["metric"]["model_name"] == MODEL  # though clients use an alias
        return float(value), at

    def compare_a_minute(name):
        judged, at = latest(n.JUDGED_RATE + AT_THE_GATEWAY)
        ttfts = chats.between(at - 60, at)
        breaches, at = latest(n.BREACH_RATE + AT_THE_GATEWAY)
        slow = sum(ttft > BUDGET for ttft in chats.between(at - 60, at))
        print(
            f"\n{name}: {60 * judged:.1f} requests and {60 * breaches:.1f} breaches in a minute; "
            f"the clients had {len(ttfts)} and {slow}"
        )
        # A scrape a second, so each end of the minute is known to a second's requests.
        assert 60 * judged == pytest.approx(len(ttfts), abs=2 * PER_SECOND)
        assert 60 * breaches == pytest.approx(slow, abs=2 * PER_SECOND)
        return slow / len(ttfts)

    def pages():
        return [a for a in store.api("alerts")["alerts"] if a["labels"]["severity"] == "critical"]

    time.sleep(100)
    assert compare_a_minute("healthy") < 0.05
    assert pages() == []
    healthy_gap, _ = latest(n.GATEWAY_PHASE_MEAN)
    assert healthy_gap < 0.2

    link.delay, began = DELAY, time.time()
    time.sleep(45)
    assert 0.2 < compare_a_minute("partly slow") < 0.8
    (page,) = wait_for(lambda: time.sleep(1) or pages(), began + 180 - time.time(), "a page")
    print(f"paged after {time.time() - began:.0f} s: {page['annotations']['description']}")

    assert page["labels"]["vantage"] == page["annotations"]["phase"] == "gateway"
    assert compare_a_minute("slow") == 1
    seconds, at = latest(n.GATEWAY_PHASE_RATE + '{phase="gateway"}')
    gap, mean = seconds / latest(n.GATEWAY_RATE)[0], latest(n.GATEWAY_SECONDS)[0] / PER_SECOND
    truth = fmean(chats.between(at - 60, at))
    print(f"gateway: {healthy_gap:.3f} s, then {gap:.3f} s; mean {mean:.3f} s of {truth:.3f} s")
    assert gap == pytest.approx(DELAY + healthy_gap, rel=0.05)
    assert mean == pytest.approx(truth, rel=0.1)
    assert latest(n.GATEWAY_COVERAGE)[0] == pytest.approx(1, abs=0.1)
    evaluated = [rule for group in store.api("rules")["groups"] for rule in group["rules"]]
    assert [rule["name"] for rule in evaluated if rule["health"] == "err"] == []
