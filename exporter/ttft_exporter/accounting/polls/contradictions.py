"""Finds a split that the engine's own TTFT histogram rules out.

Finished requests and first tokens are different requests in any one poll, most of all in overload.
Over a longer stretch they differ only by those that were decoding at its two ends, and by those
that ended with no token. The histograms bound what all of these can add up to.
"""

from typing import NamedTuple

from ttft_exporter.accounting.polls.split import CLOCK_NOISE_SECONDS
from ttft_exporter.model.readings import NOTHING, Count, Histogram, Method, Series, Timer

# The two come from different clocks and slightly different moments, so only a wide gap counts.
MOST_APART = 1.5


class _Totals(NamedTuple):
    """Since the engine started."""

    first_tokens: Histogram = NOTHING
    durations: Histogram = NOTHING
    split_seconds: float = 0.0  # the TTFT of the finished requests, as the split has it
    tokenless: float = 0  # at most this many finished with no first token
    odd_seconds: float = 0.0  # at most, of requests that are in only one of the split's two timers

    def decoding_seconds(self) -> float:
        """The most that the TTFTs of those with a first token and no finish can add up to."""
        decoding = self.first_tokens.count - self.durations.count + self.tokenless
        return _largest(self.first_tokens, decoding)


class Contradictions:
    """After one, the split stays in doubt until newer requests bear it out."""

    def __init__(self, baseline: Series | None) -> None:
        self._since = (baseline and _totals(baseline)) or _Totals()
        self.in_doubt = _is_ruled_out(_Totals(), self._since)

    def observe(self, series: Series) -> None:
        since, now = self._since, _totals(series)
        if now is None or now.durations.count == since.durations.count:
            return
        if _means_agree(since, now):
            self.in_doubt = False
        elif _is_ruled_out(since, now):
            self._since, self.in_doubt = now, True


def _totals(series: Series) -> _Totals | None:
    """None where the split is not a difference of two timers."""
    timers = series.timers
    needed = {Timer.FIRST_TOKEN, Timer.DURATION, Timer.DECODE}
    if series.method is not Method.LESS_DECODE or not needed <= timers.keys():
        return None
    first_tokens, durations = timers[Timer.FIRST_TOKEN], timers[Timer.DURATION]
    decodes = timers[Timer.DECODE]
    cut_short = sum(series.counts.get(count, 0) for count in (Count.ABORTED, Count.ERROR))
    tokenless = max(cut_short, durations.count - first_tokens.count)
    odd = _largest(
        max(durations, decodes, key=lambda h: h.count), abs(durations.count - decodes.count)
    )
    return _Totals(first_tokens, durations, durations.total - decodes.total, tokenless, odd)


def _means_agree(since: _Totals, now: _Totals) -> bool:
    first_tokens = now.first_tokens.since(since.first_tokens)
    if first_tokens.count <= 0:
        return False
    finished = now.durations.count - since.durations.count
    expected = first_tokens.total * finished / first_tokens.count
    return _is_within(now.split_seconds - since.split_seconds, expected, expected, finished)


def _is_ruled_out(since: _Totals, now: _Totals) -> bool:
    durations = now.durations.since(since.durations)
    seen = now.first_tokens.total - since.first_tokens.total
    # In a torn scrape a request's finish can show before its first token.
    early = max(since.durations.count - since.first_tokens.count, 0)
    least = seen - now.decoding_seconds() - _largest(now.first_tokens, early)
    most = min(seen + since.decoding_seconds(), _largest(now.first_tokens, durations.count))
    most += _largest(durations, now.tokenless - since.tokenless)
    seconds, odd = now.split_seconds - since.split_seconds, now.odd_seconds + since.odd_seconds
    return not _is_within(seconds, least - odd * MOST_APART, most + odd, durations.count)


def _is_within(seconds: float, least: float, most: float, requests: int) -> bool:
    noise = CLOCK_NOISE_SECONDS * requests
    return least / MOST_APART - noise <= seconds <= most * MOST_APART + noise


def _largest(histogram: Histogram, wanted: float) -> float:
    """The most that this many of its values can add up to."""
    seconds = 0.0
    for bound, count in zip(reversed(histogram.bounds), reversed(histogram.counts), strict=True):
        if (taken := min(count, wanted)) > 0:
            seconds, wanted = seconds + bound * taken, wanted - taken
    return min(seconds, histogram.total)
