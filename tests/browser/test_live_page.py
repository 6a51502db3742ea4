"""The status page of a running sidecar."""

import re
import signal
import time

import pytest
from playwright.sync_api import expect

from harness.real.processes import free_port
from harness.simulators.otlp import export_body, post
from harness.simulators.vllm_metrics import Rank, Request, scrape_text

pytestmark = pytest.mark.browser
SELECT = """(element, words) => {
    const node = [...element.childNodes].find((child) => child.data?.includes(words));
    const start = node.data.indexOf(words);
    getSelection().setBaseAndExtent(node, start, node, start + words.length);
}"""


def test_a_start(tab, stage, first_screen):
    tab.goto(stage("start"))

    said = first_screen()

    assert "The engine is starting, and not serving yet." in said
    assert "has been starting for about 40 s" in said
    assert "Keep traffic on other replicas" in said
    assert tab.title() == "Starting: TTFT budget"


def test_a_breach(tab, stage, first_screen):
    tab.goto(stage("breach"))

    said = first_screen()

    assert re.search(
        r"Over budget since 22:15:2\d UTC: about 9\d% of requests missed the 2 s", said
    )
    assert re.search(
        r"would be enough: Raise --max-num-seqs from 8 to \d\d: .* Run \d replicas", said
    )
    assert said.count("from 8 to") == 1
    assert "--max-num-seqs" in tab.locator(".action code").all_inner_texts()
    assert tab.locator(".tiles div", has_text="capacity").locator("b").inner_text() == "None"
    assert tab.title() == "Over budget: TTFT budget"
    targets = [link.bounding_box() for link in tab.locator("header a, button").all()]
    assert min(min(box["width"], box["height"]) for box in targets) >= 44


def test_a_recovery_is_told_in_the_past_tense(tab, stage, first_screen):
    tab.goto(stage("recovery"))

    said = first_screen()

    assert re.search(r"Recovered .* The incident ended at 22:16:3\d UTC. Since then, 0 of", said)
    assert "The cause was the limit on running requests." in said
    assert "would have been enough: Raise --max-num-seqs from 8 to" in said
    assert "is taken" not in tab.locator("body").inner_text()
    assert tab.title() == "TTFT budget"


def test_low_headroom_is_a_warning_with_a_remedy(tab, stage, first_screen):
    tab.goto(stage("near-capacity"))

    said = first_screen()

    assert re.search(r"Low headroom .* Within budget: .* headroom", said)
    assert re.search(r"would leave more room: .*Run 2 replicas", said)
    assert tab.locator(".limit-label", has_text="Capacity").is_visible()
    assert tab.title() == "Low headroom: TTFT budget"


def test_an_outage(tab, stage, first_screen):
    tab.goto(stage("outage"))

    said = first_screen()

    assert "The engine is down" in said
    assert "since 22:15:20 UTC" in said
    assert "Connection refused." in said
    assert "Send traffic to other replicas." in said
    assert "Within budget" not in said


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ("after-outage", "An outage of 48 s ended at 22:16:08 UTC."),
        ("stall", "Stalled: no token has come since 22:15:20 UTC."),
        ("replica-down", "vllm-0 is down, or cannot be reached."),
    ],
)
def test_no_trouble_is_shown_as_nothing_to_do(tab, stage, first_screen, scene, words):
    tab.goto(stage(scene))

    assert words in first_screen()
    assert tab.locator(".action").is_visible()
    assert "nothing to do" not in tab.locator("body").inner_text()


def test_of_two_models_the_failing_one_comes_first(tab, stage, first_screen):
    tab.goto(stage("two-models"))

    said = first_screen()

    assert "Over budget zephyr" in said
    assert "Over budget since" in said
    assert tab.locator(".overview a").all_text_contents() == [
        "Over budget zephyr",
        "Within budget aya",
    ]
    assert tab.locator("h2").all_inner_texts() == ["zephyr", "aya"]


