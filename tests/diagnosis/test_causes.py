"""Causes, their evidence, advice and the what-ifs."""

import pytest

from harness.captures import CAPTURES, DATA
from harness.replays import each_second, explained, replayed
from harness.simulators.batching_engine import Engine, Job, Tuning
from harness.simulators.vllm_metrics import T0, Rank, scrape_text
from harness.verdicts import one_by_one, verdict
from ttft_exporter.accounting.entries import enter_step
from ttft_exporter.accounting.records.exact_entries import enter_unpolled
from ttft_exporter.accounting.steps import Load, Step
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.advice import Cause, advise
from ttft_exporter.diagnosis.report import report_model
from ttft_exporter.explain.replay import Replay
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count, Poll, Pool, Record, Role
from ttft_exporter.model.status import Gauges, ProbeStatus
from ttft_exporter.outputs.layout import facts


def client_verdict(phases):
    tally, budgets = Tally(), Config().budgets_for("llama")
    ttft = sum(phases.values())
    enter_unpolled(tally, [Record(T0, ttft, ttft, phases)], budgets)
    return report_model(Pool("llama"), tally, budgets, Gauges(), ProbeStatus()).verdict


@pytest.mark.parametrize(
    ("phase", "cause", "advice"),
    [
        (Phase.NETWORK, None, "DNS"),
        (Phase.GATEWAY, None, "A faster GPU does not fix a gateway"),
        (Phase.COLD_START, "cold_start", "Keep one warm"),
        (Phase.KV_TRANSFER, "kv_transfer", "More slots or replicas here will not help"),
        (Phase.DELIVERY, None, "buffering"),
        (Phase.QUEUE, None, "The evidence does not single out a cause"),
    ],
)
def test_a_client_gets_advice_for_its_phase_without_any_gauge(phase, cause, advice):
    found = client_verdict({Phase.PREFILL: 0.1, phase: 3.0})

    assert (found.phase, found.cause) == (phase, cause)
    assert advice in found.advice


@pytest.mark.parametrize(
    ("engine", "setting"),
    [
        ("vllm", "--max-num-seqs"),
        ("tensorrt-llm", "max_batch_size"),
        ("sglang", "--max-running-requests"),
        ("triton", "limit on running requests"),
    ],
)
def test_advice_names_the_engines_own_setting(engine, setting):
    assert setting in advise(Phase.QUEUE, Cause.SLOTS_FULL, engine)


@pytest.mark.parametrize(
    ("role", "deferred", "phase", "advice"),
    [
        (Role.DECODE, 50, "kv_transfer", "wait for their KV"),
        (Role.DECODE, None, "queue", "queue includes the wait for KV"),
        (Role.BOTH, 50, "queue", "not for this engine's capacity"),
    ],
)
def test_an_early_wait_for_another_pool_is_not_blamed_on_this_one(role, deferred, phase, advice):
    tally, load = Tally(), Load(5, 8, 0.2, 50, deferred_seconds=deferred)
    enter_step(tally, Step(Pool("m"), (), 0, 10, counts={Count.OUTPUT_TOKENS: 99}, load=load))
    now = Gauges(5, 8, 0.2, longest_wait=10, role=role)

    found = report_model(Pool("m", role), tally, Config().budgets_for("m"), now).verdict

    assert (found.phase, found.early) == (phase, True)
    assert found.cause != "slots_full"
    assert advice in found.advice


def before_and_after(before, after):
    (model,) = replayed(one_by_one((12, before), (12, {"prefill": 2.5, **after})))["models"]
    return model["verdict"]


WARM = {"prompt": 2000, "cached": 1900}


@pytest.mark.parametrize(
    ("after", "cause", "evidence"),
    [
        ({"prompt": 2000}, "lost_cache_hits", "hits fell from 95% to 0%"),
        # The hit ratio falls here too, though no hit was lost.
        ({"prompt": 9000, "cached": 1900}, "longer_prompts", "grew from 2,000 to 9,000 tokens"),
    ],
)
def test_slow_prefill_is_traced_to_what_changed(after, cause, evidence):
    found = before_and_after(WARM, after)

    assert (found["phase"], found["cause"]) == ("prefill", cause)
    assert evidence in " ".join(found["evidence"])


@pytest.mark.parametrize(("after", "findings"), [(WARM, 0), ({"prompt": 4000}, 2)])
def test_no_change_or_two_changes_single_out_no_cause(after, findings):
    found = before_and_after(WARM, after)

    assert ("cause" in found, len(found.get("evidence", ()))) == (False, findings)
    assert "The evidence does not single out a cause" in found["advice"]


