"""Windows of history made from stated rates and times, so that a week costs milliseconds."""

from bisect import bisect_left
from typing import NamedTuple

from ttft_exporter.accounting import entries
from ttft_exporter.accounting.history import Presence, Subject, TimeSlice
from ttft_exporter.accounting.tally import PHASE_LADDER, Tally, Total
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Pool, Timer

MONDAY = 1_699_833_600  # 2023-11-13 00:00 UTC
FAST = {Phase.QUEUE: 0.05, Phase.PREFILL: 0.2}
DEFAULT = Budget()


class Spell(NamedTuple):
    """What one replica did in one slice."""

    requests: float
    slow: float = 0  # of them, those that lost 5 s more in `phase`
    phase: Phase = Phase.QUEUE
    is_down: bool = False
    stalled: float = 0  # seconds
    width: float | None = None  # of its slice, if that is not the usual one


def window_of(spells, width, *, since=0, budget=DEFAULT, model="llama"):
    """`spells` has a `Spell` for each slice from Monday on, or one for each replica by name."""
    subject, slices, at = Subject(Pool(model)), [], MONDAY
    for spell in spells:
        seconds = getattr(spell, "width", None) or width
        piece = TimeSlice(at, at := at + seconds)
        piece.note_budgets(subject, [budget])
        for name, own in (spell if isinstance(spell, dict) else {"pod": spell}).items():
            piece.note(
                name, Presence(frozenset([subject.pool]), "", seconds, own.is_down * seconds)
            )
            tally = _tally(own, budget)
            tally.replicas[name] = tally.workload()
            piece.add(subject, tally)
        slices.append(piece)
    return Window(slices, MONDAY + since)


def _tally(spell, budget):
    tally, slow = Tally(), FAST | {spell.phase: FAST.get(spell.phase, 0) + 5}
    tally.totals.add(Total.STALLED_SECONDS, spell.stalled)
    for phases, requests in ((FAST, spell.requests - spell.slow), (slow, spell.slow)):
        if requests:
            ttft = sum(phases.values())
            tally.budgets[budget.name].count(requests, *[requests * (ttft > budget.ttft)] * 3)
            tally.timers[Timer.FIRST_TOKEN].counts.add(0, requests)
            tally.timers[Timer.FIRST_TOKEN].total += requests * ttft
            tally.first_tokens.add(ttft, requests)
            tally.totals.add(Total.EXACT_FIRST_TOKENS, requests)
            tally.split.add(phases, requests)
            for phase, seconds in phases.items():
                tally.phase_times[phase].counts.add(bisect_left(PHASE_LADDER, seconds), requests)
            entries.enter_finished(tally, phases, requests, budget)
    return tally
