"""Its iteration statistics: one JSON entry for each step, data-parallel rank and pipeline stage."""

from collections.abc import Iterable, Mapping
from typing import Any

from ttft_exporter.model.readings import Iteration
from ttft_exporter.plumbing.json_lines import as_object
from ttft_exporter.sources.trtllm.backlog import RankBatch, StepCounts, backlog_of
from ttft_exporter.sources.trtllm.numbers import number_at

MAX_RANKS, MAX_STAGES = 1024, 64

Entry = Mapping[str, Any]


class Steps:
    """Puts entries together, in the order in which the engine gave them."""

    def __init__(self) -> None:
        self._ranks: dict[int, dict[int, Entry]] = {}  # the newest of each micro-batch
        self._paused: float | None = None

    def add(self, entries: Iterable[Any]) -> None:
        for entry in filter(is_step, entries):
            batching = as_object(entry.get("inflightBatchingStats"))
            rank = int(number_at(entry, "attentionDpRank") or number_at(entry, "rank") or 0)
            stage = int(number_at(batching, "microBatchId") or 0)
            if rank >= MAX_RANKS or stage >= MAX_STAGES:
                continue
            stages = self._ranks.setdefault(rank, {})
            stages.pop(stage, None)
            stages[stage] = entry
            if (paused := number_at(batching, "numPausedRequests")) is not None:
                self._paused = (self._paused or 0) + paused

    @property
    def last(self) -> Iteration | None:
        if 0 not in self._ranks:
            return None
        ranks = [_in_flight(stages) for _, stages in sorted(self._ranks.items())]
        newest = ranks[0][-1]
        step = StepCounts(
            number_at(newest, "numQueuedRequests"),
            newest["numActiveRequests"],
            number_at(newest, "maxNumActiveRequests"),
            [_batch(entries) for entries in ranks],
            number_at(newest, "numCompletedRequests") or 0,
        )
        caches = [as_object(entries[-1].get("kvCacheStats")) for entries in ranks]
        return backlog_of(step, newest["iter"])._replace(
            reused_tokens=sum(_tokens(cache, "reusedBlocks") for cache in caches),
            missed_tokens=sum(_tokens(cache, "missedBlocks") for cache in caches),
            kv_tokens=_tokens(caches[0], "maxNumBlocks") or None,
            preemptions=self._paused,
        )


def is_step(entry: Any) -> bool:
    keys = ("iter", "numActiveRequests")
    return isinstance(entry, dict) and all(number_at(entry, key) is not None for key in keys)


def _in_flight(stages: Mapping[int, Entry]) -> list[Entry]:
    """A pipeline runs a batch in each stage. An empty batch leaves no entry."""
    entries = list(stages.values())
    return [e for e in entries if 0 <= entries[-1]["iter"] - e["iter"] <= max(stages)]


def _batch(entries: list[Entry]) -> RankBatch:
    cache = as_object(entries[-1].get("kvCacheStats"))
    used, blocks = number_at(cache, "usedNumBlocks"), number_at(cache, "maxNumBlocks")
    counts = [
        number_at(as_object(entry.get("inflightBatchingStats")), "numScheduledRequests")
        for entry in entries
    ]
    scheduled = None if None in counts else sum(filter(None, counts))
    return RankBatch(scheduled, used / blocks if used is not None and blocks else None)


def _tokens(cache: Entry, blocks: str) -> float:
    return (number_at(cache, "tokensPerBlock") or 0) * (number_at(cache, blocks) or 0)
