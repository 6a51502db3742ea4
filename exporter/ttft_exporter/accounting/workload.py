"""The few sums by which one stretch of time, or one replica, is compared with another."""

from collections.abc import Iterable
from enum import StrEnum, auto

from ttft_exporter.model.sums import Sums

# Means of fewer requests than this are not compared.
MIN_REQUESTS = 8


class Work(StrEnum):
    """One that has the name of a tally's count or total is taken from it."""

    SECONDS = auto()
    JUDGED = auto()
    BREACHES = auto()
    # Counted at the first token, or as they come.
    REQUESTS = auto()
    TTFT_SECONDS = auto()
    COMPUTED_TOKENS = auto()
    CACHED_TOKENS = auto()
    OUTPUT_TOKENS = auto()
    TOKEN_GAPS = auto()
    TOKEN_GAP_SECONDS = auto()
    PREEMPTIONS = auto()
    ARRIVALS = auto()
    ABANDONED = auto()
    STEPS = auto()
    # Counted at the finish.
    FINISHED = auto()
    FINISHED_COMPUTED_TOKENS = auto()
    FINISHED_OUTPUT_TOKENS = auto()
    PREFILL_SECONDS = auto()
    OK = auto()
    # Summed over replicas.
    WAITING_SECONDS = auto()
    BUSY_SECONDS = auto()
    RUNNING_SECONDS = auto()
    KV_SECONDS = auto()
    STALLED_SECONDS = auto()
    STARTING_SECONDS = auto()
    GPU_WATCHED_SECONDS = auto()
    GPU_THROTTLED_SECONDS = auto()


class Workload(Sums[Work]):
    """A figure is None when it is unknown, or rests on too few requests."""

    @classmethod
    def sum(cls, parts: Iterable["Workload"]) -> "Workload":
        whole = cls()
        for part in parts:
            whole.merge(part)
        return whole

    def ratio(self, of: Work, to: Work) -> float | None:
        return self[of] / self[to] if of in self and self.get(to) else None

    def per_request(self, work: Work) -> float | None:
        requests = Work.FINISHED if work is Work.PREFILL_SECONDS else Work.REQUESTS
        return self.ratio(work, requests) if self.get(requests, 0) >= MIN_REQUESTS else None

    @property
    def rate(self) -> float | None:
        return self.ratio(Work.REQUESTS, Work.SECONDS)

    @property
    def prompt_tokens(self) -> float | None:
        computed = self.per_request(Work.COMPUTED_TOKENS)
        return computed and computed + (self.per_request(Work.CACHED_TOKENS) or 0)

    @property
    def hit_ratio(self) -> float | None:
        cached, prompt = self.per_request(Work.CACHED_TOKENS), self.prompt_tokens
        return cached / prompt if cached is not None and prompt else None

    @property
    def prefill_per_token(self) -> float | None:
        if not self.per_request(Work.PREFILL_SECONDS):
            return None
        return self.ratio(Work.PREFILL_SECONDS, Work.FINISHED_COMPUTED_TOKENS)

    @property
    def throttled(self) -> float | None:
        if not self.get(Work.GPU_WATCHED_SECONDS):
            return None
        return min(self.get(Work.GPU_THROTTLED_SECONDS, 0) / self[Work.GPU_WATCHED_SECONDS], 1.0)
