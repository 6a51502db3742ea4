"""One request's times, from how an engine's totals rose while it served no other."""

from collections.abc import Mapping
from dataclasses import dataclass

from ttft_exporter.model.phases import Phase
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
        then, now = (
            sum(s.timers[timer].total for s in r.series.values() if timer in s.timers)
            for r in (self.before, self.after)
        )
        is_lone = self.count(timer) == 1 and now - then > -CLOCK_NOISE_SECONDS
        return max(now - then, 0.0) if is_lone else None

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

    def timing(self) -> EngineTiming:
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
        return EngineTiming(phases, TimedBy.METRICS, decode)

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
