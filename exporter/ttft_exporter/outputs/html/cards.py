"""What the status page says of each model, and of engines that serve none yet, worst first."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ttft_exporter.diagnosis.changes import listed
from ttft_exporter.diagnosis.marks import find_marks
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.model.status import State, Status
from ttft_exporter.outputs.html import situation
from ttft_exporter.outputs.html.remedies import unsized, with_remedies
from ttft_exporter.outputs.html.situation import Situation
from ttft_exporter.outputs.html.story import StoryEntry, tell
from ttft_exporter.outputs.html.tiles import Tile, tiles
from ttft_exporter.outputs.html.timeline import Timeline


@dataclass(frozen=True, slots=True)
class Card:
    title: str
    situation: Situation
    notes: Sequence[str]  # those of the report's that are about its engines
    model: ModelReport | None = None
    tiles: Sequence[Tile] = ()
    timeline: Timeline | None = None
    story: Sequence[StoryEntry] = ()
    left_out: int = 0

    @property
    def anchor(self) -> str:
        """It stays the same when the cards change places."""
        return f"card-{zlib.crc32(ascii(self.title).encode()):08x}"


def cards_of(report: Report, *, is_live: bool) -> list[Card]:
    cards = [_of_model(model, report, is_live) for model in report.models]
    return sorted([*cards, *_of_other_engines(report)], key=_need)


def _need(card: Card) -> tuple[int, float]:
    spent = card.model.error_budget_spent if card.model else None
    # Healthy models keep their places, or the page would move under its reader.
    return card.situation.urgency, -(spent or 0) if card.situation.mood == "bad" else 0


def _of_model(model: ModelReport, report: Report, is_live: bool) -> Card:
    if report.start is None or not model.timeline:  # a log, say, is replayed at made-up times
        model = replace(model, timeline=(), incidents=None)
    engines = _engines_of(model, report)
    starts = [s for s in report.cold_starts if engines and s.target in ("", *engines)]
    marks = find_marks(model, starts)
    model = unsized(model)
    now = with_remedies(situation.of_model(model, marks, engines, report.start), model)
    seconds = None if report.start is None or report.end is None else report.end - report.start
    return Card(
        model.title,
        now if is_live else situation.in_hindsight(now, model),
        _notes_on(engines, report),
        model,
        list(tiles(model, seconds, is_live=is_live)),
        Timeline.of(model, report.start, report.end),
        *tell(model, marks),
    )


def _engines_of(model: ModelReport, report: Report) -> dict[str, Status]:
    if model.vantage != "engine":
        return {}
    own = {name: status for name, status in report.engines.items() if model.pool in status.pools}
    if sum(other.pool == model.pool and other.vantage == "engine" for other in report.models) > 1:
        # The pool is split by some label, so only its rows say which engines are this part's.
        return {row.name: own[row.name] for row in model.replicas if row.name in own}
    return own


def _of_other_engines(report: Report) -> Iterator[Card]:
    shown = {model.pool for model in report.models if model.vantage == "engine"}
    others = {name: e for name, e in report.engines.items() if shown.isdisjoint(e.pools)}
    for state in State:
        alike = {name: status for name, status in others.items() if status.state is state}
        if alike and not (state is State.READY and shown):
            title = f"Engine{'s' * (len(alike) > 1)} {listed(sorted(alike))}"
            yield Card(title, situation.of_engines(state, alike), _notes_on(alike, report))


def _notes_on(engines: Mapping[str, Status], report: Report) -> list[str]:
    leads = tuple(f"Engine {name} has " for name in engines)
    flaws = {s.problem for s in engines.values() if s.problem and s.state.is_serving}
    notes = [note for note in report.notes if note.startswith(leads)]
    return [*notes, *(f"The engine's metrics have a flaw: {flaw}" for flaw in sorted(flaws))]
