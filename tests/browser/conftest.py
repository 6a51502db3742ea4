"""A real Chromium, and the sidecar's real web server in front of a scene."""

import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from harness.real.npm import npm_folder
from harness.real.programs import chromium
from tests.browser import scenes
from ttft_exporter.outputs.status_page import render_status_page
from ttft_exporter.plumbing.http_server import Server
from ttft_exporter.sidecar import web

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
VIEWS = [(1280, "light"), (390, "dark"), (1280, "dark"), (390, "light")]
_AXE = """async () => (await axe.run({resultTypes: ["violations"]})).violations.map(
    (found) => `${found.impact} ${found.id}: ${found.nodes.map((n) => n.target).join(", ")}`)"""
_FIRST_SCREEN = """() => [...document.querySelectorAll("h2, p, .pill, .action li, .tiles div")]
    .filter((e) => e.checkVisibility({visibilityProperty: true}))
    .filter((e) => e.getBoundingClientRect().bottom <= innerHeight)
    .map((e) => e.textContent.replace(/\\s+/g, " ").trim()).join(" ")"""


@pytest.fixture(scope="session")
def browser():
    program = chromium()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="session")
def axe():
    folder = npm_folder("axe", {"axe-core": "4.14.1"})
    return (folder / "node_modules" / "axe-core" / "axe.min.js").read_text()


@pytest.fixture
def tab(browser):
    tab = browser.new_page(viewport={"width": 1280, "height": 720})
    tab.fetched, tab.errors = [], []
    tab.on("request", lambda request: tab.fetched.append(request.url))
    tab.on("console", lambda message: tab.errors.append(message.text))
    tab.on("pageerror", lambda error: tab.errors.append(str(error)))
    yield tab
    tab.close()


@pytest.fixture
def stage(stack, monkeypatch):
    """`stage(scene)` gives the page's address. Called again, it changes what is served there."""
    shown = SimpleNamespace(site=None, now=None)
    clock = SimpleNamespace(time=lambda: shown.now, perf_counter=web.time.perf_counter)
    monkeypatch.setattr(web, "time", clock)
    server = Server(("127.0.0.1", 0), lambda *a: web.WebHandler(shown.site, None, *a))
    stack.callback(server.stop)
    server.start()

    def stage(scene):
        monitor, shown.now = scenes.watched(scene)
        shown.site = shown.site or web.Site(monitor, lambda: None)
        shown.site._monitor = monitor  # a browser keeps its connection, and so its handler
        return f"http://127.0.0.1:{server.port}/"

    return stage


@pytest.fixture
def open_report(tab, save):
    return lambda report: tab.goto(save(render_status_page(report), "report.html").as_uri())


@pytest.fixture
def first_screen(tab, axe, request):
    """Checks the page at each size and in each theme, and returns what a phone shows of it first.

    With SCREENSHOTS set to a folder, a picture of each is left there.
    """

    def look():
        tab.evaluate(axe)
        for number, (width, theme) in enumerate(VIEWS):
            tab.set_viewport_size({"width": width, "height": 720})
            tab.emulate_media(color_scheme=theme)
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            if number < 2:  # both sizes and both themes
                assert tab.evaluate(_AXE) == []
            if folder := os.environ.get("SCREENSHOTS"):
                name = re.sub(r"\W+", "-", f"{request.node.name[5:70]} {width} {theme}") + ".png"
                tab.screenshot(path=Path(folder, name), full_page=True)
        assert tab.errors == []
        return tab.evaluate(_FIRST_SCREEN)

    return look
