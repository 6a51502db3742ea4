"""One request's times, from how an engine's totals rose while it served no other."""

from collections.abc import Mapping
from dataclasses import dataclass

from ttft_exporter.accounting.steps import Recast
from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import Count, Method, Reading, Role, Timer
from ttft_exporter.model.sums import Sums
from ttft_exporter.probe.attempt import Attempt, EngineTiming, TimedBy

CLOCK_NOISE_SECONDS = 0.002


@dataclass(frozen=True, slots=True)
class Rise:
    """From one scrape to a later one, over all of an engine's ranks."""

    before: Reading
    after: Reading

    def count(self, timer: Timer) -> int:
        return self.after.observed(timer) - self.before.observed(timer)

    def seconds(self, timer: Timer) -> float | None:
        """Of the one request that the timer counted; None if it counted another number."""
        total = self._total(timer)
        return max(total, 0.0) if self.count(timer) == 1 and total > -CLOCK_NOISE_SECONDS else None

    def kv_wait(self, seen_waiting: float = 0.0) -> float | None:
        """The part of a request's queue that was a wait for KV. None if there is no telling."""
        roles = {series.role for series in self.after.series.values()}
        if Role.PREFILL in roles:
            return 0.0
        if (transfers := self.count(Timer.KV_IN)) > 0:  # ranks transfer side by side
            return max(self._total(Timer.KV_IN) / transfers, seen_waiting)
        was_sent_kv = Role.DECODE in roles and self.tokens(Count.EXTERNAL_CACHE) != 0
        return None if was_sent_kv and not seen_waiting else seen_waiting

    def tokens(self, count: Count) -> float | None:
        if not any(count in series.counts for series in self.after.series.values()):
            return None
        return self.after.counted(count) - self.before.counted(count)

    def is_of(self, attempt: Attempt, was_busy: bool) -> bool:
        """Behind a balancer the one request may be someone else's; its prompt's size tells."""
        if self.seconds(Timer.FIRST_TOKEN) is None:
            return False
        sizes = {self.tokens(c) for c in (Count.PROMPT_TOKENS, Count.FINISHED_PROMPT_TOKENS)}
        if attempt.prompt_tokens and any(sizes):
            return attempt.prompt_tokens in sizes
        return not was_busy

    def timing(self, seen_waiting: float = 0.0) -> EngineTiming:
        """`seen_waiting`: for how long the gauges showed a wait for KV."""
        ttft, duration = self.seconds(Timer.FIRST_TOKEN) or 0.0, self.seconds(Timer.DURATION)
        stages, remainder = self._stages()
        phases: Sums[Phase] = Sums()
        for timer, phase in stages.items():
            if (seconds := self.seconds(timer)) is None:
                remainder = Phase.UNATTRIBUTED
            else:
                phases.add(phase, seconds)
        rest = ttft - sum(phases.values())
        if rest < -CLOCK_NOISE_SECONDS:
            phases, rest, remainder = Sums(), ttft, Phase.UNATTRIBUTED
        phases.add(remainder, max(rest, 0.0))
        decode = None if duration is None else max(duration - ttft, 0.0)
        if Timer.KV_IN in stages:
            return EngineTiming(phases, TimedBy.METRICS, decode)
        shown = with_kv_wait(phases, self.kv_wait(seen_waiting))
        return EngineTiming(shown, TimedBy.METRICS, decode)

    def _total(self, timer: Timer) -> float:
        then, now = (
            sum(s.timers[timer].total for s in r.series.values() if timer in s.timers)
            for r in (self.before, self.after)
        )
        return now - then

    def _stages(self) -> tuple[Mapping[Timer, Phase], Phase]:
        """The timers that are phases, and the phase of what they leave of TTFT."""
        series = next(s for s in self.after.series.values() if s.observed(Timer.FIRST_TOKEN))
        if series.method is Method.LESS_DECODE:
            return {Timer.QUEUE: Phase.QUEUE, Timer.PREFILL: Phase.PREFILL}, Phase.OVERHEAD
        if series.method is Method.LESS_QUEUE:
            # A decode worker's queue holds the wait for its KV.
            stages = {} if series.role is Role.DECODE else {Timer.QUEUE: Phase.QUEUE}
            return stages, Phase.PREFILL if stages else Phase.UNATTRIBUTED
        return series.stages, series.remainder


def with_kv_wait(phases: Phases, seconds: float | None) -> Phases:
    """Takes it out of the queue, where the engine books it. If unknown, so is the queue."""
    if seconds == 0 or Phase.QUEUE not in phases:
        return phases
    into = Phase.UNATTRIBUTED if seconds is None else Phase.KV_TRANSFER
    seconds = phases[Phase.QUEUE] if seconds is None else seconds
    return Recast(into, seconds, seconds, only_decodes=False).of_request(phases)