def test_the_what_ifs_take_away_only_the_overrun_and_half_the_prefill():
    config = Config(budgets=(Budget(phases={Phase.QUEUE: 0.5}),))
    replay = Replay(config.engines[0], config)
    for poll in one_by_one((3, {"prefill": 0.2}), (1, {"queue": 3.0, "prefill": 0.4})):
        replay.take(poll)

    (report,) = replay.finish().models

    assert report.what_if.phase_met_budget == pytest.approx(((3 * 0.21 + 0.91) / 4, 0.91))
    assert report.what_if.faster_gpu_saves == pytest.approx((0.125, 0.2))
    assert dict(facts(report))["What if"] == (
        "With queue within its 500 ms, requests over budget would take about 910 ms, not 3.41 s. "
        "A GPU twice as fast at prefill would save them 200 ms, in prefill alone."
    )


def test_phases_inside_the_first_bucket_come_from_their_sums(save):
    model = explained(save(scrape_text(Rank().serve(1000, overhead=0, queue=0.002, prefill=0.04))))

    for phases in (model["phases"], model["tail"]["phases"]):
        assert phases == pytest.approx({"overhead": 0, "queue": 0.002, "prefill": 0.04}, abs=0.01)
    assert "ttft.p99" in model["estimated"]


def test_overhead_is_not_labelled_tokenising():
    found = verdict(one_by_one((3, {"overhead": 0.08, "prefill": 0.05})), ttft=0.1)

    assert (found.phase, found.cause) == ("overhead", None)
    assert "depends on the engine's version and the route" in found.advice
    assert "tokeni" not in found.advice


@pytest.fixture(scope="module")
def huge_prompts():
    """Two short prompts a second, and three of 130,000 tokens at the 60th."""
    engine, polls = Engine(Tuning(kv_tokens=10**6, tokens_per_step=512), T0 - 1000, T0), []
    for job in [Job(T0 + n / 2, 200, 0, 50) for n in range(240)]:
        engine.submit(job)
    for _ in range(3):
        engine.submit(Job(T0 + 60, 130_000, 0, 50))
    for second in range(125):
        engine.advance(T0 + second)
        polls.append(Poll(T0 + second, 200, engine.scrape_text()))
    return polls


def test_a_few_huge_prompts_are_a_queue_with_prompt_length_beside_it(huge_prompts):
    found = replayed(huge_prompts)["models"][0]["verdict"]

    assert (found["phase"], found["cause"]) == ("queue", "long_steps")
    assert "Prompts grew from 200 to" in " ".join(found["evidence"])


@pytest.mark.parametrize("until", range(65, 95, 4))
def test_a_long_prefill_under_way_is_neither_a_stall_nor_too_few_slots(huge_prompts, until):
    found = replayed(huge_prompts[:until])["models"][0]["verdict"]

    assert found.get("cause") not in ("stall", "slots_full")


def test_cache_hits_during_preemption_are_no_good_news():
    rank, scrapes = Rank().set(running=40, waiting=535, kv=0.82), []
    for _ in range(9):
        rank.values["num_preemptions_total"] += 3
        scrapes.append(scrape_text(rank.serve(4, queue=30, cached=32)))

    (model,) = replayed(each_second(*scrapes))["models"]

    assert (model["verdict"]["phase"], model["verdict"]["cause"]) == ("queue", "kv_cache_full")
    assert "no sign that prefill got cheaper" in " ".join(model["notes"])


@pytest.mark.skipif(not CAPTURES.exists(), reason=f"needs the real captures in {DATA}")
@pytest.mark.parametrize(
    ("name", "budget", "cause"),
    [
        ("prefix-warm-then-busted", 0.3, "lost_cache_hits"),
        ("real-prefix-warm-then-busted", 1.0, None),  # 6 warm requests are too few to compare
        ("long-decodes", 0.2, "longer_prompts"),
        ("load-step", 2, "slots_full"),
        ("load-step-long-decodes", 2, "slots_full"),
        ("real-load-step", 2, "slots_full"),
        ("prefill-bound", 0.5, None),
    ],
)
def test_a_real_engines_cause_is_the_one_that_was_staged(name, budget, cause):
    found = explained(CAPTURES / name / "scrapes.jsonl.gz", budget=budget)["verdict"]

    assert found.get("cause") == cause, found
