"""Reads an OpenAI-style completion into an attempt. None of the generated text is kept."""

import contextlib
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.json_lines import as_object, parsed
from ttft_exporter.probe import reported
from ttft_exporter.probe.attempt import Attempt, ProbeOutcome, outcome_of
from ttft_exporter.probe.events import KEEP_ALIVE, Event, EventReader
from ttft_exporter.probe.generated import generated_text
from ttft_exporter.probe.timed_connection import TimedReply

# TensorRT-LLM's timings follow [DONE] at once; a proxy may then leave the stream open.
AFTER_DONE_SECONDS = 0.5
# `Date` and `created` are whole seconds, and servers cache the first.
WHOLE_SECONDS_DOUBT = 2.0
DECODE_WORKER_IN_ID = "___decode_addr_"  # as vllm-router names a request
_KINDS_OF_ERROR = {"rate_limit": 429, "authentication": 401, "overloaded": 503, "timeout": 504}


def read_completion(reply: TimedReply, attempt: Attempt) -> None:
    completion = Completion(attempt, _date(reply))
    plain, at = _read_events(reply, completion)
    if not completion.has_events and (whole := as_object(parsed(plain))):
        attempt.is_stream, completion.is_finished = False, True
        completion.take_chunk(whole, at)
        attempt.timing = attempt.timing or reported.from_tensorrt_llm(
            reply.headers.get("Server-Timing", "")
        )
    if plain.lstrip().startswith(b"<"):
        raise UnreadableError("the answer is HTML, not a completion (a login page?)")
    if not attempt.token_times:
        hint = "; hidden reasoning may have used them all, so raise max_tokens" * completion.ran_out
        raise UnreadableError(f"the reply ended with no token in it{hint}")
    if not (completion.is_done or completion.is_finished):
        raise UnreadableError("the reply is cut off")


def _read_events(reply: TimedReply, completion: "Completion") -> tuple[bytearray, float]:
    """Returns the body, for as long as it held no event, and when its last piece came."""
    events, plain = EventReader(), bytearray()
    at = 0.0
    try:
        for at, piece in reply.pieces():
            for event in events.feed(piece):
                completion.take(event, at)
            if not completion.has_events:
                plain += piece
            if completion.is_done:
                reply.wait_at_most(AFTER_DONE_SECONDS)
    except (OSError, HTTPException):
        if not completion.is_done:
            raise
    for event in events.finish():
        completion.take(event, at)
    return plain, at


class Completion:
    def __init__(self, attempt: Attempt, answered_at: float | None = None) -> None:
        self._attempt, self._answered_at = attempt, answered_at
        self.has_events = self.is_done = self.is_finished = self.ran_out = False
        self._is_thinking = False
        self._text_end = ""  # a tag can be divided between chunks

    def take(self, event: Event, at: float) -> None:
        attempt = self._attempt
        if event is KEEP_ALIVE or event.name == "ping":
            attempt.headers_ran_ahead |= not attempt.token_times
            return
        self.has_events = True
        chunk = as_object(parsed(event.data))
        if event.data.strip() == "[DONE]":
            self.is_done = True
        elif event.name == "trtllm.perf_metrics":
            attempt.timing = reported.from_tensorrt_llm(str(chunk.get("Server-Timing")))
        elif event.name == "error":
            self._fail(chunk or {"message": event.data})
        else:
            self.take_chunk(chunk, at)

    def take_chunk(self, chunk: dict[str, Any], at: float) -> None:
        attempt = self._attempt
        if chunk.get("error") or chunk.get("object") == "error":
            self._fail(chunk)
            return
        attempt.is_disaggregated |= DECODE_WORKER_IN_ID in str(chunk.get("id"))
        if metrics := as_object(chunk.get("metrics")):
            attempt.timing = reported.from_vllm(metrics)
        if usage := as_object(chunk.get("usage")):
            details = as_object(usage.get("prompt_tokens_details"))
            attempt.prompt_tokens = _count(usage.get("prompt_tokens"))
            attempt.output_tokens = _count(usage.get("completion_tokens"))
            attempt.cached_tokens = _count(details.get("cached_tokens"))
        created = _count(chunk.get("created"))
        if created and self._answered_at and not attempt.token_times:
            attempt.headers_ran_ahead |= created - self._answered_at > WHOLE_SECONDS_DOUBT
        choices = chunk.get("choices")
        if isinstance(choices, list) and choices:
            self._take_choice(as_object(choices[0]), at)

    def _take_choice(self, choice: dict[str, Any], at: float) -> None:
        attempt = self._attempt
        delta = as_object(choice.get("delta") or choice.get("message"))
        text, reasoning = generated_text([delta, choice.get("text")])
        calls = bool(delta.get("tool_calls") or delta.get("function_call"))
        if text or reasoning or calls:
            attempt.token_times.append(at)
        answer = self._less_thinking(text)
        if (reasoning or answer != text) and attempt.reasoning_at is None:
            attempt.reasoning_at = at
        if (answer.strip() or calls) and attempt.answer_at is None:
            attempt.answer_at = at
        if reason := choice.get("finish_reason"):
            self.is_finished, attempt.finished_at = True, at
            self.ran_out = reason == "length"
            if reason in ("error", "abort"):
                attempt.fail(ProbeOutcome.ERROR, f"the engine ended the reply with {reason!r}")

    def _less_thinking(self, text: str) -> str:
        """An engine with no reasoning parser leaves the reasoning in the text, between tags."""
        if self._attempt.answer_at is None and text.lstrip().startswith("<think>"):
            self._is_thinking = True
        if not self._is_thinking:
            return text
        thought, closed, answer = (self._text_end + text).partition("</think>")
        self._is_thinking, self._text_end = not closed, thought[-len("</think>") :]
        return answer

    def _fail(self, chunk: dict[str, Any]) -> None:
        error = as_object(chunk.get("error")) or chunk
        code, kind = str(error.get("code")), f"{error.get('type')} {error.get('code')}".lower()
        named = (s for word, s in _KINDS_OF_ERROR.items() if word in kind)
        outcome = outcome_of(int(code) if code.isdecimal() and len(code) == 3 else next(named, 500))
        self._attempt.fail(outcome, described("an error inside a 200", outcome, chunk))


def described(failure: str, outcome: ProbeOutcome, document: dict[str, Any]) -> str:
    """With the server's own words, except about a refused key, which they often quote."""
    error = document.get("error")
    said = (as_object(error).get("message"), error, document.get("message"), document.get("detail"))
    words = next((text for text in said if isinstance(text, str) and text), None)
    return f"{failure}: {words}" if words and outcome is not ProbeOutcome.UNAUTHORIZED else failure


def _count(value: object) -> int | None:
    return value if isinstance(value, int) and 0 <= value < 1 << 40 else None


def _date(reply: TimedReply) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(reply.headers.get("Date", "")).timestamp()
    return None
