"""Splits the TTFT of finished requests into phases.

An engine observes TTFT at the first token but queue and prefill at the finish, so subtracting
them compares different requests. End-to-end less decode is the TTFT of those that finished.
"""

from collections.abc import Mapping
from dataclasses import replace

from ttft_exporter.accounting.steps import Discard, Finished
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Histogram, Method, Timer

# Two clocks time a request, so on a fast engine the remainder can be a little below zero.
CLOCK_NOISE_SECONDS = 0.02
CLOCK_NOISE_SHARE = 0.02
# Counts that disagree are tolerated while they cannot move the mean by more than this.
NEGLIGIBLE_SECONDS = 0.002
NEGLIGIBLE_SHARE = 0.01


def split(increase: Mapping[Timer, Histogram], since: float) -> Finished | Discard:
    counts = [histogram.count for histogram in increase.values()]
    requests, odd = min(counts), max(counts) - min(counts)
    if odd and not requests:
        return Discard.TORN
    totals = {t: h.total * requests / h.count if h.count else 0.0 for t, h in increase.items()}
    queue, prefill = totals[Timer.QUEUE], totals[Timer.PREFILL]
    ttft = totals[Timer.DURATION] - totals[Timer.DECODE]
    if odd:
        doubt = odd * abs(totals[Timer.DURATION]) / requests
        if doubt > max(NEGLIGIBLE_SECONDS * requests, NEGLIGIBLE_SHARE * ttft):
            return Discard.TORN
    overhead = ttft - queue - prefill
    noise = CLOCK_NOISE_SECONDS * requests + CLOCK_NOISE_SHARE * abs(ttft)
    if min(totals.values()) < -1e-6 or overhead < -noise or _outlasts_its_request(increase):
        return Discard.POISONED
    return Finished(
        since,
        requests,
        {
            Phase.OVERHEAD: max(overhead, 0.0),
            Phase.QUEUE: max(queue, 0.0),
            Phase.PREFILL: max(prefill, 0.0),
        },
        {} if odd else {Phase.QUEUE: increase[Timer.QUEUE], Phase.PREFILL: increase[Timer.PREFILL]},
        increase[Timer.DURATION],
        approximate=bool(odd),
    )


def split_by_queue(increase: Mapping[Timer, Histogram], since: float) -> Finished | Discard:
    """For an engine that observes TTFT itself at the finish, and stamps no overhead."""
    durations, queue, ttfts = (increase[timer] for timer in Method.LESS_QUEUE.value)
    skipped = ttfts.count - queue.count  # some releases do not observe a wait of exactly 0
    if skipped < 0 or durations.count != ttfts.count:
        return Discard.TORN
    if not -1e-6 <= queue.total <= ttfts.total + 1e-6:
        return Discard.POISONED
    queue = replace(queue, counts=(queue.counts[0] + skipped, *queue.counts[1:]))
    waited = max(queue.total, 0.0)
    return Finished(
        since,
        ttfts.count,
        {Phase.QUEUE: waited, Phase.PREFILL: max(ttfts.total - waited, 0.0)},
        {Phase.QUEUE: queue},
        durations,
        remainder=Phase.PREFILL,
        ttfts=ttfts,
    )


def unsplit(first_tokens: Histogram, since: float) -> Finished:
    """For an engine, or a scrape, that gives TTFT and none of its parts."""
    phases = {Phase.UNATTRIBUTED: max(first_tokens.total, 0.0)}
    histograms = {Phase.UNATTRIBUTED: first_tokens}
    return Finished(since, first_tokens.count, phases, histograms, None, ttfts=first_tokens)


def _outlasts_its_request(increase: Mapping[Timer, Histogram]) -> bool:
    """A request that ends unscheduled adds the host's uptime to prefill and takes it from queue.

    In a long interval other requests can hide that from the sums, but not from the buckets.
    """
    prefill, duration = increase[Timer.PREFILL], increase[Timer.DURATION]
    if not (prefill.count and duration.count):
        return False
    longest_prefill_above = prefill.highest_edges()[0]
    longest_request_below = duration.highest_edges()[1]
    return longest_prefill_above > longest_request_below
