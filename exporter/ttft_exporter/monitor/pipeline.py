"""Takes one engine's polls and spans, live or recorded, and posts what they show to the monitor."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ttft_exporter.accounting.accountant import Accountant
from ttft_exporter.accounting.estimates.tail import MAX_GROUPS
from ttft_exporter.accounting.polls.identity import Identity
from ttft_exporter.accounting.polls.tracker import Progress, Tracker
from ttft_exporter.cold_starts.watch import StartWatch
from ttft_exporter.config import Engine
from ttft_exporter.model.readings import Interval, Poll, Reading, Record
from ttft_exporter.monitor.accounts import Booking
from ttft_exporter.monitor.monitor import Monitor
from ttft_exporter.monitor.skimming import Skimmer
from ttft_exporter.sources.engines import read_poll
from ttft_exporter.sources.engines.bucket_advice import with_bucket_advice
from ttft_exporter.sources.spans.stages import StageJoiner


def tracker_for(engine: Engine, read: Callable[[Poll], Reading] = read_poll) -> Tracker:
    return Tracker(read, engine.stall_after, Identity(engine.model, engine.serving_role))


class Pipeline:
    """One thread calls it."""

    def __init__(
        self,
        engine: Engine,
        monitor: Monitor,
        *,
        in_sidecar: bool,
        expects_records: bool,
        read: Callable[[Poll], Reading] = read_poll,
        most_groups: int = MAX_GROUPS,
    ) -> None:
        self._engine, self._monitor, self._expects_records = engine, monitor, expects_records
        self._read, self._most_groups = read, most_groups
        self.account = monitor.open_account(engine)
        expects_spans = in_sidecar and monitor.config.records.enabled
        self._starts = StartWatch(engine, expects_spans=expects_spans, in_sidecar=in_sidecar)
        self.account.starts = replace(self._starts.totals)
        self._stages = StageJoiner()
        self._has_own_records = False
        self._last_poll: Poll | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        """The next poll is a new baseline. What was posted stays."""
        self._config, self._tracker = self._monitor.config, tracker_for(self._engine, self._read)
        is_skimmed = self._engine.is_skimmed
        self._skimmer = Skimmer(tracker_for(self._engine, self._read)) if is_skimmed else None
        self._bookings: list[Booking] = []
        self.accountant = Accountant(
            self._config.budgets_for,
            lambda pool, at, tally: self._bookings.append((pool, at, tally)),
            expects_records=self._expects_records,
            most_groups=self._most_groups,
        )

    def take(self, poll: Poll, spans: Sequence[Record | Interval] = ()) -> Progress:
        """`spans` are those that came since the last poll."""
        intervals = [span for span in spans if isinstance(span, Interval)]
        for interval in intervals:
            self._stages.add(interval)
        sent = [span for span in spans if isinstance(span, Record)]
        records = list(self._stages.join(sent, poll.at + poll.clock_offset))
        self._has_own_records |= bool(poll.records)
        if poll.kind and (self._engine.keeps_records or self._has_own_records):
            records = list(poll.records)  # spans would be of the same requests, and know less
        if self._config is not self._monitor.config:
            self._config = self._monitor.config
            self.accountant.reconfigure(self._config.budgets_for)

        ticks, slots = None, self._starts.logged_slots or self._engine.slots
        if self._skimmer and not (records or self.accountant.records_flow):
            ticks, can_skip = self._skimmer.take(poll)
            self._monitor.note_ticks(self._engine.name, ticks, (), slots)
            if can_skip:
                self.account.good_polls += 1
                return Progress()
        self._tracker.identity.learn(records)
        progress, self._last_poll = self._tracker.observe(poll), poll
        self.accountant.advance(poll.at, progress, records)
        self._follow_starts(poll, progress, intervals)
        if ticks is None:
            self._monitor.note_ticks(self._engine.name, progress, records, slots)
        bookings, self._bookings = self._bookings, []
        status = self._tracker.status
        if not self.accountant.records_flow:
            status = with_bucket_advice(status, self._config.budgets_for)
        self._monitor.post(self.account, poll, status, bookings)
        return progress

    def finish(self) -> None:
        """No more polls will come, so what was held back or waits for its records is booked."""
        if poll := self._last_poll:
            self.accountant.advance(poll.at, progress := self._tracker.finish())
            self.accountant.finish()
            self._follow_starts(poll, progress, [])
            bookings, self._bookings = self._bookings, []
            self._monitor.book(self.account, bookings)

    def close(self) -> None:
        self._starts.close()

    def _follow_starts(self, poll: Poll, progress: Progress, spans: list[Interval]) -> None:
        self._starts.observe(poll, self._tracker.status, progress, spans)
        self.account.starts = replace(self._starts.totals)
