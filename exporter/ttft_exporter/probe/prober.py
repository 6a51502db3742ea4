"""Sends one probe: finds the model, watches the engines, asks along the path and joins the two.

Probes run one at a time, and none is made up for after a slow answer. Direct requests carry no key,
and are never sent to a sleeping engine or to a prefill or decode worker.
"""

import contextlib
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ttft_exporter.config.probes import Probe
from ttft_exporter.model.phases import Phase, Phases, in_order
from ttft_exporter.model.readings import UNKNOWN_MODEL
from ttft_exporter.model.sums import Sums
from ttft_exporter.model.text import counted
from ttft_exporter.probe import remarks
from ttft_exporter.probe.api import Api, read_authorization
from ttft_exporter.probe.attempt import Attempt, ProbeOutcome, TimedBy
from ttft_exporter.probe.engine_watch import EngineActivity, EngineWatch, metrics_poller
from ttft_exporter.probe.join import cold_start, join, with_direct
from ttft_exporter.probe.split import Observations, divide, is_buffered

QUESTION = "Count from 1 to 2000 in words, one on each line."  # an answer that does not end early
DIRECT_REQUESTS = 2  # so that it shows whether the engine's time is steady


@dataclass(frozen=True, slots=True)
class Result:
    at: float
    model: str
    attempt: Attempt
    phases: Phases  # add up to the wait for a token, whether or not one came
    is_estimate: bool = False
    timed_by: TimedBy | None = None
    is_buffered: bool = False
    cached_tokens: float | None = None
    notes: Sequence[str] = ()

    @property
    def waited(self) -> float:
        return sum(self.phases.values())

    @property
    def has_token(self) -> bool:
        return bool(self.attempt.token_times)

    def until(self, moment: float | None) -> float | None:
        """Counted from the same start as the wait for the first token."""
        return None if moment is None else self.waited + moment - self.attempt.stopped


def fresh_prompt(text: str = QUESTION) -> str:
    """Its start is new, so that neither a response cache nor the prefix cache answers it."""
    return f"{secrets.token_hex(4)}: {text}"


