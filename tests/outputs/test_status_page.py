"""The status page and the HTML report, in a real browser."""

import time

import pytest
from playwright.sync_api import expect, sync_playwright

from harness.real.processes import free_port
from harness.real.programs import chromium
from harness.real.servers import ttft
from harness.simulators.otlp import export_body, post
from harness.simulators.vllm_metrics import Rank, Request, scrape_text

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
HOSTILE = '<img src=x onerror="document.title=1">&amp;</h2>'


@pytest.fixture(scope="module")
def browser():
    program = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def tab(browser):
    tab = browser.new_page()
    tab.fetched, tab.errors = [], []
    tab.on("request", lambda request: tab.fetched.append(request.url))
    tab.on("console", lambda message: tab.errors.append(message.text))
    yield tab
    tab.close()


def boxes(waterfall):
    return {
        bar.get_attribute("title"): bar.bounding_box() for bar in waterfall.locator(".bar").all()
    }


def test_the_status_page_shows_an_incident_without_being_reloaded(tab, serve, start_sidecar):
    rank, port = Rank(), free_port()
    engine = serve(scrape_text(rank))
    sidecar = start_sidecar("--engine", engine.url, "--records.http", port)
    sidecar.until(lambda seen: seen.state == "ready")
    tab.goto(sidecar.url)
    expect(tab.locator(".headline")).to_have_text("No requests.")

    engine.answer = scrape_text(rank.serve(queue=3, prefill=1))
    post(port, export_body([Request(at=time.time() - 4.51, queue=3, prefill=1)], first_id=0xFEED))

    expect(tab.locator(".headline")).to_contain_text("Over budget", timeout=15_000)
    expect(tab.locator("section")).to_contain_text("75% of the overrun is queue")
    expect(tab.locator(".slowest")).to_contain_text(f"{0xFEED:032x}")
    assert tab.locator("svg rect").count() == 3
    tab.get_by_role("link", name="1m").click()
    expect(tab.locator("[aria-current]")).to_have_text("1m")
    assert {url.partition("?")[0] for url in tab.fetched} == {f"{sidecar.url}/"}
    assert tab.errors == []


@pytest.mark.parametrize(("width", "theme"), [(1200, "light"), (360, "dark")])
def test_the_html_report_draws_phases_to_scale_and_names_as_text(tab, save, tmp_path, width, theme):
    html = tmp_path / "report.html"
    ttft(
        "explain",
        save(scrape_text(Rank(HOSTILE).serve(queue=3, prefill=1, overhead=0))),
        "--html",
        html,
    )
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(color_scheme=theme)

    tab.goto(html.as_uri())

    waterfall = tab.locator(".waterfall").first
    queue, prefill = (boxes(waterfall)[phase] for phase in ("queue", "prefill"))
    budget = waterfall.locator(".limit").first.bounding_box()
    assert queue["width"] == pytest.approx(3 * prefill["width"], abs=2)
    assert prefill["x"] == pytest.approx(queue["x"] + queue["width"], abs=1)
    assert budget["x"] == pytest.approx(queue["x"] + queue["width"] * 2 / 3, abs=2)
    assert tab.locator("h2").inner_text() == HOSTILE
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert (tab.fetched, tab.errors) == ([html.as_uri()], [])
    assert html.stat().st_size < 20_000
