"""What happened in each slice of time, in bounded memory. Every report is made from this."""

import math
import pickle
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ttft_exporter.accounting.tally import Tally
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import State, Status

MAX_SLICES = 120
# Many busy models get wider slices, down to this few, rather than more memory.
MAX_BYTES, FEWEST_SLICES = 8 << 20, 8
PACK_WITHIN_SECONDS = 8.0


class Subject(NamedTuple):
    """Whose requests a report is about: a pool's, or those that one probe sent to it."""

    pool: Pool
    probe: str = ""


class Presence(NamedTuple):
    """One replica in one slice."""

    pools: frozenset[Pool] = frozenset()
    engine: str = ""
    watched: float = 0.0  # seconds
    absent: float = 0.0  # of those, not serving
    starting: float = 0.0  # and of those

    def plus(self, other: "Presence") -> "Presence":
        return Presence(
            self.pools if other.pools <= self.pools else self.pools | other.pools,
            other.engine or self.engine,
            self.watched + other.watched,
            self.absent + other.absent,
            self.starting + other.starting,
        )


@dataclass(slots=True)
class TimeSlice:
    """Its tallies are compressed: as objects, a busy model's would take ten times the memory."""

    start: float
    end: float
    replicas: dict[str, Presence] = field(default_factory=dict)
    packed: dict[Subject, bytes] = field(default_factory=dict)
    budgets: dict[Subject, list[Sequence[Budget]]] = field(default_factory=dict)  # as they changed

    def tally(self, subject: Subject) -> Tally:
        packed = self.packed.get(subject)
        return pickle.loads(zlib.decompress(packed)) if packed else Tally()

    def add(self, subject: Subject, tally: Tally) -> None:
        if subject in self.packed:
            earlier = self.tally(subject)
            earlier.merge(tally)
            tally = earlier
        for ladder in (*tally.timers.values(), *tally.phase_times.values()):
            ladder.exemplars.clear()  # they are for /metrics, and no report shows them
        self.packed[subject] = zlib.compress(pickle.dumps(tally), 1)

    def note_budgets(self, subject: Subject, budgets: Sequence[Budget]) -> None:
        if (earlier := self.budgets.get(subject, []))[-1:] != [budgets]:
            self.budgets[subject] = [*earlier, budgets]

    def note(self, replica: str, presence: Presence) -> None:
        self.replicas[replica] = self.replicas.get(replica, Presence()).plus(presence)


class History:
    """Slices double in width until they cover the horizon; what is older is dropped.

    So the same polls fall in the same slices, whether they are watched live or replayed.
    """

    def __init__(
        self,
        horizon: float = math.inf,
        *,
        width: float = 1.0,
        origin: float = 0.0,
        slices: int = MAX_SLICES,
        edges: Sequence[float] = (),
    ) -> None:
        """`slices`: the most that it keeps, if that is more than usual. Its memory grows alike.

        `edges`: slices lie between these instead, each up to and with its end, and never widen.
        Replicas can then be booked one after another, and `pack` is left to the caller.
        """
        self._horizon, self._width, self._origin = horizon, width, origin
        self._most, self._edges = max(slices, MAX_SLICES), edges
        self._slices: dict[int, TimeSlice] = {}
        self._unpacked: defaultdict[tuple[int, Subject], Tally] = defaultdict(Tally)
        self._turn: float | None = None

    def advance(self, now: float) -> None:
        """Call before booking what a poll brought."""
        if self._edges or (turn := now // min(self._width, PACK_WITHIN_SECONDS)) == self._turn:
            return
        self.pack()
        reach = self._horizon + self._width  # in either direction, as the clock may be set back
        self._slices = {i: s for i, s in self._slices.items() if abs(now - s.start) <= reach}
        while self._length(now) > self._most and self._width * MAX_SLICES < reach:
            self._widen()
        most_bytes = MAX_BYTES * self._most / MAX_SLICES
        while len(self._slices) > FEWEST_SLICES and self._size() > most_bytes:
            self._widen()
        self._turn = turn

    def pack(self) -> None:
        _pack(self._unpacked, self._slices)
        self._unpacked.clear()

    def book(self, subject: Subject, at: float, tally: Tally) -> None:
        self._unpacked[self._open(at), subject].merge(tally)

    def note_budgets(self, subject: Subject, at: float, budgets: Iterable[Budget]) -> None:
        """Those in force, in the order in which a request tries them."""
        self._slices[self._open(at)].note_budgets(subject, list(budgets))

    def note_watched(self, replica: str, status: Status, at: float, seconds: float) -> None:
        presence = Presence(frozenset(status.pools), status.engine, seconds)
        self._slices[self._open(at)].note(replica, presence)

    def note_state(self, replica: str, state: State, at: float, seconds: float) -> None:
        if not state.is_serving:
            presence = Presence(absent=seconds, starting=seconds * (state is State.STARTING))
            self._slices[self._open(at)].note(replica, presence)

    def slices(self) -> list[TimeSlice]:
        """In order. They are copies, which can be read while more is booked."""
        copies = {
            index: TimeSlice(s.start, s.end, dict(s.replicas), dict(s.packed), dict(s.budgets))
            for index, s in sorted(self._slices.items())
        }
        _pack(self._unpacked, copies)
        return list(copies.values())

    def _index(self, at: float) -> int:
        if self._edges:
            return bisect_left(self._edges, at, 1, len(self._edges) - 1) - 1
        return math.floor((at - self._origin) / self._width)

    def _length(self, now: float) -> int:
        indexes = [*self._slices, self._index(now)]
        return max(indexes) - min(indexes) + 1

    def _size(self) -> int:
        return sum(sum(map(len, piece.packed.values())) for piece in self._slices.values())

    def _open(self, at: float) -> int:
        if (index := self._index(at)) not in self._slices:
            start = self._origin + index * self._width
            start, end = self._edges[index : index + 2] or (start, start + self._width)
            self._slices[index] = TimeSlice(start, end)
        return index

    def _widen(self) -> None:
        narrow, self._slices = self._slices, {}
        self._width *= 2
        for _, piece in sorted(narrow.items()):
            wide = self._slices[self._open((piece.start + piece.end) / 2)]
            for replica, presence in piece.replicas.items():
                wide.note(replica, presence)
            for subject, changes in piece.budgets.items():
                for budgets in changes:
                    wide.note_budgets(subject, budgets)
            for subject, packed in piece.packed.items():
                if subject in wide.packed:
                    wide.add(subject, piece.tally(subject))
                else:
                    wide.packed[subject] = packed
            piece.packed.clear()


def _pack(tallies: Mapping[tuple[int, Subject], Tally], slices: Mapping[int, TimeSlice]) -> None:
    for (index, subject), tally in tallies.items():
        slices[index].add(subject, tally)
