"""What must hold of every adapter, on every sample."""

import re

import pytest

from harness.engine_samples import every_sample
from harness.paths import ROOT
from harness.replays import each_second, explained, replayed
from harness.simulators.vllm_metrics import drop
from ttft_exporter.sources.engines import ADAPTERS, read_scrape

SAMPLES = every_sample()
each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)


def numbers(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers(item)
    elif isinstance(value, int | float):
        yield value


def assert_true_to(sample, model, times=1):
    assert (model["requests"], model["serving_role"]) == (sample.requests * times, sample.role)
    assert model["phases"] == pytest.approx(sample.phases, rel=1e-5)  # and no other phase
    assert sum(model["phases"].values()) == pytest.approx(model["ttft"]["mean"])
    assert model.get("prefix_cache_hit_ratio") == pytest.approx(sample.hit_ratio)
    assert model.get("decode", {}).get("per_token") == pytest.approx(sample.per_token, abs=1e-6)
    assert min(numbers(model)) >= 0


def test_every_adapter_has_a_sample():
    assert {sample.kind for sample in SAMPLES} == {adapter.kind for adapter in ADAPTERS}


@each_sample
def test_a_scrape_gives_what_its_own_sums_imply(sample, save):
    assert read_scrape(sample.scrape_text()).engine == sample.kind
    assert_true_to(sample, explained(save(sample.scrape_text())))


@each_sample
def test_so_does_a_scrape_of_sums_and_counts_alone(sample, save):
    assert_true_to(sample, explained(save(drop(sample.scrape_text(), "le=", "# "))))


@each_sample
def test_the_first_poll_is_a_baseline_and_later_ones_add_up(sample):
    (model,) = replayed(each_second(*(sample.scrape_text(times) for times in range(1, 8))))[
        "models"
    ]

    assert_true_to(sample, model, times=6)
    assert model["budget"]["requests"] == 6 * sample.requests


@each_sample
def test_after_a_restart_it_counts_from_zero(sample):
    def started(text, at):
        return re.sub(r"(?m)^(process_start_time_seconds) .*", rf"\1 {at}", text)

    before = [started(sample.scrape_text(times), 1e9) for times in (5, 5, 5, 5, 6)]
    after = [started(sample.scrape_text(times), 1.7e9 + 5) for times in (1, 2)]
    polls = each_second(*before, None) + each_second(*after, start=1.7e9 + 600)

    assert_true_to(sample, replayed(polls)["models"][0], times=3)


@each_sample
def test_a_number_that_is_none_gives_no_wrong_one(sample):
    poisoned = re.sub(
        r"(?m)^(\S*(first_token_seconds|histogram_ms|e2e\w+)_sum\S*) .*",
        r"\1 NaN",
        sample.scrape_text(2),
    )
    scrapes = [sample.scrape_text(1)] * 4 + [poisoned, sample.scrape_text(3)]

    assert_true_to(sample, replayed(each_second(*scrapes))["models"][0], times=2)


@each_sample
def test_the_support_table_is_true(sample, save):
    rows = [
        [cell.strip() for cell in row.strip("|").split("|")]
        for row in (ROOT / "docs" / "engines.md").read_text().split("## ")[1].splitlines()
        if row.startswith("|")
    ]
    table = {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[2:]}
    model, row = explained(save(sample.scrape_text())), table[sample.name]
    shown = {*model["phases"], *(["cache hits"] if "prefix_cache_hit_ratio" in model else [])}

    assert table.keys() == {sample.name for sample in SAMPLES}
    assert {
        column.strip("`") for column, cell in row.items() if cell in ("yes", "estimate")
    } == shown
    assert ("estimate" in row.values()) == ("phases" in model["estimated"])
    assert row["Checked"] == sample.evidence
