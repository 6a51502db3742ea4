"""Divides a client's wait among the phases. Pure: it sees only what it is given.

The wait less the network and the engine's own time was spent before the engine (gateway, cold
start) or after it (delivery). Each observation narrows where; what stays open is unattributed.
"""

from dataclasses import dataclass

from ttft_exporter.model.phases import Phase, Phases, in_order
from ttft_exporter.model.sums import Sums
from ttft_exporter.model.text import duration
from ttft_exporter.probe.attempt import Attempt, EngineTiming, TimedBy

NOISE_SECONDS = 0.01
# Two reads this close together date the first token well enough to take their middle.
NARROW_SECONDS = 0.035
# A wait before the engine can be a cold start only from this length on.
SHORTEST_COLD_START = 2.0
# Against another request's time, a longer delay is as likely to be a passing queue as delivery.
MAX_ESTIMATED_DELIVERY = 0.25
# Up to this, a wait before the engine's clock starts is not worth doubting as the gateway's.
MAX_UNCHECKED_GATEWAY = 0.25
# No engine makes tokens faster than this.
FASTEST_PACE = 0.0003
# A long answer comes in several bursts. The smallest usual buffer, 4 KiB, holds more than this.
GAPS_IN_A_BUFFER = 8


@dataclass(frozen=True, slots=True)
class Observations:
    timing: EngineTiming | None = None
    is_estimate: bool = False  # some of the timing is another request's
    sampled_between: tuple[float, float] | None = None
    cold_start: float | None = None  # None: nobody saw whether a replica was up
    several_engines: bool = False
    has_gateway: bool = True
    engine_lag: float = 0.0  # how slow the engine's own server was seen to be


@dataclass(frozen=True, slots=True)
class Division:
    phases: Phases  # add up to the wait
    is_estimate: bool = False
    timed_by: TimedBy | None = None
    notes: tuple[str, ...] = ()