def test_an_update_keeps_the_selection_the_focus_and_what_was_closed(tab, stage):
    tab.clock.install()
    tab.goto(stage("healthy"))
    tab.locator(".tiles dd").first.evaluate(SELECT, "requests in the last")
    tab.locator(".more").evaluate("details => details.open = false")
    tab.get_by_role("link", name="5m", exact=True).evaluate("link => link.focus()")

    for scene, headline in (("breach", "Over budget since"), ("recovery", "The incident ended")):
        url = stage(scene)
        tab.clock.run_for(5000)
        expect(tab.locator(".headline")).to_contain_text(headline)

    assert tab.evaluate("getSelection().toString()") == "requests in the last"
    assert tab.evaluate("document.activeElement.textContent") == "5m"
    assert not tab.locator(".charts").is_visible()
    tab.locator(".more").evaluate("details => details.open = true")
    tab.evaluate("getSelection().empty()")
    updated = tab.locator("main").inner_text(), tab.locator(".charts").screenshot()
    tab.goto(url)
    assert (tab.locator("main").inner_text(), tab.locator(".charts").screenshot()) == updated


def test_it_works_by_keyboard_and_can_be_paused(tab, stage):
    tab.clock.install()
    tab.goto(stage("healthy"))

    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    stage("breach")
    tab.clock.run_for(20_000)

    expect(tab.get_by_role("alert")).to_contain_text("out of date. Updates are paused.")
    assert len(tab.fetched) == 1
    tab.keyboard.press("Enter")
    expect(tab.locator(".headline")).to_contain_text("Over budget")
    expect(tab.get_by_role("alert")).to_be_hidden()
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(tab.locator("[aria-current]")).to_have_text("1m")


def test_a_page_whose_script_is_blocked_says_when_it_is_out_of_date(tab, stage):
    def strict(route):
        reply = route.fetch()
        route.fulfill(response=reply, headers={"Content-Security-Policy": "script-src 'none'"})

    tab.route("**/*", strict)
    tab.goto(stage("healthy"))
    warning = tab.get_by_text("cannot update itself")

    expect(warning).to_be_hidden()
    tab.evaluate("document.getAnimations().forEach((wait) => wait.finish())")
    expect(warning).to_be_visible()


def test_a_hung_sidecar_and_its_return(tab, serve, start_sidecar, first_screen):
    rank, port = Rank(), free_port()
    engine = serve(scrape_text(rank))
    sidecar = start_sidecar("--engine", engine.url, "--records.http", port)
    sidecar.until(lambda seen: seen.state == "ready")
    engine.answer = scrape_text(rank.serve(40))
    sidecar.until(lambda seen: seen("ttft_budget_requests_total"))
    tab.clock.install()
    tab.goto(sidecar.url)
    expect(tab.locator(".headline")).to_contain_text("Within budget")

    sidecar.process.send_signal(signal.SIGSTOP)
    tab.clock.run_for(17_000)

    assert "These figures are out of date. The sidecar does not answer." in first_screen()
    assert re.fullmatch(r"Updated [1-5]\d s ago", tab.locator("#age").inner_text())
    assert tab.title() == "Out of date: TTFT budget"
    expect(tab.locator("main")).to_have_css("filter", "grayscale(1)")

    sidecar.process.send_signal(signal.SIGCONT)
    expect(tab.get_by_role("alert")).to_be_hidden()
    engine.answer = scrape_text(rank.serve(queue=3, prefill=1))
    post(port, export_body([Request(at=time.time() - 4.51, queue=3, prefill=1)], first_id=0xFEED))

    expect(tab.locator(".slowest")).to_contain_text(f"{0xFEED:032x}", timeout=15_000)
    assert tab.locator(".slowest .track").bounding_box()["width"] > 300  # on a phone
    assert set(tab.fetched) == {f"{sidecar.url}/"}
    assert tab.errors == []
