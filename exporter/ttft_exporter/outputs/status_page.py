"""The status page and the HTML report: one document, with nothing to fetch but itself."""

import base64
import contextlib
import hashlib
from collections.abc import Mapping

from ttft_exporter.cold_starts import wording
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.model.errors import TtftError
from ttft_exporter.outputs import layout
from ttft_exporter.outputs.html import terms
from ttft_exporter.outputs.html.cards import cards_of
from ttft_exporter.outputs.review import tables
from ttft_exporter.outputs.review.budgets import budgets_config


def render_status_page(
    report: Report, links: Mapping[str, str | None] | None = None, trouble: str | None = None
) -> str:
    """With links (label to address; None for the present view) it is live and updates itself.

    `trouble` is what is wrong with the sidecar itself.
    """
    from ttft_exporter.outputs.html.templating import asset, render

    cards = cards_of(report, is_live=bool(links))
    placed, config = {note for card in cards for note in card.notes}, ""
    if not links:  # a few minutes are too little to choose a budget by
        with contextlib.suppress(TtftError):
            config = budgets_config(report)
    script = asset("live.js")
    return render(
        "status.html",
        report=report,
        cards=cards,
        notes=[note for note in report.notes if note not in placed],
        config=config,
        links=links,
        trouble=trouble,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        layout=layout,
        tables=tables,
        terms=terms,
        wording=wording,
    )