def is_buffered(attempt: Attempt, decode: float | None) -> bool:
    """Whether the first tokens came together although they were made one by one."""
    times = attempt.token_times
    if not times or not attempt.is_stream:
        return bool(times)
    if decode is not None and decode < 2 * NOISE_SECONDS:
        return False
    if len(times) == 1:
        return decode is not None and (attempt.output_tokens or 0) > 3
    gaps = min(len(times) // 2, GAPS_IN_A_BUFFER)
    pace = (times[gaps] - times[0]) / gaps
    if decode is None:
        return len(times) > 3 and pace < FASTEST_PACE
    # An engine that pauses later also starts faster than its mean, but then nothing was held.
    made_every = decode / (len(times) - 1)
    return pace < made_every / 4 and decode - attempt.spread > gaps * made_every / 2


def divide(attempt: Attempt, observed: Observations) -> Division:
    """For an attempt with no token, the wait is the time until it failed."""
    if attempt.sent is None:
        return Division({Phase.NETWORK: attempt.ended - attempt.began})
    wait, timing = attempt.stopped - attempt.sent, observed.timing
    if timing and (not attempt.token_times or timing.total > wait * 1.05 + NOISE_SECONDS):
        timing = None  # it cannot be this request's
    engine = min(timing.total, wait) if timing else 0.0
    answered = (attempt.headers_at or attempt.stopped) - attempt.sent
    round_trip = min(attempt.round_trip, answered, wait - engine)
    phases = Sums({Phase.NETWORK: attempt.sent - attempt.began + round_trip})
    outside = wait - engine - round_trip
    if observed.cold_start is not None:
        phases[Phase.COLD_START] = min(observed.cold_start, outside)
        outside -= phases[Phase.COLD_START]
    if timing is None:
        phases[Phase.UNATTRIBUTED] = outside
        return Division(in_order(phases), is_estimate=bool(observed.cold_start))
    phases.merge(timing.phases, engine / timing.total if timing.total else 1)
    to_headers = answered - round_trip - phases.get(Phase.COLD_START, 0.0)
    sides = _Sides(attempt, observed, timing, outside, max(to_headers, 0.0))
    phases.merge(sides.phases())
    return Division(
        in_order(phases),
        is_estimate=observed.is_estimate or bool(observed.cold_start) or sides.is_estimate,
        timed_by=timing.timed_by,
        notes=(*sides.notes, *_on_unattributed(phases.get(Phase.UNATTRIBUTED, 0.0), sides.doubts)),
    )


def _on_unattributed(total: float, doubts: dict[str, float]) -> list[str]:
    """Its one figure is the phase's, which may also hold some of the engine's own time."""
    parts = {what: seconds for what, seconds in doubts.items() if seconds > NOISE_SECONDS}
    if not parts:
        return []
    is_whole = total - max(parts.values()) <= NOISE_SECONDS
    opening = ":" if is_whole else ", in several parts. One:"
    return [f"{duration(total)} is unattributed{opening} {' Another: '.join(parts)}"]


class _Sides:
    """Places the time outside the engine before it or after it."""

    def __init__(
        self,
        attempt: Attempt,
        observed: Observations,
        timing: EngineTiming,
        outside: float,
        to_headers: float,
    ) -> None:
        self._attempt, self._observed, self._timing = attempt, observed, timing
        self._outside, self._to_headers = outside, min(to_headers, outside)
        self.notes: list[str] = []
        self.doubts: dict[str, float] = {}  # what some unattributed seconds may be
        self.is_estimate = False

    def phases(self) -> Phases:
        before, after, unknown = self._place()
        phases: Sums[Phase] = Sums()
        if after is not None:
            phases[Phase.DELIVERY] = after
        if before is not None:
            phases.add(self._phase_before(before), before)
        if (rest := self._outside - (before or 0.0) - (after or 0.0)) > 1e-9:
            phases.add(Phase.UNATTRIBUTED, rest)
            self.doubts[unknown] = rest
        return phases

    def _place(self) -> tuple[float | None, float | None, str]:
        """The time before the engine, the time after it, and what any that is left may be."""
        outside, held, by_headers = self._outside, self._held(), self._before_by_headers()
        if self._observed.several_engines:
            return None, held or None, _BETWEEN_ENGINES
        if not self._is_engine_time_sure():
            before = None if by_headers is None else min(by_headers, outside - held)
            self.is_estimate = before is not None
            return before, held or None, _UNSURE_AFTER if before is not None else _UNSURE_ANYWHERE
        least, most = held, outside
        if window := self._delivery_window():
            most = min(max(window[1], held), outside)
            least = min(max(window[0], held), most)
        if (
            by_headers is not None
            and least - NOISE_SECONDS <= outside - by_headers <= most + NOISE_SECONDS
        ):
            if not window and by_headers > NOISE_SECONDS and self._observed.has_gateway:
                self.is_estimate = True
                self.notes.append(_BY_HEADERS)
            return by_headers, outside - by_headers, ""
        if window and most - least <= NARROW_SECONDS:
            after = least if least == held > 0 else (least + most) / 2
            self.is_estimate = True
            return outside - after, after, ""
        return (outside - most) or None, least or None, _EITHER_SIDE

    def _is_engine_time_sure(self) -> bool:
        if not self._timing.is_whole:
            return False
        return (
            not self._observed.is_estimate
            or self._outside - (self._before_by_headers() or 0.0) <= MAX_ESTIMATED_DELIVERY
            or is_buffered(self._attempt, self._timing.decode)
        )

    def _held(self) -> float:
        """If the tokens came closer together than they were made, the first was held that long."""
        decode = self._timing.decode
        if decode is None:
            return 0.0
        is_anothers = self._timing.timed_by is TimedBy.DIRECT_REQUEST
        if is_anothers and not is_buffered(self._attempt, decode):
            return 0.0
        held = min(decode - self._attempt.spread, self._outside)
        return held if held > NOISE_SECONDS else 0.0

    def _before_by_headers(self) -> float | None:
        """vLLM and TensorRT-LLM send headers when a request arrives, if a proxy lets them by."""
        attempt, engine = self._attempt, self._timing.total
        lead = attempt.stopped - (attempt.headers_at or attempt.stopped)
        least = max(engine * 0.95 - NOISE_SECONDS, engine / 2, 0.002)
        return None if attempt.headers_ran_ahead or lead < least else self._to_headers

    def _delivery_window(self) -> tuple[float, float] | None:
        if self._observed.sampled_between is None:
            return None
        left_the_path = self._attempt.stopped - self._attempt.round_trip / 2
        earliest, latest = self._observed.sampled_between
        if earliest > left_the_path + NOISE_SECONDS:  # the metrics lag behind the engine
            return None
        return max(left_the_path - latest, 0.0), max(left_the_path - earliest, 0.0)

    def _phase_before(self, seconds: float) -> Phase:
        if not self._observed.has_gateway:
            return Phase.OVERHEAD
        if doubt := self._doubt_about_gateway(seconds):
            self.notes = [note for note in self.notes if note != _BY_HEADERS]
            self.doubts[doubt] = seconds
            return Phase.UNATTRIBUTED
        return Phase.GATEWAY

    def _doubt_about_gateway(self, seconds: float) -> str | None:
        is_unwatched = self._observed.cold_start is None
        if is_unwatched and seconds >= SHORTEST_COLD_START:
            return _GATEWAY_OR_COLD
        if is_unwatched and seconds > MAX_UNCHECKED_GATEWAY and not self._timing.is_whole:
            return _GATEWAY_OR_UNTIMED
        if min(seconds, self._observed.engine_lag) > max(MAX_UNCHECKED_GATEWAY, seconds / 2):
            return _GATEWAY_OR_LAG
        return None


_BETWEEN_ENGINES = (
    "it was spent outside what the engines time. Prefill and decode ran on different engines, so "
    "it may be the router, the KV transfer or delivery."
)
_UNSURE_AFTER = (
    "it came after the headers, but the engine's whole time for this request is not known, so it "
    "may be waiting in the engine or delivery."
)
_UNSURE_ANYWHERE = (
    "the engine's whole time for this request is not known, so it may be the gateway, waiting in "
    "the engine or delivery."
)
_EITHER_SIDE = (
    "it was spent outside the engine, but gateway and delivery cannot be told apart. That takes "
    "headers that come ahead of the first token, or an idle engine's metrics."
)
_GATEWAY_OR_COLD = (
    "it came before the engine, but gateway and cold_start cannot be told apart without the "
    "direct address of the replica that answered."
)
_GATEWAY_OR_UNTIMED = (
    "it came before the headers, but without the engine's direct address the gateway cannot be "
    "told from the engine's own API server or a prefill worker."
)
_GATEWAY_OR_LAG = (
    "it came before the engine's clock started, but the engine was slow to give its metrics too, "
    "so it may be the engine's own API server and not the gateway."
)
_BY_HEADERS = (
    "gateway is taken from the wait for the headers, so it includes any delay that they met on "
    "the way back."
)
