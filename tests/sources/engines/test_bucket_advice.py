"""The flag that puts a bucket bound at the budget, and when none is given."""

import json
import shlex

import pytest

from harness.engine_samples import every_sample, sglang
from harness.real.servers import Scrape, ttft
from harness.replays import each_second
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import (
    REQUEST_BOUNDS,
    T0,
    TTFT,
    TTFT_BOUNDS,
    Rank,
    drop,
    scrape_text,
)
from ttft_exporter.config import Config, Records
from ttft_exporter.model.budgets import Budget


def advice(text, *budgets, **config):
    """The label of the sidecar's gauge, if it has one."""
    sidecar = OfflineSidecar(Config(budgets=budgets or (Budget(ttft=0.35),), **config), T0)
    for poll in each_second(text, text):
        sidecar.take(poll)
    return max(Scrape(sidecar.scrape_text()).by("ttft_bucket_advice_info", "advice"), default=None)


def flag_in(text):
    return shlex.split(text[text.index(" --") :])


def test_vllms_flag_keeps_its_bounds_and_adds_each_budget():
    budgets = (Budget("short", max_prompt_tokens=500, ttft=1.2), Budget(ttft=2))

    name, value = flag_in(advice(scrape_text(Rank()), *budgets))

    assert name == "--custom-histogram-buckets"
    assert json.loads(value) == {
        "time_to_first_token": sorted([*TTFT_BOUNDS[:-1], 1.2, 2]),
        "request_latency": REQUEST_BOUNDS[:-1],
    }


def test_a_small_budget_also_gets_finer_phases():
    phases = json.loads(flag_in(advice(scrape_text(Rank())))[1])["request_latency"]

    assert phases[0] < 0.05
    assert set(phases) > set(REQUEST_BOUNDS[:-1])


@pytest.mark.parametrize(
    ("role", "flag"),
    [("unified", "--bucket-time-to-first-token"), ("prefill", "--bucket-e2e-request-latency")],
)
def test_sglangs_flag_is_for_the_histogram_that_gives_its_ttft(role, flag):
    name, *bounds = flag_in(advice(sglang.scrape_text(sglang.TWO, role=role)))

    assert (name, list(map(float, bounds))) == (flag, sorted([*sglang.TTFT_BOUNDS[:-1], 0.35]))


def test_there_is_none_on_a_bound_or_while_records_flow():
    assert advice(scrape_text(Rank()), Budget(ttft=2.5)) is None
    assert advice(scrape_text(Rank()), records=Records(http=("127.0.0.1", 4318))) is None


def test_a_vllm_that_may_refuse_the_flag_is_not_given_it():
    said = advice(drop(scrape_text(Rank()), "admission_rejections"))

    assert "--" not in said
    assert "turn on spans" in said


def test_a_flag_too_long_for_a_label_is_left_to_check_and_never_cut():
    rank = Rank()
    rank.bounds[TTFT] = [*(n / 7 for n in range(1, 80)), TTFT_BOUNDS[-1]]

    said = advice(scrape_text(rank))

    assert "--" not in said
    assert "`ttft check`" in said


@pytest.mark.parametrize("sample", every_sample(), ids=lambda sample: sample.name)
def test_no_engine_gets_anothers_flag(sample):
    said = advice(sample.scrape_text()) or ""

    assert "--custom-histogram-buckets" not in said or sample.kind == "vllm"
    assert "--bucket-" not in said or sample.kind == "sglang"


def test_check_prints_the_same_flag_on_a_line_of_its_own(serve):
    text = scrape_text(Rank().serve())

    lines = ttft("check", "--engine", serve(text).url).stdout.splitlines()

    assert flag_in(advice(text, Budget())) in [shlex.split(x) for x in lines if "buckets '" in x]
