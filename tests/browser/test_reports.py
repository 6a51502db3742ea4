"""The report that `explain --html` saves."""

import pytest

from harness.real.servers import ttft
from harness.simulators.vllm_metrics import Rank, scrape_text
from tests.browser import scenes

pytestmark = pytest.mark.browser
HOSTILE = '<img src=x onerror="document.title=1">&amp;</h2>'


@pytest.mark.parametrize(
    ("capture", "headline", "events"),
    [
        (
            "stall",
            "The incident ended at 08:01:08 UTC.",
            [
                "The engine stalled 08:00:55 to 08:01:05 UTC",
                "Incident: a stalled engine 08:00:55 to 08:01:08 UTC",
            ],
        ),
        (
            "restart",
            "An outage of 47 s ended at 08:02:25 UTC.",
            ["Outage 08:01:38 to 08:02:25 UTC", "The engine started 08:01:57 to 08:02:24 UTC"],
        ),
        ("cold-start", "Within budget", ["The engine started 07:55:49 to 07:56:15 UTC"]),
        (
            "prefix-warm-then-busted",
            "Within budget",
            ["Prefix cache hits fell At about 07:58:25 UTC They went from 93% to 0% of prompt"],
        ),
    ],
)
def test_a_real_capture_tells_what_happened_and_when(
    tab, open_report, first_screen, capture, headline, events
):
    open_report(scenes.capture(capture))

    assert headline in first_screen()
    told = [" ".join(text.split()[1:]) for text in tab.locator(".story li").all_inner_texts()]
    assert [text[: len(event)] for text, event in zip(told, events, strict=True)] == events
    assert tab.locator(".lane .badge").count() == len(events)
    assert "scrapes.jsonl" not in tab.locator("body").inner_text()


def test_a_mark_stands_at_its_time_on_the_axis(tab, open_report):
    open_report(scenes.capture("restart"))

    outage = tab.locator(".lane .outage").bounding_box()
    ticks = (tab.locator(".x").first.get_by_text(time) for time in ("08:01:40", "08:02:20"))
    first, last = (box["x"] + box["width"] / 2 for box in (tick.bounding_box() for tick in ticks))

    second = (last - first) / 40
    assert outage["x"] == pytest.approx(first - 2 * second, abs=second)
    assert outage["width"] == pytest.approx(47 * second, abs=second)


def test_a_week_leads_with_its_attainment_and_lists_its_days_and_incidents(
    tab, open_report, first_screen
):
    open_report(scenes.week())

    said = first_screen()

    assert "Within budget: 3.3% of requests missed the 2 s budget; the target allows 5%." in said
    assert "There were 3 incidents." in said
    assert "96.7% of 3,618,000 requests" in said
    assert "98.8% were within budget in the 7 days before" in said
    days = tab.get_by_role("group", name="By day").locator("tbody tr").all_inner_texts()
    assert [day.split()[-1] for day in days] == ["met", "missed", *["met"] * 5]
    assert [when[:3] for when in tab.locator(".when").all_inner_texts()] == ["Tue", "Thu", "Sat"]


def test_phases_are_drawn_to_scale_and_names_stay_text(tab, save, tmp_path, first_screen):
    html = tmp_path / "report.html"
    dump = save(scrape_text(Rank(HOSTILE).serve(queue=3, prefill=1, overhead=0)))
    ttft("explain", dump, "--html", html)

    tab.goto(html.as_uri())

    assert HOSTILE in first_screen()
    waterfall = tab.locator(".waterfall").first
    queue, prefill = (waterfall.get_by_title(p).bounding_box() for p in ("queue", "prefill"))
    budget = waterfall.locator(".limit").first.bounding_box()
    assert queue["width"] == pytest.approx(3 * prefill["width"], abs=2)
    assert prefill["x"] == pytest.approx(queue["x"] + queue["width"], abs=1)
    assert budget["x"] == pytest.approx(queue["x"] + queue["width"] * 2 / 3, abs=2)
    assert tab.fetched == [html.as_uri()]
    assert "<script" not in html.read_text()
    assert html.stat().st_size < 25_000
