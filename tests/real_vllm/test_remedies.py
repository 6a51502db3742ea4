"""Does what the verdict says to real vLLM, and sends the same traffic again."""

import re

import pytest

from harness.rig import incidents
from harness.rig.remedies import explained, explained_by_a_sidecar, measured
from harness.rig.service import Servers

pytestmark = pytest.mark.vllm

# For each cause, the words that its advice must have, and the change that they ask for.
REMEDIES = {
    "slots_full": ("Raise --max-num-seqs", incidents.more_slots),
    "kv_cache_full": ("KV memory", incidents.more_kv_memory),
    "long_steps": ("Add replicas", incidents.more_replicas),
    "longer_prompts": ("Trim their history", incidents.trimmed_prompts),
    "lost_cache_hits": ("what they share first", incidents.shared_part_first),
    "decode_starves_prefill": ("Cap max_tokens", incidents.capped_answers),
    "uneven_routing": ("route by load", incidents.routed_by_load),
    "slow_replica": ("Replace it", incidents.replaced_replica),
    "api_server": ("--api-server-count", incidents.more_api_servers),
}
# What the advice says will not help.
IN_VAIN = {
    "more slots alone": [incidents.more_slots],
    "more slots or KV memory": [incidents.more_slots, incidents.more_kv_memory],
    "a faster GPU or more slots": [incidents.faster_gpus, incidents.more_slots],
    "more replicas": [incidents.more_replicas],
}
CAUSES = {
    "slots": "slots_full",
    "kv-preempts": "kv_cache_full",
    "kv-fits-two": "kv_cache_full",
    "compute": "long_steps",
    "longer-prompts": "longer_prompts",
    "lost-cache-hits": "lost_cache_hits",
    "longer-answers": "decode_starves_prefill",
    "sticky-rank": "uneven_routing",
    "slow-replica": "slow_replica",
    "slow-render": "api_server",
}
IN_CI = "slots"


def as_advised(service, verdict, urls):
    words, change = REMEDIES[verdict["cause"]]
    assert words in verdict["advice"]
    if change is incidents.replaced_replica:
        (named,) = verdict["replicas"]
        return change(service, urls.index(f"http://{named}"))
    return change(service)


@pytest.mark.parametrize(
    "name", [n if n == IN_CI else pytest.param(n, marks=pytest.mark.remedies) for n in CAUSES]
)
def test_the_advice_ends_the_incident(name, stack, tmp_path):
    servers, service = stack.enter_context(Servers(tmp_path)), incidents.INCIDENTS[name]

    def rerun(changed, how):
        outcome = measured(servers.urls_for(changed), changed.asks, changed.budget)
        print(f"{name}, {how}: {outcome}")
        return outcome

    urls, traffic = servers.urls_for(service), (service.asks, service.budget)
    if len(urls) == 1:
        before, verdict = explained(*urls, *traffic, tmp_path / "incident.jsonl.gz")
    else:
        before, verdict = explained_by_a_sidecar(urls, *traffic, tmp_path)
    print(f"\n{name}: {before}; {verdict}")
    assert before.share_over > 0.25
    assert verdict.get("cause") == CAUSES[name]

    assert rerun(as_advised(service, verdict, urls), "as advised").holds

    denied = re.findall(r"[;.] ([^;.]+) will not ", verdict["advice"])
    for change in (change for words in denied for change in IN_VAIN[words]):
        outcome = rerun(change(service), change.__name__)
        assert outcome.share_over > 0.8 * before.share_over
        assert outcome.p95 > 0.8 * before.p95
