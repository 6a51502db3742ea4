"""Joins SGLang's request spans with those of their stages, which other processes send."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator

from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.readings import Interval, Record, Role
from ttft_exporter.sources.spans import CLOCK_NOISE_SECONDS, STAGES

MAX_TRACES = 20_000
MAX_STAGES_PER_TRACE = 256
# A scheduler sends its spans every half second, so they can come a little after the request's.
WAIT_SECONDS = 3.0


class StageJoiner:
    def __init__(self) -> None:
        self._stages: OrderedDict[str, list[Interval]] = OrderedDict()
        self._waiting: deque[Record] = deque()

    def add(self, stage: Interval) -> None:
        if stage.name in STAGES:
            of_trace = self._stages.setdefault(stage.trace_id, [])
            if len(of_trace) < MAX_STAGES_PER_TRACE:
                of_trace.append(stage)
            if len(self._stages) > MAX_TRACES:
                self._stages.popitem(last=False)

    def join(self, records: Iterable[Record], now: float | None) -> Iterator[Record]:
        """Each record once, after a wait if its stages may yet come. In a file, `now` is None."""
        for record in records:
            if (self._stages or now is None) and record.phases.keys() == {Phase.UNATTRIBUTED}:
                self._waiting.append(record)
            else:
                yield record
        while self._waiting and (
            (now is not None and abs(now - self._waiting[0].finished_at) >= WAIT_SECONDS)
            or len(self._waiting) > MAX_TRACES // 2
        ):
            yield self._joined(self._waiting.popleft())

    def _joined(self, record: Record) -> Record:
        """Each tensor-parallel rank sends every stage, and a trace may hold more requests."""
        start, end = record.arrived_at, record.first_token_at
        first: dict[str, Interval] = {}
        for stage in sorted(self._stages.get(record.trace_id, ()), key=lambda stage: stage.start):
            if (
                start - CLOCK_NOISE_SECONDS <= stage.start
                and stage.end <= end + CLOCK_NOISE_SECONDS
            ):
                first.setdefault(stage.name, stage)
        is_decode = "decode_transferred" in first
        # A decode worker's wait for its KV already holds the prefill worker's stages.
        own = {n: stage for n, stage in first.items() if n.startswith("decode") == is_decode}
        phases: dict[Phase, float] = {}
        for name, stage in own.items():
            phases[STAGES[name]] = phases.get(STAGES[name], 0.0) + stage.end - stage.start
        named = sum(phases.values())
        if not phases or named > record.ttft + CLOCK_NOISE_SECONDS:
            return record
        if named > record.ttft:
            phases = {phase: seconds * record.ttft / named for phase, seconds in phases.items()}
        rest = Phase.OVERHEAD if len(phases) > 1 else Phase.UNATTRIBUTED
        phases[rest] = max(record.ttft - named, 0.0)
        return record._replace(phases=in_order(phases), role=Role.DECODE if is_decode else None)
