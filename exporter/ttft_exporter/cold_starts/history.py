"""An engine's starts and wakes, with all that its metrics pages tell of them."""

from dataclasses import replace

from ttft_exporter.accounting.polls.tracker import Progress
from ttft_exporter.cold_starts.endpoints import SleepTotals, sleep_totals, timings_in_scrape
from ttft_exporter.cold_starts.first_requests import FirstRequests
from ttft_exporter.cold_starts.steps import explained
from ttft_exporter.cold_starts.wakes import Wakes
from ttft_exporter.model.cold_start import ColdStart, StartTimings
from ttft_exporter.model.readings import Poll
from ttft_exporter.model.status import State, Status

# What comes later than this after a start is not waited for.
SETTLE_SECONDS = 30.0
MAX_STARTS = 1000


class StartHistory:
    def __init__(self) -> None:
        self._first_requests: FirstRequests | None = None
        self._page_wakes, self._log_wakes = Wakes(), Wakes()
        self.starts: list[ColdStart] = []

    def observe(
        self,
        poll: Poll,
        status: Status | None,
        progress: Progress,
        logged: SleepTotals | None = None,
    ) -> None:
        """`logged`: the log's totals, for versions whose page has none."""
        self._advance(progress)
        if status is None or status.reading is None:
            return
        if self.starts and poll.at - self.starts[-1].ready_at < SETTLE_SECONDS:
            self._add(timings_in_scrape(poll.body))
        on_page, asleep = sleep_totals(poll.body), status.state is State.SLEEPING
        if progress.cold_starts:
            self._page_wakes.start_over()
        self._page_wakes.observe(on_page or SleepTotals(), asleep=asleep)
        if logged:
            self._log_wakes.observe(logged, asleep=asleep, counts=on_page is None)

    @property
    def wakes(self) -> tuple[int, float]:
        """How many, and their time."""
        page, log = self._page_wakes, self._log_wakes
        return page.count + log.count, page.seconds + log.seconds

    def _advance(self, progress: Progress) -> None:
        for start in progress.cold_starts:
            self.starts = [*self.starts, start][-MAX_STARTS:]
            self._first_requests = FirstRequests(start.ready_at)
        if first := self._first_requests:
            first.take(progress.steps)
            if (penalty := first.penalty()) != self.starts[-1].penalty:
                self.starts[-1] = replace(self.starts[-1], penalty=penalty)
            if first.is_settled:
                self._first_requests = None

    def _add(self, timings: StartTimings | None) -> None:
        """Of the last start."""
        self.starts[-1] = explained(self.starts[-1], timings)
