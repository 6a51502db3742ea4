"""What happened, and when, can be read from the top of a report."""

import click
import pytest

from harness.captures import CAPTURES
from harness.weeks.made_up import Spell, window_of
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.advice import PHASE_ADVICE, PLACES
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.text import duration
from ttft_exporter.outputs.terminal import Terminal


def text_of(report):
    return " ".join(click.unstyle(Terminal().render(report)).split())


@pytest.mark.parametrize("has_outage", [False, True])
def test_there_is_nothing_to_do_only_without_an_incident(has_outage):
    well = [Spell(600)] * 3
    text = text_of(window_of(well + [Spell(0, is_down=True)] * has_outage + well, 60).report())

    assert "Within budget" in text
    assert ("nothing to do" in text, "Outage." in text) == (not has_outage, has_outage)


def test_a_fall_in_cache_hits_is_told_though_the_budget_held():
    if not (path := CAPTURES / "prefix-warm-then-busted/scrapes.jsonl.gz").exists():
        pytest.skip(f"needs {path}")
    text = text_of(explain_files([str(path)], Config(), own_budgets=False))

    assert "07:58:25 UTC Prefix cache hits fell. They went from 93% to 0%" in text


def test_every_phase_that_can_be_blamed_has_its_words():
    assert PLACES.keys() == PHASE_ADVICE.keys()


@pytest.mark.parametrize(
    ("seconds", "said"),
    [(27.34, "27.3 s"), (179.7, "3 min"), (270.6, "4 min 31 s"), (754, "13 min"), (9000, "2.5 h")],
)
def test_a_duration_has_no_fraction_of_a_minute(seconds, said):
    assert duration(seconds) == said
