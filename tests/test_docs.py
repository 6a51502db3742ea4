"""The manual stays short, its links lead somewhere, and it names what was released."""

import re

import pytest
import yaml

from harness.paths import ROOT
from ttft_exporter.model.phases import Phase

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
RELEASED = yaml.safe_load((ROOT / "tests/surface/released.yaml").read_text())


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def words_in_code(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", prose(page)))))


def test_the_manual_has_at_most_16_000_words_without_the_metrics_reference():
    written = (page for page in DOCS.rglob("*.md") if page.name != "metrics.md")

    assert sum(len(page.read_text().split()) for page in written) <= 16_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_lead_to_a_file_and_a_heading(page):
    links = set(re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)))

    assert [link for link in links if not resolves(link, page)] == []


def test_pages_that_the_product_and_its_deployment_files_name_exist():
    files = (path for top in ("exporter", "deploy") for path in (ROOT / top).rglob("*"))
    texts = (path.read_text() for path in files if path.suffix in (".py", ".md", ".yaml", ".txt"))
    named = {link for text in texts for link in re.findall(r"\bdocs/\w+\.md(?:#[\w-]+)?", text)}

    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []


def test_the_reference_names_every_released_flag():
    named = set(re.findall(r"--[\w.-]*\w", (DOCS / "commands.md").read_text()))
    uses = (use for uses in RELEASED["commands"].values() for use in uses)
    flags = {use.split()[0] for use in uses if use.startswith("--")}

    assert flags - named == set()


@pytest.mark.parametrize(
    ("page", "keys"),
    [
        ("commands.md", "explain_json"),
        ("commands.md", "probe_json"),
        ("commands.md", "recording_keys"),
        ("config.md", "config_keys"),
    ],
)
def test_the_reference_names_every_released_key(page, keys):
    released = {word for key in RELEASED[keys] for word in re.findall(r"\w+", key)}

    assert released - words_in_code(DOCS / page) - set(Phase) == set()
