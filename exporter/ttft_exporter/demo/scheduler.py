"""A continuous-batching scheduler with a prefix cache. It has no clock: time is an argument."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

BLOCK_TOKENS = 16


@dataclass(frozen=True, slots=True)
class Hardware:
    slots: int = 8
    tokens_per_step: int = 2048
    kv_tokens: int = 65536
    step_seconds: float = 0.02
    context_token_seconds: float = 0.0000002  # so that a fuller batch takes a little longer
    prompt_token_seconds: float = 0.0002


@dataclass(eq=False, slots=True)
class Request:
    prompt: Sequence[str]
    max_tokens: int
    arrived_at: float
    queued_at: float = 0.0
    scheduled_at: float = 0.0
    first_token_at: float = 0.0
    last_token_at: float = 0.0
    cached: int = 0
    computed: int = 0
    generated: int = 0
    aborted: bool = False
    blocks: list[int] = field(default_factory=list)

    @property
    def kv_tokens(self) -> int:
        return len(self.prompt) + self.max_tokens


class Scheduler:
    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.waiting: deque[Request] = deque()
        self.running: list[Request] = []
        self._cache: OrderedDict[int, None] = OrderedDict()

    @property
    def kv_usage(self) -> float:
        return sum(request.kv_tokens for request in self.running) / self.hardware.kv_tokens

    def enqueue(self, request: Request, now: float) -> None:
        request.queued_at = now
        self.waiting.append(request)

    def begin_step(self, now: float) -> float:
        """Fills the batch and returns how long it takes to compute."""
        self.waiting = deque(request for request in self.waiting if not request.aborted)
        self.running = [request for request in self.running if not request.aborted]
        room = self.hardware.tokens_per_step
        for request in self.running:
            room -= self._compute(request, room)
        while room and self.waiting and self._fits(self.waiting[0]):
            request = self.waiting.popleft()
            request.scheduled_at = now
            request.computed = request.cached = self._look_up(request)
            self.running.append(request)
            room -= self._compute(request, room)
        prompt_tokens = self.hardware.tokens_per_step - room
        context = sum(request.computed + request.generated for request in self.running)
        return (
            self.hardware.step_seconds
            + context * self.hardware.context_token_seconds
            + prompt_tokens * self.hardware.prompt_token_seconds
        )

    def end_step(self) -> list[Request]:
        """Returns the requests that got a token."""
        sampled = [request for request in self.running if request.computed == len(request.prompt)]
        for request in sampled:
            if not request.generated:
                self._remember(request)
            request.generated += 1
        self.running = [r for r in self.running if r.generated < r.max_tokens]
        return sampled

    def _fits(self, request: Request) -> bool:
        needed = self.kv_usage + request.kv_tokens / self.hardware.kv_tokens
        return len(self.running) < self.hardware.slots and needed <= 1

    def _compute(self, request: Request, room: int) -> int:
        tokens = min(len(request.prompt) - request.computed, room)
        request.computed += tokens
        return tokens

    def _look_up(self, request: Request) -> int:
        """A block is named by all the text up to its end. The last token is always computed."""
        name = 0
        for end in range(BLOCK_TOKENS, len(request.prompt), BLOCK_TOKENS):
            name = hash((name, *request.prompt[end - BLOCK_TOKENS : end]))
            request.blocks.append(name)
        misses = (i for i, block in enumerate(request.blocks) if block not in self._cache)
        return BLOCK_TOKENS * next(misses, len(request.blocks))

    def _remember(self, request: Request) -> None:
        for block in reversed(request.blocks):  # so that a prefix outlives what follows it
            self._cache[block] = None
            self._cache.move_to_end(block)
        while len(self._cache) > self.hardware.kv_tokens // BLOCK_TOKENS:
            self._cache.popitem(last=False)
