"""One side of a comparison: a pool's history, cut into blocks of time."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from ttft_exporter.accounting.history import Presence, Subject, TimeSlice
from ttft_exporter.accounting.tally import Tally
from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.stretches import Slice, estimate_arrivals
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Count
from ttft_exporter.model.sums import Sums

# Slow requests come in runs, so blocks are long, and there are just enough to show their spread.
BLOCKS = 10
# A prompt is counted when it ends, so less time than this misplaces much of the work.
SPAN_SECONDS = 4.0
MIN_SPANS = 12  # to learn anything from how they differ
QUEUEING = 0.5  # requests waiting, on average
_FAILED = (Count.ERROR, Count.REJECTED, Count.ABANDONED)


@dataclass(slots=True)
class Block:
    """Its seconds are summed over schedulers, so that each rate is one scheduler's."""

    work: Workload = field(default_factory=Workload)
    phases: Sums[Phase] = field(default_factory=Sums)
    spans: list[Workload] = field(default_factory=list)  # a few seconds of one replica each
    errors: float = 0.0
    failed: float = 0.0  # those, refusals, and clients that left before a first token

    @classmethod
    def sum(cls, parts: Iterable["Block"]) -> "Block":
        whole = cls()
        for part in parts:
            whole.work.merge(part.work)
            whole.phases.merge(part.phases)
            whole.spans += part.spans
            whole.errors += part.errors
            whole.failed += part.failed
        return whole

    def mean(self, phase: Phase) -> float | None:
        finished = self.work.get(Work.FINISHED)
        return (
            max(self.phases[phase], 0.0) / finished if finished and phase in self.phases else None
        )

    def share(self, requests: float) -> float:
        served = self.work.get(Work.OK) or self.work.get(Work.FINISHED, 0) - self.errors
        return requests and requests / (max(served, 0) + self.failed)

    @property
    def is_overloaded(self) -> bool:
        return is_queueing(self.work) and (self.mean(Phase.QUEUE) or 0) > self.ttft / 2

    @property
    def ttft(self) -> float:
        return sum(self.mean(phase) or 0.0 for phase in self.phases)

    @property
    def gap(self) -> float | None:
        """The mean time between tokens."""
        return self.work.ratio(Work.TOKEN_GAP_SECONDS, Work.TOKEN_GAPS)

    @property
    def computed(self) -> float | None:
        """Prompt tokens for each request, of those whose prefill was timed if the engine says."""
        own = self.work.ratio(Work.FINISHED_COMPUTED_TOKENS, Work.FINISHED)
        return own or self.work.ratio(Work.COMPUTED_TOKENS, Work.REQUESTS)

    @property
    def answer(self) -> float | None:
        return self.work.ratio(Work.OUTPUT_TOKENS, Work.REQUESTS)

    @property
    def context(self) -> float:
        """The tokens that a running request holds, on average."""
        return (self.work.prompt_tokens or 0.0) + (self.answer or 0.0) / 2

    @property
    def batch(self) -> float:
        """The tokens of context that a decoding request's steps read: its own, and the others'."""
        return (1 + decoding(self.work)) * (self.context or 1.0)

    @property
    def dispersion(self) -> float | None:
        """The variance of arrivals over their mean: 1 if they are random, and more in bursts."""
        if len(self.spans) < MIN_SPANS or not (rate := self.offered):
            return None
        counts = ((s.get(Work.ARRIVALS, 0), rate * s[Work.SECONDS]) for s in self.spans)
        return fmean((came - usual) ** 2 / usual for came, usual in counts)

    @property
    def offered(self) -> float | None:
        """Requests a second. An overloaded engine serves fewer."""
        return self.work.ratio(Work.ARRIVALS, Work.SECONDS)


def decoding(work: Workload) -> float:
    """The mean number of requests that were decoding, by Little's law."""
    return work.ratio(Work.TOKEN_GAP_SECONDS, Work.SECONDS) or 0.0