class Prober:
    def __init__(self, probe: Probe) -> None:
        self._probe, self._model = probe, probe.model
        self._path = Api(probe.url, probe.timeout)
        self._direct = [Api(address, probe.timeout) for address in probe.direct]
        self._pollers = [metrics_poller(address) for address in probe.direct]
        self._has_gateway = all(str(api.root) != str(self._path.root) for api in self._direct)
        self._is_served_elsewhere = False  # the last token came while every direct port was closed

    def run(self, prompt: str | None = None) -> Result:
        """Raises ConfigError if the key cannot be read. Any other failure is in the result."""
        self._path.authorization = read_authorization(self._probe)
        at, notes, woke = time.time(), [], 0.0
        model = self._model
        if model is None:
            with self._watches(times_first_token=False) as watches:
                names, lookup = self._path.models()
                activities = [watch.activity() for watch in watches]
            if not names:
                lookup.problem = f"the model list: {lookup.problem}"
                observed = Observations(cold_start=self._cold_start(lookup, activities))
                return Result(at, UNKNOWN_MODEL, lookup, divide(lookup, observed).phases)
            model = self._model = names[0]
            if any(seen.opened for seen in activities):
                woke = cold_start(lookup, activities) or 0.0
            notes = list(remarks.on_lookup(names, lookup, woke))
        result = self._ask(at, model, prompt)
        while self._path.adapts_to(result.attempt):
            result = self._ask(at, model, prompt)
        if result.attempt.status in (400, 404):
            self._model = self._probe.model  # it may serve another by now
            if self._model is None:
                result.attempt.problem += f" (asked for {model}, the first listed; name the model)"
        if woke:
            phases = Sums(result.phases)
            phases.add(Phase.COLD_START, woke)
            result = replace(result, phases=in_order(phases), is_estimate=True)
        return replace(result, notes=(*notes, *result.notes))

    @contextlib.contextmanager
    def _watches(self, *, times_first_token: bool) -> Iterator[list[EngineWatch]]:
        with contextlib.ExitStack() as stack:
            yield [
                stack.enter_context(EngineWatch(poller, times_first_token=times_first_token))
                for poller in self._pollers
            ]

    def _ask(self, at: float, model: str, prompt: str | None) -> Result:
        with self._watches(times_first_token=self._has_gateway) as watches:
            attempt = self._path.complete(model, prompt or fresh_prompt(), self._probe.max_tokens)
            activities = [watch.activity(attempt) for watch in watches]
        observed = join(attempt, activities, has_gateway=self._has_gateway)
        observed = replace(observed, cold_start=self._cold_start(attempt, activities))
        notes: list[str] = []
        lacks_timing = attempt.token_times and not (observed.timing and observed.timing.is_whole)
        # A given prompt would hit the cache the second time, so no request is like it.
        if lacks_timing and self._has_gateway and prompt is None:
            all_missed = activities and all(s.missed and s.takes_requests for s in activities)
            if all_missed and self._metrics_lag(model):
                activities = [
                    replace(seen, missed=False, problem=remarks.LAGS) for seen in activities
                ]
                observed = join(attempt, activities, has_gateway=True)
            observed, notes = self._ask_directly(model, observed, activities)
        division = divide(attempt, observed)
        buffered = is_buffered(attempt, observed.timing.decode if observed.timing else None)
        if attempt.token_times:
            notes += remarks.on_engines(self._probe.direct, activities, observed, division.timed_by)
        if observed.cold_start and not any(seen.opened for seen in activities):
            notes.append(remarks.NEVER_OPENED)
        if attempt.reasoning_at and not attempt.answer_at and attempt.outcome is ProbeOutcome.OK:
            notes.append(remarks.ONLY_REASONING.format(counted(self._probe.max_tokens, "token")))
        cached = next((s.cached_tokens for s in activities if s.cached_tokens is not None), None)
        return Result(
            at,
            model,
            attempt,
            division.phases,
            division.is_estimate,
            division.timed_by,
            buffered,
            cached if attempt.cached_tokens is None else attempt.cached_tokens,
            (*division.notes, *notes),
        )

    def _cold_start(self, attempt: Attempt, activities: Sequence[EngineActivity]) -> float | None:
        """Closed ports do not explain a wait once the path has answered without them."""
        stayed_closed = all(seen.closed_until and not seen.opened for seen in activities)
        if attempt.token_times:
            self._is_served_elsewhere = stayed_closed
        if stayed_closed and self._is_served_elsewhere:
            return None
        return cold_start(attempt, activities)

    def _metrics_lag(self, model: str) -> bool:
        """Whether they miss even a request sent straight to the engine, as cached metrics do."""
        with EngineWatch(self._pollers[0], times_first_token=False) as watch:
            answer = self._direct[0].complete(model, fresh_prompt(), self._probe.max_tokens)
            return watch.activity(answer).missed

    def _ask_directly(
        self, model: str, observed: Observations, activities: Sequence[EngineActivity]
    ) -> tuple[Observations, list[str]]:
        """The path's key is not sent: it was given for that URL alone."""
        candidates = [
            (api, seen)
            for api, seen in zip(self._direct, activities, strict=True)
            if seen.takes_requests and not seen.missed
        ]
        if not candidates:
            return observed, []
        api, seen = candidates[0]
        answers: list[Attempt] = []
        renamed = False
        while len(answers) < DIRECT_REQUESTS:
            answer = api.complete(model, fresh_prompt(), self._probe.max_tokens)
            if answer.token_times:
                answers.append(answer)
            elif answer.status == 404 and not renamed and len(names := api.models()[0]) == 1:
                model, renamed = names[0], True  # the path's name for it was an alias
            elif not api.adapts_to(answer):
                return observed, [remarks.DIRECT_FAILED.format(api.root.name, answer.problem)]
        return with_direct(observed, answers, seen.was_busy or len(candidates) > 1), []
