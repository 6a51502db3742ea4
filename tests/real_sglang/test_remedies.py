"""Does what the verdict says to real SGLang, and sends the same traffic again."""

import pytest

from harness.sglang_rig.incidents import INCIDENTS, as_advised, more_slots
from harness.sglang_rig.watched import SERVICE

pytestmark = pytest.mark.sglang


def assert_the_advice_ends_it(service, before, verdict, folder):
    print(f"\nbefore: {before}; {verdict}")
    after = as_advised(service, verdict).measured(folder)
    print(f"as advised: {after}")

    assert before.share_over > 0.25
    assert after.holds


def test_too_few_slots(life, tmp_path):
    assert_the_advice_ends_it(SERVICE, life.overload.outcome, life.verdict, tmp_path)


@pytest.mark.remedies
@pytest.mark.parametrize("name", ["kv-full", "kv-reserved"])
def test_too_little_kv_memory_for_which_more_slots_do_nothing(name, tmp_path):
    service = INCIDENTS[name]
    before, verdict = service.explained(tmp_path)
    assert_the_advice_ends_it(service, before, verdict, tmp_path)
    in_vain = more_slots(service).measured(tmp_path)
    print(f"with more slots: {in_vain}")

    assert "more slots alone will not help" in verdict["advice"]
    assert in_vain.share_over > 0.8 * before.share_over


@pytest.mark.remedies
def test_prompts_that_stop_hitting_the_prefix_cache(tmp_path):
    service = INCIDENTS["lost-cache-hits"]
    assert_the_advice_ends_it(service, *service.explained(tmp_path), tmp_path)