def is_queueing(work: Workload) -> bool:
    return (work.ratio(Work.WAITING_SECONDS, Work.SECONDS) or 0.0) >= QUEUEING


@dataclass(frozen=True, slots=True)
class Side:
    samples: Sequence[Block]  # all of it, and then all but each block
    tally: Tally
    has_fine_gauges: bool = True  # they were read several times in each span
    is_timed: bool = True
    ranks: float = 1.0  # data-parallel, in each replica
    downtime: float = 0.0  # the share of the time that its replicas neither served nor started

    @property
    def whole(self) -> Block:
        return self.samples[0]

    @classmethod
    def of(cls, window: Window, subject: Subject) -> "Side":
        pieces = [s for s in window.slices if s.end > window.since and subject in s.packed]
        whole, slices, parts = Tally(), list[Slice](), list[Block]()
        for piece in pieces:
            whole.merge(tally := piece.tally(subject))
            is_watched = any(piece.replicas.get(n, Presence()).watched for n in tally.replicas)
            if is_watched or tally.split.requests:  # a first poll covers no time
                slices.append(_slice(piece, tally, slices[-1].end if slices else piece.start))
                failed = sum(tally.counts.get(count, 0) for count in _FAILED)
                errors = tally.counts.get(Count.ERROR, 0)
                parts.append(Block(slices[-1].whole, tally.split.phases, [], errors, failed))
        estimate_arrivals(slices)
        ranks = max(len(whole.ranks) / max(len(whole.replicas), 1), 1)
        count = min(BLOCKS, len(parts))
        edges = [round(len(parts) * index / max(count, 1)) for index in range(count + 1)]
        blocks = [_block(parts[a:b], slices[a:b], ranks) for a, b in itertools.pairwise(edges)]
        own = [
            p for piece in pieces for name, p in piece.replicas.items() if name in whole.replicas
        ]
        watched = sum(presence.watched for presence in own)
        return cls(
            resampled(blocks),
            whole,
            all(presence.watched < 2.5 * SPAN_SECONDS for presence in own),
            window.is_timed,
            ranks,
            watched and sum(presence.absent - presence.starting for presence in own) / watched,
        )


def resampled(blocks: Sequence[Block]) -> list[Block]:
    rests = ([*blocks[:index], *blocks[index + 1 :]] for index in range(len(blocks)))
    return [Block.sum(blocks), *map(Block.sum, rests)]


def _slice(piece: TimeSlice, tally: Tally, since: float) -> Slice:
    replicas = {}
    for name, work in tally.replicas.items():
        presence = piece.replicas.get(name, Presence())
        seconds = max(presence.watched - presence.absent, 0.0)
        replicas[name] = Workload({**work, Work.SECONDS: seconds})
    whole = tally.workload()
    if Work.COMPUTED_TOKENS not in whole and tally.by_prompt:  # spans give only a prompt's length
        whole[Work.COMPUTED_TOKENS] = sum(sized.tokens for sized in tally.by_prompt.values())
    # Nor do they say who served them, or when nothing came.
    watched = [work[Work.SECONDS] for work in replicas.values()] or [piece.end - since]
    whole[Work.SECONDS] = sum(watched)
    return Slice(piece.start, piece.end, whole, replicas, (), {})


def _block(parts: Sequence[Block], slices: Sequence[Slice], ranks: float) -> Block:
    block, spans = Block.sum(parts), defaultdict[str, list[Workload]](list)
    for piece in slices:
        for name, work in piece.replicas.items():
            if not spans[name] or spans[name][-1][Work.SECONDS] >= 0.9 * SPAN_SECONDS:
                spans[name].append(Workload())
            spans[name][-1].merge(work)
    block.spans = [span for own in spans.values() for span in own if span[Work.SECONDS]]
    for work in (block.work, *block.spans):
        work[Work.SECONDS] *= ranks
    return block
