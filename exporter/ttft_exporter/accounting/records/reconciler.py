"""One model's account on one engine: steps are booked, or held open until their records come.

Polls decide how many requests there were, and a record only replaces one's estimate. A breach is
counted at the first token and corrected by its record. A counter never falls, so after too high an
estimate it pauses until the true count catches up.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from ttft_exporter.accounting import entries
from ttft_exporter.accounting.estimates.breaches import BreachEstimator, Rounding, expected_among
from ttft_exporter.accounting.estimates.placement import place
from ttft_exporter.accounting.estimates.tail import MAX_GROUPS, Decoding
from ttft_exporter.accounting.ranks import rank_names
from ttft_exporter.accounting.records import exact_entries
from ttft_exporter.accounting.records.estimated_entries import enter_estimated
from ttft_exporter.accounting.records.matching import (
    OpenFinishes,
    OpenFirstTokens,
    OpenPolls,
    RankFinishes,
    RankFirstTokens,
)
from ttft_exporter.accounting.records.overrun_bounds import OverrunBounds
from ttft_exporter.accounting.steps import Finished, Step
from ttft_exporter.accounting.tally import Split, Tally
from ttft_exporter.model.budgets import ModelBudgets
from ttft_exporter.model.readings import Histogram, Record, SeriesKey
from ttft_exporter.model.sums import Sums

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
_first_token, _finish = attrgetter("first_token_at"), attrgetter("finished_at")


class Reconciler:
    def __init__(
        self,
        budgets: ModelBudgets,
        book: Callable[[float, Tally], None],
        most_groups: int = MAX_GROUPS,
    ) -> None:
        self.budgets, self._book, self._most_groups = budgets, book, most_groups
        self._decoding: defaultdict[SeriesKey, Decoding] = defaultdict(Decoding)
        self._bounds = OverrunBounds()
        self._breaches: defaultdict[SeriesKey, BreachEstimator] = defaultdict(BreachEstimator)
        self._rounding, self._rounding_of_rests = Rounding(), Rounding()
        self._first_tokens: OpenPolls[OpenFirstTokens] = OpenPolls()
        self._finishes: OpenPolls[OpenFinishes] = OpenPolls()
        self._in_flight = self._longest_decode = self._busy_at = 0.0
        # When the engine observes a request's TTFT, and when its phases.
        self.first_token_seen_at: Callable[[Record], float] = _first_token
        self._split_at: Callable[[Record], float] = _finish

    @property
    def is_settled(self) -> bool:
        return not (self._first_tokens or self._finishes)

    def enter(self, steps: Sequence[Step], *, expects_records: bool) -> None:
        """The steps of one poll, one for each rank."""
        tally, end, names = Tally(), steps[0].end, rank_names(steps)
        held, seen = list[RankFinishes](), list[RankFirstTokens]()
        self._bounds.note(steps, self.budgets.unsized.ttft)
        for step in steps:
            own = Tally() if step.scheduler in names else tally
            seen += self._enter_first_tokens(own, step, expects_records)
            held += self._enter_finishes(own, step, expects_records)
            if own is not tally:
                tally.merge(own)
                tally.ranks[names[step.scheduler]] = own.workload()
        self._book(end, tally)

        self._in_flight = sum(map(_in_flight, steps))
        if self._in_flight:
            self._busy_at = end
        for gone in self._decoding.keys() - {step.scheduler for step in steps}:
            del self._decoding[gone]
            self._breaches.pop(gone, None)
        if held:
            self._finishes.add(OpenFinishes(end, held))
        if seen and expects_records:
            self._first_tokens.add(OpenFirstTokens(min(step.start for step in steps), end, seen))

    def _enter_first_tokens(
        self, tally: Tally, step: Step, expects_records: bool
    ) -> list[RankFirstTokens]:
        # A breach waits for its record only if the budget depends on the prompt's size.
        judge = None if expects_records and self.budgets.sized else self.budgets.unsized
        entries.enter_step(tally, step)
        tally.notes |= step.notes
        if step.first_tokens is None:
            return []
        if not step.first_tokens.count and judge:
            tally.budgets[judge.name].count(0, 0, 0, 0)
            return []
        self._decoding[step.scheduler].add(place(step.first_tokens))
        entries.enter_quantiles(tally, step.first_tokens)
        first = self._estimate_breaches(step.scheduler, step.first_tokens)
        if judge:
            entries.enter_breaches(tally, first.histogram, judge, likely=first.likely)
        return [first] if first.histogram.count else []

    def _enter_finishes(
        self, tally: Tally, step: Step, expects_records: bool
    ) -> list[RankFinishes]:
        """Returns those that wait for their records."""
        if not (finished := step.finished):
            return []
        decoding = self._decoding[step.scheduler]
        rank = RankFinishes(finished, decoding.take(finished.requests))
        decoding.keep_at_most(_in_flight(step))
        self._note_timing(finished)
        if expects_records and finished.requests:
            return [rank]
        self._estimate(tally, [rank])
        tally.split.merge(Split(finished.requests, Sums(finished.shown)))
        return []

    def _estimate_breaches(self, scheduler: SeriesKey, histogram: Histogram) -> RankFirstTokens:
        expected = self._breaches[scheduler].expected_over(histogram, self.budgets.unsized.ttft)
        return RankFirstTokens(histogram, expected, self._rounding.whole(expected))

    def _note_timing(self, finished: Finished) -> None:
        self._split_at = _finish if finished.durations else _first_token
        self.first_token_seen_at = self._split_at if finished.ttfts else _first_token

    def has_room(self, record: Record, slack: float) -> bool:
        """For both its finish and its first token."""
        finishes = self._finishes.find(record, self._split_at(record), slack)
        seen_at = self.first_token_seen_at(record)
        return bool(finishes and self._first_tokens.find(record, seen_at, slack))

    def claim_clear_cases(self, records: Iterable[Record]) -> list[Record]:
        """Most records, in bulk. Returns those that must be tried singly, in order of finish."""
        taken, rest = self._finishes.take_clear_cases(records, self._split_at)
        _, unplaced = self._first_tokens.take_clear_cases(taken, self.first_token_seen_at)
        for record in unplaced:
            self.claim_first_token(record, _EVER_LOOSER)
        return rest

    def claim(self, record: Record, slack: float) -> bool:
        finishes = self._finishes.find(record, self._split_at(record), slack)
        if finishes is None:
            return False
        finishes.take([record])
        self.claim_first_token(record, _EVER_LOOSER)
        return True

    def claim_first_token(self, record: Record, slacks: Iterable[float] = (CLOSE_SLACK,)) -> None:
        seen_at = self.first_token_seen_at(record)
        for slack in slacks:
            if first_tokens := self._first_tokens.find(record, seen_at, slack):
                first_tokens.take([record])
                return

    def settle(self, now: float, *, everything: bool) -> int:
        """Books what no longer waits. Returns how many finished requests got no record."""
        if self.is_settled:
            return 0
        # After the clock is set back, what is open would wait for it to catch up.
        everything |= any(polls.ends_after(now) for polls in (self._first_tokens, self._finishes))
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
            enter_estimated(
                tally, finished, ttfts, self.budgets.unsized, self._bounds, self._most_groups
            )

    def _settle_finishes(self, now: float, everything: bool) -> int:
        due, patience = [], RECORD_WAIT_SECONDS
        # Requests that were split at their first token may have been decoding until just now.
        if self._split_at is _first_token and abs(now - self._busy_at) < RECORD_WAIT_SECONDS:
            patience += max(DECODE_WAIT_SECONDS[0], 2 * self._longest_decode)
        for poll in self._finishes:
            if poll.claimants:
                exact_entries.enter_finishes(poll.exact, poll.pop_claimants(), self.budgets)
            if everything or not poll.vacant or now - poll.end > patience:
                due.append(poll)
                self._estimate(poll.exact, poll.unclaimed())
                poll.exact.split = poll.split()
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
        for histogram, _, likely in poll.ranks:
            entries.enter_quantiles(tally, histogram, sign=-1)
            if not self.budgets.sized:
                entries.enter_breaches(tally, histogram, budget, sign=-1, likely=likely)
        account = judged if self.budgets.sized else tally
        for histogram, _, likely in self._unclaimed(poll):
            entries.enter_quantiles(tally, histogram)
            entries.enter_breaches(account, histogram, budget, likely=likely)
        self._book(poll.end, tally)

    def _unclaimed(self, poll: OpenFirstTokens) -> Sequence[RankFirstTokens]:
        if poll.vacant == poll.requests:
            return poll.ranks
        rest, polled = poll.unclaimed(), [rank.histogram for rank in poll.ranks]
        in_all = sum(rank.expected for rank in poll.ranks)
        expected = expected_among(rest, polled, in_all, self.budgets.unsized.ttft)
        return [RankFirstTokens(rest, expected, self._rounding_of_rests.whole(expected))]


def _in_flight(step: Step) -> float:
    if step.load.running is None:
        # Unknown for a scheduler; but some of a model's series belong to no scheduler at all.
        return 0 if step.first_tokens is None else 1e9
    return step.load.running + (step.load.waiting or 0)
