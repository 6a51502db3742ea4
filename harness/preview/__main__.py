"""Draws the dashboards with Grafana's own npm packages, from a real Prometheus with an incident.

The pictures go to .tools/preview/pictures, and those that the docs show to docs/.
"""

import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from harness.paths import ROOT
from harness.real import stores
from harness.real.npm import GRAFANA_VERSION, npm_folder
from harness.real.programs import chromium
from harness.simulators.grafana import View, panels, units
from harness.simulators.incident import Incident
from harness.simulators.incident.facts import CHAT, DOCUMENTS, EARLIER, LOOKALIKE, RANGE
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import dashboards

# @grafana/prometheus is AGPL-3.0, so the bundle stays under .tools.
PACKAGES = {
    **{
        f"@grafana/{name}": GRAFANA_VERSION
        for name in ("data", "e2e-selectors", "i18n", "runtime", "schema", "ui")
    },
    "@grafana/prometheus": "13.1.4",
    "esbuild": "0.28",
    "react": "19",
    "react-dom": "19",
    "react-router-dom": "5",
    "rxjs": "7",
}
WIDTH = 1440
# Each picture in the docs, with how many rows of the grid it shows.
IN_DOCS = {"budget-dark": 39, "budget-light": 16}
NAMES = {CHAT: "meta-llama/Llama-3.1-8B-Instruct", LOOKALIKE: "google/gemma-3-27b-it"}
PLACE = {"cluster": "eu-1", "namespace": "serving"}
_PAGE = """<!doctype html><meta charset="utf-8"><link rel="stylesheet" href="page.css">
<body style="margin:0"><main></main><script src="page.js"></script>"""
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


def main():
    folder = _bundle()
    incident, by_uid = Incident(int(time.time())), dashboards(Monitoring())
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=_QUIET)
        tab, errors = browser.new_page(viewport={"width": WIDTH, "height": 900}), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.set_default_timeout(300_000)
        tab.goto((folder / "page.html").as_uri())

        def draw(store, uid, name, modes=("dark", "light"), ago=0, **chosen):
            end = incident.end - ago
            view = View(store, by_uid[uid], end - RANGE, end, chosen)
            for mode in modes:
                _draw(tab, folder, view, f"{name}-{mode}", mode)
                assert not errors, errors

        whole, bare = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
        with incident.in_prometheus(whole, Monitoring(), PLACE, names=NAMES) as store:
            for uid in by_uid:
                draw(store, uid, uid.removeprefix("ttft-"))
            draw(store, "ttft-budget", "sources-off", ["light"], model=DOCUMENTS)
            draw(store, "ttft-budget", "stalled", ["light"], ago=EARLIER[1] + 30)
        with stores.writable_prometheus(bare) as store:
            incident.write_to(store, PLACE, names=NAMES)
            draw(store, "ttft-budget", "no-rules", ["dark"])
    print(f"The pictures are in {folder / 'pictures'}")


def _bundle():
    folder = npm_folder("preview", PACKAGES)
    for name in ("bundle.mjs", "frames.js", "page.jsx"):
        shutil.copy(Path(__file__).with_name(name), folder)
    (folder / "page.html").write_text(_PAGE)
    subprocess.run(["node", "bundle.mjs"], cwd=folder, check=True)
    return folder


def _draw(tab, folder, view, name, mode):
    chosen = (
        view.scene.interpolate(f"{each['label']}: ${{{each['name']}:text}}")
        for each in view.dashboard["templating"]["list"][1:]
        if not each.get("hide")
    )
    height = tab.evaluate(
        "text => draw(JSON.parse(text))",  # Playwright's own encoding of an object is slow
        json.dumps(
            {
                "heading": " · ".join([f"Preview of {view.dashboard['title']}", *chosen]),
                "panels": list(_answered(view)),
                "from": view.start * 1000,
                "to": view.end * 1000,
                "mode": mode,
            }
        ),
    )
    unknown = {unit for unit in units(view.dashboard) if not unit.startswith("suffix:")}
    unknown -= set(tab.evaluate("knownUnits()"))
    assert not unknown, f"Grafana has no such unit: {unknown}"
    tab.set_viewport_size({"width": WIDTH, "height": height})
    tab.screenshot(path=folder / "pictures" / f"{name}.png")
    if name in IN_DOCS:
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": 56 + 38 * IN_DOCS[name]}
        tab.screenshot(path=ROOT / "docs" / "images" / f"dashboard-{name}.png", clip=clip)


def _answered(view):
    """Every row opened, and each target with its reply."""
    for row in (panel for panel in view.dashboard["panels"] if panel["type"] == "row"):
        yield row | {"title": view.scene.interpolate(row["title"])}
    for panel in panels(view.dashboard):
        requests = [view.request(panel, target) for target in panel["targets"]]
        replies = [{"result": view.ask(*x), "step": x[1].get("step", 0)} for x in requests]
        targets = zip(panel["targets"], replies, strict=True)
        yield panel | {"targets": [target | {"reply": reply} for target, reply in targets]}


if __name__ == "__main__":
    main()
