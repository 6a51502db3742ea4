"""Learns what a step costs, by replaying the watched requests until they behave as they did.

Two things must match in each short block of time: the mean TTFT, and the mean time between tokens.
A third of the blocks, the latest among them, are kept back at first, to check the result on.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import add
from typing import NamedTuple

from ttft_exporter.accounting.polls.blockers import RESERVING_ENGINES
from ttft_exporter.accounting.ticks import REFILLS
from ttft_exporter.capacity.blocks import GuessedRequests, blocks_of, guesses_of
from ttft_exporter.capacity.declined import DeclinedError
from ttft_exporter.capacity.known_limits import kv_size_of, slots_of
from ttft_exporter.capacity.least_squares import Matrix, Vector, dot, solve
from ttft_exporter.capacity.simulation import (
    Bottleneck,
    EngineModel,
    SoFar,
    simulate,
)
from ttft_exporter.capacity.watched import Watched, grouped
from ttft_exporter.model.text import duration

PARTS = 9  # every third part is kept back
MOST_ROUNDS, SETTLED = 8, 0.15
# The fit is refused if a GPU would have to be this much faster or slower to explain what it missed.
WORST_MISFIT = 0.2


class Costs(NamedTuple):
    """What is fitted. All but the last four are logarithms."""

    decode_step: float  # at the usual context
    context_token: float  # as a share of the constant
    token: float
    tokens_per_step: float
    kv_tokens: float
    overlap: float
    lookahead: float
    clumping: float  # of the arrivals, which the polls do not show
    overhead: float


# On GPUs, 45,000 to 140,000 tokens of context have doubled a step, and so have 166 to 314 prompt
# tokens. These only decide what the polls leave open, and the doubt stays in the bounds.
_CONTEXT_TO_DOUBLE, _PROMPT_TO_DOUBLE, _TOKENS_PER_STEP, _OVERHEAD = 100_000, 200, 4096, 0.005
_OVERLAP, _CLUMPING, _FEWEST_TOKENS_PER_STEP = 0.55, 0.05, 256
_LOOKAHEAD = 0.9  # recent versions of all the engines do
_DOUBTS = Costs(2.0, 0.8, 1.0, 0.35, 1.0, 0.25, 0.35, 0.3, 0.03)
_NUDGES = Costs(0.1, 0.7, 0.15, 0.6, 0.06, 0.4, 0.5, 0.4, 0.01)  # for slopes
_STEEPEST = 1.0
_LONGEST_MOVES = Costs(0.4, 1.5, 0.6, 0.7, 0.1, 0.4, 0.7, 0.5, 10.0)


class _Predicted(NamedTuple):
    ttfts: list[float]
    gaps: list[float]
    was_kv_full: bool


@dataclass(frozen=True, slots=True)
class Fit:
    watched: Watched
    costs: Costs
    covariance: Matrix
    model_of: Callable[[Costs], EngineModel]
    misfit: float  # on the traffic that was kept back, as a share of the GPU's speed

    @property
    def model(self) -> EngineModel:
        return self.model_of(self.costs)

    def doubt_of(self, figure: Callable[[EngineModel], float]) -> float:
        """The standard deviation of its logarithm."""
        slopes = []
        for index in range(len(self.costs)):
            nudged = self.model_of(_moved(self.costs, index, 0.01))
            slopes.append(math.log(figure(nudged) / figure(self.model)) / 0.01)
        return math.sqrt(max(dot(slopes, [dot(row, slopes) for row in self.covariance]), 0))


def learn(watched: Watched) -> Fit:
    """Raises DeclinedError if the result does not predict the traffic that was kept back."""
    return _Fitter(watched).fit()


def _plus(costs: Costs, moves: Vector, share: float) -> Costs:
    return Costs(*(now + share * move for now, move in zip(costs, moves, strict=True)))


def _moved(costs: Costs, index: int, by: float) -> Costs:
    return Costs(*(value + by * (at == index) for at, value in enumerate(costs)))


class _Fitter:
    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._blocks, self._guesses = blocks_of(watched), guesses_of(watched)
        served = self._guesses[0].served
        self._timed = [
            b
            for b in self._blocks
            if b.ttft > 0 and all(g.members[b.number] for g in self._guesses)
        ]
        self._paced = [block for block in self._blocks if block.gaps > 0 and block.gap_seconds > 0]
        if len(self._timed) < 4:
            raise DeclinedError("It needs requests that are spread over more polls.")
        self._seen = [math.log(block.ttft) for block in self._timed]
        self._seen += [math.log(block.gap_seconds / block.gaps) for block in self._paced]
        self._sizes = [min(block.first_tokens / 8, 1.0) for block in self._timed]
        self._sizes += [min(block.gaps / 200, 1.0) for block in self._paced]
        self._has_gaps = any(tick.gaps > 0 for tick in watched.ticks)
        self._dearest_token = watched.fastest_prefill()
        self._kv = kv_size_of(watched)
        self._slots = slots_of(watched).limit
        steps = sum(request.answer + 1 for request in served if request.answer is not None)
        context = sum(
            ((r.answer or 0) + 1) * ((r.prompt or 0) + (r.answer or 0) / 2) for r in served
        )
        running = [tick.running for tick in watched.ticks if tick.running] or [1]
        self._usual_context = context / steps * statistics.fmean(running)

    def fit(self) -> Fit:
        parts = [
            math.ceil(PARTS * number / len(blocks))
            for blocks in (self._timed, self._paced)
            for number in range(1, len(blocks) + 1)
        ]
        is_fitted = [part % 3 > 0 for part in parts]
        costs = self._first_guess()
        predicted = self._predict(costs)
        slopes, since_slopes = self._slopes(costs, predicted), 0.0
        for number in range(1, MOST_ROUNDS + 1):
            moves, _ = self._moves(costs, predicted, slopes, is_fitted)
            # A replay's slopes are noisy, so later rounds move less and keep half of the old ones.
            costs = _plus(costs, moves, min(2 / number, 1.0))
            predicted = self._predict(costs)
            size = max(abs(move) / nudge for move, nudge in zip(moves, _NUDGES, strict=True))
            if size < SETTLED:
                break
            if (since_slopes := since_slopes + size * min(2 / number, 1.0)) > 1.5:
                pairs = zip(slopes, self._slopes(costs, predicted), strict=True)
                slopes = [[(a + b) / 2 for a, b in zip(*pair, strict=True)] for pair in pairs]
                since_slopes = 0.0
        if self._shows_a_ceiling(costs, predicted):
            log = replace(self._watched.log, refills=REFILLS)
            return learn(replace(self._watched, log=log))
        misfit = self._check(predicted, slopes, [not fitted for fitted in is_fitted])
        self._check(predicted, slopes, [part == PARTS for part in parts])
        moves, covariance = self._moves(costs, predicted, slopes, [True] * len(parts))
        costs = _plus(costs, moves, 0.5)
        return Fit(self._watched, costs, covariance, self._model, misfit)

    def _shows_a_ceiling(self, costs: Costs, predicted: _Predicted) -> bool:
        """Whether TTFT is much better explained if the most that were seen to run is the limit."""
        if not slots_of(self._watched).is_assumed:
            return False
        usual, self._slots = self._slots, self._watched.log.most_running
        capped, self._slots = self._predict(costs), usual

        def error(ttfts: Vector) -> float:
            pairs = zip(self._timed, ttfts, strict=True)
            return sum(block.first_tokens * abs(block.ttft - ttft) for block, ttft in pairs)

        return bool(self._watched.log.most_running) and error(capped.ttfts) < 0.8 * error(
            predicted.ttfts
        )

    def _model(self, costs: Costs) -> EngineModel:
        step, context, prompt, tokens_per_step, kv_tokens = map(math.exp, costs[:-4])
        constant = step / (1 + context * self._usual_context)
        return EngineModel(
            constant,
            constant * context,
            prompt,
            costs.overlap,
            costs.lookahead,
            costs.overhead,
            tokens_per_step,
            self._slots,
            kv_tokens if self._kv else math.inf,
            self._watched.log.engine in RESERVING_ENGINES,
            self._watched.group,
        )

    def _first_guess(self) -> Costs:
        """Each way to tell a prompt token's cost counts some waiting too, so the least is taken."""
        timed, watched = self._timed, self._watched
        gaps = sorted(block.gap_seconds / block.gaps for block in self._paced)
        gaps = gaps or [min(block.ttft for block in timed) / 2]
        step = 0.85 * gaps[len(gaps) // 6]
        guess = self._guesses[0]
        requests = grouped(guess.served, watched.group, 0.0)
        sizes = [
            statistics.fmean(requests[i].computed for i in guess.members[b.number]) for b in timed
        ]
        tokens = [
            b.first_tokens * size / watched.group + 1 for b, size in zip(timed, sizes, strict=True)
        ]
        by_ttft = sorted(
            max(block.ttft - step, block.ttft / 5) * block.first_tokens / count
            for block, count in zip(timed, tokens, strict=True)
        )
        prefilling = max(1 - step / statistics.fmean(gaps), 0.3)
        prompt = min(
            0.7 * by_ttft[len(by_ttft) // 4],
            prefilling * watched.seconds / sum(tokens),
            self._dearest_token,
        )
        kv_tokens = self._kv.tokens if self._kv else 1
        figures = (step, 1 / _CONTEXT_TO_DOUBLE, prompt, _TOKENS_PER_STEP, kv_tokens)
        return Costs(
            *(math.log(figure) for figure in figures), _OVERLAP, _LOOKAHEAD, _CLUMPING, _OVERHEAD
        )  # type: ignore[call-arg]

    def _predict(self, costs: Costs) -> _Predicted:
        ttfts, gaps, were_full = zip(*(self._replay(costs, g) for g in self._guesses), strict=True)
        return _Predicted(_geometric_means(ttfts), _geometric_means(gaps), any(were_full))

    def _replay(self, costs: Costs, guess: GuessedRequests) -> _Predicted:
        ends = [block.end for block in self._blocks]
        requests = grouped(guess.served, self._watched.group, costs.clumping)
        run = simulate(requests, self._model(costs), [0.0, *ends])
        members = (guess.members[block.number] for block in self._timed)
        ttfts = [sum([run.ttfts[index] for index in some]) / len(some) for some in members]
        gaps = {
            end: (self._gap_seconds(then) - self._gap_seconds(now)) / (then.gaps - now.gaps)
            for end, (now, then) in zip(ends, pairwise(run.marks), strict=True)
            if then.gaps > now.gaps + 0.5
        }
        paced = [gaps.get(block.end) or math.exp(costs.decode_step) for block in self._paced]
        return _Predicted(ttfts, paced, run.waited_for[Bottleneck.KV_CACHE] > 0)

    def _gap_seconds(self, so_far: SoFar) -> float:
        """Where they come from the running gauge, a preempted request is not in them."""
        return so_far.gap_seconds - (0 if self._has_gaps else so_far.preempted_seconds)

    def _slopes(self, costs: Costs, predicted: _Predicted) -> list[list[float]]:
        """Of the logarithm of each block's figure, by each cost."""
        base, columns = [*predicted.ttfts, *predicted.gaps], []
        for index, (name, nudge) in enumerate(zip(Costs._fields, _NUDGES, strict=True)):
            if name in ("overlap", "lookahead", "clumping") and costs[index] > 0.5:
                nudge *= -1
            if name == "overhead":
                nudged = [*(ttft + nudge for ttft in predicted.ttfts), *predicted.gaps]
            elif name == "kv_tokens" and not predicted.was_kv_full:
                nudged = base
            else:
                ttfts, gaps, _ = self._predict(_moved(costs, index, nudge))
                nudged = [*ttfts, *gaps]
            # A request that just misses its turn makes a jump, which is no slope.
            changes = (math.log(b / a) for a, b in zip(base, nudged, strict=True))
            columns.append([min(max(change, -_STEEPEST), _STEEPEST) / nudge for change in changes])
        return columns

    def _moves(
        self,
        costs: Costs,
        predicted: _Predicted,
        slopes: Matrix,
        is_used: Sequence[bool],
    ) -> tuple[list[float], Matrix]:
        figures = (*predicted.ttfts, *predicted.gaps)
        residuals = [seen - math.log(x) for seen, x in zip(self._seen, figures, strict=True)]
        expected = Costs(
            costs.decode_step,
            -math.log(_CONTEXT_TO_DOUBLE),
            costs.decode_step - math.log(_PROMPT_TO_DOUBLE),
            math.log(_TOKENS_PER_STEP),
            math.log(self._kv.tokens if self._kv else 1),
            _OVERLAP,
            _LOOKAHEAD,
            _CLUMPING,
            _OVERHEAD,
        )
        doubts = _DOUBTS._replace(kv_tokens=self._kv.doubt if self._kv else 1e-3)
        priors = [(e - now, doubt) for e, now, doubt in zip(expected, costs, doubts, strict=True)]
        sizes = [size * used for size, used in zip(self._sizes, is_used, strict=True)]
        left, split = residuals, len(self._timed)
        for _ in range(3):
            weights = _weights(left[:split], sizes[:split], 0.05)
            weights += _weights(left[split:], sizes[split:], 0.02)
            moves, covariance = solve(slopes, residuals, weights, priors)
            left = [r - dot(row, moves) for r, *row in zip(residuals, *slopes, strict=True)]
        shrink = max(1.0, *(abs(m) / most for m, most in zip(moves, _LONGEST_MOVES, strict=True)))
        moved = _plus(costs, moves, 1 / shrink)
        moved = moved._replace(
            token=min(moved.token, math.log(1.2 * self._dearest_token)),
            tokens_per_step=max(moved.tokens_per_step, math.log(_FEWEST_TOKENS_PER_STEP)),
            overlap=min(max(moved.overlap, 0.0), 0.97),
            clumping=min(max(moved.clumping, 0.0), 0.9),
            lookahead=min(max(moved.lookahead, 0.0), 1.0),
            overhead=max(moved.overhead, 0.0),
        )
        return [then - now for now, then in zip(costs, moved, strict=True)], covariance

    def _check(self, predicted: _Predicted, slopes: Matrix, is_used: Sequence[bool]) -> float:
        """In a queue a small error in speed is a large one in TTFT, so it is judged as speed."""
        by_speed, split = list(map(add, slopes[0], slopes[2])), len(self._timed)
        seen = list(map(math.exp, self._seen))
        # TTFT is weighed by its own size, so that a queue that the replay lacks counts in full.
        heavy = [
            b.first_tokens * (b.ttft + x) for b, x in zip(self._timed, predicted.ttfts, strict=True)
        ]
        figures = {
            "TTFT": _compare(
                seen[:split], predicted.ttfts, heavy, by_speed[:split], is_used[:split]
            ),
            "time between tokens": _compare(
                seen[split:], predicted.gaps, self._sizes[split:], by_speed[split:], is_used[split:]
            ),
        }
        for name, (misfit, true, made) in figures.items():
            if misfit > WORST_MISFIT:
                raise DeclinedError(
                    "The model does not fit this engine: for recent traffic that it had not seen, "
                    f"it predicted a {name} of about {duration(made)}, and that was "
                    f"{duration(true)}."
                )
        return max(misfit for misfit, _, _ in figures.values())


def _geometric_means(rows: Matrix) -> list[float]:
    return [math.prod(column) ** (1 / len(rows)) for column in zip(*rows, strict=True)]


def _compare(
    seen: Vector, made: Vector, weights: Vector, by_speed: Vector, is_used: Sequence[bool]
) -> tuple[float, float, float]:
    """The misfit that chance does not explain; and the figure, as seen and as predicted."""
    used = [weight * is_in for weight, is_in in zip(weights, is_used, strict=True)]
    if not (total := sum(used)):
        return 0.0, 0.0, 0.0
    true, predicted = (dot(used, list(map(math.log, x))) / total for x in (seen, made))
    residuals = [math.log(a / b) for a, b in zip(seen, made, strict=True)]
    # From one block to the next, which a lasting error does not add to.
    noise = math.sqrt(statistics.fmean([(a - b) ** 2 / 2 for a, b in pairwise(residuals)] or [0]))
    chance = 1.5 * noise * math.sqrt(dot(used, used)) / total
    misfit = max(abs(true - predicted) - chance, 0) / max(dot(used, by_speed) / total, 1.0)
    return misfit, math.exp(true), math.exp(predicted)


def _weights(residuals: Vector, sizes: Vector, least_spread: float) -> list[float]:
    """Outliers count for less, and so do residuals that run alike from one block to the next.

    An error that all blocks share is no noise, so it takes nothing from their weight.
    """
    if not any(sizes):
        return [0.0] * len(sizes)
    shared = statistics.median(r for r, size in zip(residuals, sizes, strict=True) if size)
    residuals = [residual - shared for residual in residuals]
    used = [r * math.sqrt(size) for r, size in zip(residuals, sizes, strict=True) if size]
    spread = max(1.48 * statistics.median(map(abs, used)), least_spread)
    capped = [max(min(r, 2 * spread), -2 * spread) for r in used]
    alike = min(max(dot(capped, capped[1:]) / (dot(capped, capped) + 1e-12), 0.0), 0.8)
    each = (1 - alike) / (1 + alike) / spread**2
    return [
        each * size / (1 + size * (r / spread / 2.4) ** 2)
        for r, size in zip(residuals, sizes, strict=True)
    ]
