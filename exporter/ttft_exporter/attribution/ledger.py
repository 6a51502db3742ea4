"""One model's account on one engine: steps are booked, or held open until their records come."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ttft_exporter.attribution import entries, exact_entries
from ttft_exporter.attribution.matching import (
    OpenFinishes,
    OpenFirstTokens,
    OpenPolls,
    RankFinishes,
)
from ttft_exporter.attribution.placement import place
from ttft_exporter.attribution.steps import Step
from ttft_exporter.attribution.sums import Sums
from ttft_exporter.attribution.tail import Decoding, estimate_requests
from ttft_exporter.attribution.tally import Split, Tally
from ttft_exporter.config import ModelBudgets
from ttft_exporter.readings import Record, SeriesKey

# Engines send spans every 5 s; this leaves room for a retry.
RECORD_WAIT_SECONDS = 15.0
# On a busy engine a first token waits for its record for twice the longest recent decode,
# within these limits.
DECODE_WAIT_SECONDS = (60.0, 900.0)
DECODE_MEMORY = 0.999  # what is left of that longest decode after each poll
# A record is matched closely in time; if that fails for a few polls, the clocks may differ.
CLOSE_SLACK, LOOSE_SLACK = 0.1, 3.0
# Records come in order of finish, so near a poll two can take each other's first tokens.
_EVER_LOOSER = (0.0, CLOSE_SLACK, LOOSE_SLACK)


class Ledger:
    def __init__(self, budgets: ModelBudgets, book: Callable[[float, Tally], None]) -> None:
        self.budgets, self._book = budgets, book
        self._decoding: defaultdict[SeriesKey, Decoding] = defaultdict(Decoding)
        self._first_tokens: OpenPolls[OpenFirstTokens] = OpenPolls()
        self._finishes: OpenPolls[OpenFinishes] = OpenPolls()
        self._in_flight = self._longest_decode = 0.0

    @property
    def is_settled(self) -> bool:
        return not (self._first_tokens or self._finishes)

    def enter(self, steps: Sequence[Step], *, expects_records: bool) -> None:
        """The steps of one poll, one for each rank."""
        tally, end = Tally(), steps[0].end
        # A breach waits for its record only if the budget depends on the prompt's size.
        judge = None if expects_records and self.budgets.sized else self.budgets.unsized
        held = []
        for step in steps:
            decoding = self._decoding[step.scheduler]
            entries.enter_step(tally, step)
            if step.first_tokens is not None:
                decoding.add(place(step.first_tokens))
                entries.enter_quantiles(tally, step.first_tokens)
                if judge:
                    entries.enter_breaches(tally, step.first_tokens, judge)
            if finished := step.finished:
                rank = RankFinishes(finished, decoding.take(finished.requests))
                decoding.keep_at_most(_in_flight(step))
                if expects_records and finished.requests and finished.durations:
                    held.append(rank)
                else:
                    self._estimate(tally, [rank])
                    tally.split.merge(Split(finished.requests, Sums(finished.phases)))
        self._book(end, tally)

        self._in_flight = sum(map(_in_flight, steps))
        for gone in self._decoding.keys() - {step.scheduler for step in steps}:
            del self._decoding[gone]
        if held:
            self._finishes.add(OpenFinishes(end, held))
        seen = [s.first_tokens for s in steps if s.first_tokens and s.first_tokens.count]
        if seen and expects_records:
            self._first_tokens.add(OpenFirstTokens(min(step.start for step in steps), end, seen))

    def has_room(self, record: Record, slack: float) -> bool:
        """For both its finish and its first token."""
        finishes = self._finishes.find(record, record.finished_at, slack)
        return bool(finishes and self._first_tokens.find(record, record.first_token_at, slack))

    def claim_clear_cases(self, records: Iterable[Record]) -> list[Record]:
        """Most records, in bulk. Returns those that must be tried singly, in order of finish."""
        taken, rest = self._finishes.take_clear_cases(records, lambda r: r.arrived_at + r.duration)
        _, unplaced = self._first_tokens.take_clear_cases(taken, lambda r: r.arrived_at + r.ttft)
        for record in unplaced:
            self.claim_first_token(record, _EVER_LOOSER)
        return rest

    def claim(self, record: Record, slack: float) -> bool:
        finishes = self._finishes.find(record, record.finished_at, slack)
        if finishes is None:
            return False
        finishes.take([record])
        self.claim_first_token(record, _EVER_LOOSER)
        return True

    def claim_first_token(self, record: Record, slacks: Iterable[float] = (CLOSE_SLACK,)) -> None:
        for slack in slacks:
            if first_tokens := self._first_tokens.find(record, record.first_token_at, slack):
                first_tokens.take([record])
                return

    def settle(self, now: float, *, everything: bool) -> int:
        """Books what no longer waits. Returns how many finished requests got no record."""
        unrecorded = self._settle_finishes(now, everything)
        # What waited for a record is booked as of now, or long decodes would fall out of windows.
        judged = Tally()
        self._enter_first_token_claims(judged)
        self._settle_first_tokens(now, everything, judged)
        if judged.budgets:
            self._book(now, judged)
        return unrecorded

    def _estimate(self, tally: Tally, ranks: Iterable[RankFinishes]) -> None:
        for finished, ttfts in ranks:
            for phases, requests in estimate_requests(finished, ttfts):
                entries.enter_finished(tally, phases, requests, self.budgets.unsized)

    def _settle_finishes(self, now: float, everything: bool) -> int:
        due = []
        for poll in self._finishes:
            if poll.claimants:
                exact_entries.enter_finishes(poll.exact, poll.claimants, self.budgets)
                poll.claimants = []
            if everything or not poll.vacant or now - poll.end > RECORD_WAIT_SECONDS:
                due.append(poll)
                self._estimate(poll.exact, poll.unclaimed())
                if poll.vacant or not _agrees(poll):
                    poll.exact.split = Split(poll.requests, Sums(poll.phases))
                self._book(poll.end, poll.exact)
        self._finishes.remove(due)
        return sum(poll.vacant for poll in due)

    def _enter_first_token_claims(self, judged: Tally) -> None:
        self._longest_decode *= DECODE_MEMORY
        for poll in self._first_tokens:
            if records := poll.claimants:
                poll.claimants = []
                exact_entries.enter_quantiles(poll.exact, records)
                account = judged if self.budgets.sized else poll.exact
                exact_entries.enter_breaches(account, records, self.budgets)
                longest = max(record.duration - record.ttft for record in records)
                self._longest_decode = max(self._longest_decode, longest)

    def _settle_first_tokens(self, now: float, everything: bool, judged: Tally) -> None:
        """Oldest first, once more are open than can still bring a record."""
        to_come = self._in_flight + sum(poll.vacant for poll in self._finishes)
        still_open = sum(poll.vacant for poll in self._first_tokens)
        shortest, longest = DECODE_WAIT_SECONDS
        patience = max(shortest, 2 * self._longest_decode) if to_come else RECORD_WAIT_SECONDS
        due = []
        for poll in self._first_tokens:
            age, is_surplus = now - poll.end, still_open - poll.vacant >= to_come
            if everything or not poll.vacant or age > longest or (is_surplus and age > patience):
                still_open -= poll.vacant
                due.append(poll)
                self._correct(poll, judged)
        self._first_tokens.remove(due)

    def _correct(self, poll: OpenFirstTokens, judged: Tally) -> None:
        """Takes back the first estimate, and estimates again what no record has replaced."""
        tally, budget = poll.exact, self.budgets.unsized
        for histogram in poll.ranks:
            entries.enter_quantiles(tally, histogram, sign=-1)
            if not self.budgets.sized:
                entries.enter_breaches(tally, histogram, budget, sign=-1)
        for histogram in poll.unclaimed():
            entries.enter_quantiles(tally, histogram)
            entries.enter_breaches(judged if self.budgets.sized else tally, histogram, budget)
        self._book(poll.end, tally)


def _in_flight(step: Step) -> float:
    if step.load.running is None:
        # Unknown for a scheduler; but some of a model's series belong to no scheduler at all.
        return 0 if step.first_tokens is None else 1e9
    return step.load.running + (step.load.waiting or 0)


def _agrees(poll: OpenFinishes) -> bool:
    """Whether its records are surely of its own requests, and not of like ones."""
    recorded = poll.exact.split.phases
    return all(
        math.isclose(recorded.get(phase, 0.0), poll.phases[phase], abs_tol=1e-4)
        for phase, _ in poll.timed
    )
