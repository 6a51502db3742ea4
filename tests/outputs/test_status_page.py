"""The status page's figures. tests/browser/ has how it looks and behaves."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import T0, Rank, scrape_text
from harness.weeks.made_up import MONDAY, Spell, window_of
from ttft_exporter.config import Config
from ttft_exporter.model.readings import Poll
from ttft_exporter.outputs.html.cards import cards_of
from ttft_exporter.outputs.html.timeline import MOST_COLUMNS, Timeline
from ttft_exporter.sidecar import web

LAST_POLL = T0 + 601  # a second into a slice of 8 s


@pytest.fixture(scope="module")
def monitor():
    """It has seen ten requests a second, and 72 waiting throughout."""
    sidecar, rank = OfflineSidecar(Config(), T0, name="vllm-0"), Rank().set(8, 72, 0.5)
    for second in (*range(0, 500, 50), *range(500, 602)):
        sidecar.take(Poll(T0 + second, 200, scrape_text(rank.serve(10))))
    return sidecar.monitor


@pytest.fixture
def page_at(monitor, monkeypatch):
    def page_at(now, window):
        clock = SimpleNamespace(time=lambda: now, perf_counter=web.time.perf_counter)
        monkeypatch.setattr(web, "time", clock)
        return web.Site(monitor, lambda: None).status_page(window).decode()

    return page_at


def test_the_newest_column_is_as_high_as_the_rest_and_ends_now(monitor):
    report = monitor.report_last(57, LAST_POLL)

    columns = Timeline.of(report.models[0], report.start, report.end).columns

    assert [(c.waiting, c.arrivals) for c in columns] == [pytest.approx((72, 10))] * 8
    assert (columns[0].start, columns[-1].end) == (report.start, LAST_POLL)


def test_a_minute_holds_no_request_from_before_it(page_at):
    page = page_at(LAST_POLL + 0.9, "1m")

    requests, seconds = map(int, re.search(r"of (\d+) requests in the last (\d+) s", page).groups())

    assert 52 <= seconds <= 60
    assert requests == 10 * seconds


def test_the_page_says_when_polling_has_stopped_though_the_sidecar_answers(page_at):
    assert "has not polled" not in page_at(LAST_POLL + 60, "15m")
    assert "it has not polled vllm-0 since 22:23:21 UTC" in page_at(LAST_POLL + 100, "15m")


def test_many_slices_make_few_columns_and_lose_no_request():
    spells = [Spell(60 + index % 7) for index in range(700)]
    (model,) = window_of(spells, 60).report().models

    columns = Timeline.of(model, MONDAY, MONDAY + 700 * 60).columns

    assert MOST_COLUMNS / 2 <= len(columns) <= MOST_COLUMNS + 1
    drawn = sum(column.arrivals * (column.end - column.start) for column in columns)
    assert drawn == pytest.approx(sum(spell.requests for spell in spells))


@pytest.mark.parametrize(
    ("afterwards", "label", "mood"),
    [
        (Spell(100), "Recovered", "good"),
        (Spell(100, 8), "Partly recovered", "warn"),
        (Spell(0), "Incident over", "warn"),
        (Spell(100, 60), "Over budget", "bad"),
    ],
)
def test_only_requests_within_the_target_show_a_recovery(afterwards, label, mood):
    report = window_of([Spell(100)] * 5 + [Spell(100, 60)] * 5 + [afterwards] * 20, 10).report()

    (card,) = cards_of(replace(report, start=MONDAY, end=MONDAY + 300), is_live=True)

    assert (card.situation.label, card.situation.mood) == (label, mood)


def test_a_saved_report_that_ends_well_still_gives_the_verdict_on_its_window():
    report = window_of([Spell(100)] * 5 + [Spell(100, 60)] * 5 + [Spell(100)] * 20, 10).report()
    verdict = report.models[0].verdict

    (card,) = cards_of(replace(report, start=MONDAY, end=MONDAY + 300), is_live=False)

    assert (card.situation.label, card.situation.mood) == ("Recovered", "warn")
    assert [text for _, text in card.situation.said[1:]] == [verdict.headline, verdict.remedy]
    assert verdict.headline.startswith("Over budget: 10% of requests")


def test_a_few_misses_within_the_target_are_no_call_to_act():
    report = window_of([Spell(100, 3)] + [Spell(100)] * 20, 10).report()

    (card,) = cards_of(replace(report, start=MONDAY, end=MONDAY + 210), is_live=True)

    assert card.situation.said == [("The misses", "Their time was lost in the queue phase.")]
