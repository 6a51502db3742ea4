"""Counts that some engines do not keep, but that follow from those they do."""

from ttft_exporter.model.readings import TOKEN_SOURCES, Count, Series, Timer


class HiddenAborts:
    """A lower bound on clients that hung up after their first token.

    First tokens less finishes is those clients plus the requests still decoding. A client that
    left while queued is in no count at all.
    """

    def __init__(self, baseline: Series | None) -> None:
        self._before_us = _unfinished(baseline) if baseline else 0  # at most
        self._previous = 0.0
        self._counted = 0.0

    def newly_certain(self, series: Series, last: bool) -> float | None:
        unfinished = _unfinished(series)
        running, waiting = series.running, series.waiting
        if not series.hides_aborts or unfinished is None or running is None or waiting is None:
            return None
        if self._before_us is None or unfinished < self._before_us:
            self._before_us = unfinished
        gone = unfinished - running - waiting - self._before_us
        # Gauges and histograms are not read at one instant, so two scrapes must agree.
        certain, self._previous = (gone if last else min(gone, self._previous)), gone
        new = max(certain - self._counted, 0.0)
        self._counted += new
        return new


def _unfinished(series: Series) -> int | None:
    if Timer.FIRST_TOKEN not in series.timers or Timer.DURATION not in series.timers:
        return None
    return max(series.observed(Timer.FIRST_TOKEN) - series.observed(Timer.DURATION), 0)


class TokenSources:
    """Divides prompt tokens by source where the engine counts only cache look-ups.

    Look-ups are in blocks on some versions and repeated under memory pressure on others, so
    their ratio is applied to the true number of prompt tokens.
    """

    def __init__(self) -> None:
        self._lookups = self._local = self._external = 0.0
        self._spent = False
        self._exact = False

    def complete(self, counts: dict[Count, float], prefix_caching: bool | None) -> bool:
        """Fills in the sources that `counts` lacks. Returns whether they are estimates."""
        self._exact |= Count.COMPUTED in counts
        estimated = not self._exact and Count.LOOKUPS in counts and Count.LOCAL_HITS in counts
        if estimated:
            self._apply_ratios(counts)
        if prefix_caching is False:
            counts.pop(Count.LOCAL_CACHE, None)  # off, which is not 0% hits
            if not self._exact and Count.PROMPT_TOKENS in counts:
                counts.setdefault(Count.COMPUTED, counts[Count.PROMPT_TOKENS])
        return estimated

    def _apply_ratios(self, counts: dict[Count, float]) -> None:
        # A look-up can come polls before its prompt is counted, so the ratios are kept.
        if counts[Count.LOOKUPS] and self._spent:
            self._lookups = self._local = self._external = 0.0
            self._spent = False
        self._lookups += counts[Count.LOOKUPS]
        self._local += counts[Count.LOCAL_HITS]
        self._external += counts.get(Count.EXTERNAL_HITS, 0)
        tokens = counts.get(Count.PROMPT_TOKENS, counts[Count.LOOKUPS])
        self._spent |= tokens > 0
        per_lookup = tokens / self._lookups if self._lookups else 0.0
        local = counts[Count.LOCAL_CACHE] = min(self._local * per_lookup, tokens)
        external = min(self._external * per_lookup, tokens - local)
        if Count.EXTERNAL_HITS in counts:
            counts[Count.EXTERNAL_CACHE] = external
        counts[Count.COMPUTED] = max(tokens - local - external, 0.0)


def leave_out_transfers(counts: dict[Count, float], *, are_told_apart: bool) -> None:
    """What a decode worker is sent was computed, by the other pool, and is no cache hit."""
    counts.pop(Count.FINISHED_COMPUTED_TOKENS, None)
    if are_told_apart and Count.COMPUTED in counts:
        counts[Count.COMPUTED] += counts.pop(Count.EXTERNAL_CACHE, 0)
        return
    for source in TOKEN_SOURCES:
        counts.pop(source, None)
