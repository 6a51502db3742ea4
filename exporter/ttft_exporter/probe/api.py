"""Asks an OpenAI-style API for its models and for a streamed completion."""

import base64
import json
import os
import re
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from ttft_exporter.config.probes import Probe
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.plumbing.address import Address
from ttft_exporter.plumbing.credentials import CredentialsError, as_bearer, bearer_header
from ttft_exporter.plumbing.json_lines import as_object, parsed
from ttft_exporter.probe.attempt import Attempt, ProbeOutcome, outcome_of
from ttft_exporter.probe.completion import described, read_completion
from ttft_exporter.probe.timed_connection import TimedReply, attempting, exchange

MAX_PROBLEM_CHARACTERS = 300
MAX_MODEL_NAME = 200
MAX_RETRY_AFTER_SECONDS = 3600
CHAT, TEXT = "/chat/completions", "/completions"
_ROUTE = re.compile(
    r"(/chat/completions|/completions|/models|/responses|/health|(?:/prometheus)?/metrics)?/*$"
)


def api_root(address: Address) -> tuple[Address, str | None]:
    """The address under which the routes are, and the completion route if it names one."""
    ending = _ROUTE.search(address.path)
    assert ending  # it matches the empty string
    root, route = address.path[: ending.start()], ending[1]
    if route in (CHAT, TEXT):
        return replace(address, path=root), route
    is_versioned = re.search(r"/v\d+((alpha|beta)\d*)?(/openai)?$", root)
    return replace(address, path=root if is_versioned else f"{root}/v1"), None


def read_authorization(probe: Probe) -> str | None:
    """Read for each probe, so that a rotated key is used. No message names the file or variable,
    as people put the key itself there."""
    if probe.api_key_file is not None:
        try:
            return bearer_header(probe.api_key_file).get()
        except CredentialsError as error:
            raise ConfigError(str(error).replace("bearer_token_file", "the key file")) from None
    if probe.api_key_env is not None:
        if not (header := as_bearer(os.environ.get(probe.api_key_env, ""))):
            raise ConfigError("the key's variable is not set, or holds something other than a key")
        return header
    return probe.url.authorization


class Api:
    """Remembers which form of request this server takes."""

    def __init__(self, address: Address, timeout: float) -> None:
        self.root, self._named_route = api_root(address)
        self.authorization = address.authorization
        self._timeout = timeout
        self._route = self._named_route or CHAT
        self._limit_key = "max_tokens"
        self._asks_usage = True

    def models(self) -> tuple[list[str], Attempt]:
        names: list[str] = []
        with (
            attempting(self.root, self._timeout) as attempt,
            exchange(attempt, self._at("/models"), self._headers(), None) as reply,
        ):
            if self._is_accepted(reply, attempt):
                listed = as_object(parsed(reply.read())).get("data")
                names = _model_names(listed if isinstance(listed, list) else [])
        if not names:
            attempt.fail(ProbeOutcome.ERROR, "it lists no model")
        return names, self._made_safe(attempt)

    def complete(self, model: str, prompt: str, max_tokens: int) -> Attempt:
        headers = self._headers() | {
            "Content-Type": "application/json",
            "X-TRTLLM-return-metrics": "1",
        }
        body = json.dumps(self._request(model, prompt, max_tokens)).encode()
        with (
            attempting(self.root, self._timeout) as attempt,
            exchange(attempt, self._at(self._route), headers, body) as reply,
        ):
            if self._is_accepted(reply, attempt):
                read_completion(reply, attempt)
        return self._made_safe(attempt)

    def adapts_to(self, refused: Attempt) -> bool:
        """Changes the form of the request, if that is what was refused. Each change comes once."""
        problem = refused.problem.lower()
        if refused.status not in (400, 422):
            return False
        if "max_completion_tokens" in problem and self._limit_key == "max_tokens":
            self._limit_key = "max_completion_tokens"
        elif "stream_options" in problem and self._asks_usage:
            self._asks_usage = False
        elif re.search("chat.template", problem) and self._route == CHAT and not self._named_route:
            self._route = TEXT  # a base model
        else:
            return False
        return True

    def _request(self, model: str, prompt: str, max_tokens: int) -> dict[str, Any]:
        request: dict[str, Any] = {"model": model, "stream": True, self._limit_key: max_tokens}
        if self._asks_usage:  # vLLM's timings come on the usage chunk
            request["stream_options"] = {"include_usage": True}
        if self._route == TEXT:
            return request | {"prompt": prompt}
        return request | {"messages": [{"role": "user", "content": prompt}]}

    def _at(self, route: str) -> Address:
        return replace(self.root, path=self.root.path + route)

    def _headers(self) -> dict[str, str]:
        return {"Authorization": self.authorization} if self.authorization else {}

    def _is_accepted(self, reply: TimedReply, attempt: Attempt) -> bool:
        if reply.status == 200:
            return True
        outcome, failure = outcome_of(reply.status), f"HTTP {reply.status}"
        if 300 <= reply.status < 400:
            failure += ", a redirect, which is not followed; give the URL that it leads to"
        elif outcome is ProbeOutcome.UNAUTHORIZED:
            failure += ": the key was refused" if self.authorization else ": it wants a key"
        if re.fullmatch(r"[0-9]{1,9}", wait := reply.headers.get("Retry-After", "").strip()):
            attempt.retry_after = min(int(wait), MAX_RETRY_AFTER_SECONDS)
        attempt.fail(outcome, failure)  # it stands even if the body never comes
        body = reply.read()
        if reply.status == 400 and b"HTTPS" in body and self.root.scheme == "http":
            failure += " (is it https://?)"
        attempt.problem = described(failure, outcome, as_object(parsed(body)))
        return False

    def _made_safe(self, attempt: Attempt) -> Attempt:
        """A server's message can be of any length, and can repeat what it was sent."""
        for secret in sorted(self._secrets(), key=len, reverse=True):
            attempt.problem = attempt.problem.replace(secret, "***")
        attempt.problem = attempt.problem[:MAX_PROBLEM_CHARACTERS]
        return attempt

    def _secrets(self) -> set[str]:
        """As they were sent, and as the server decodes them."""
        values = [pair.split("=", 1)[-1] for pair in self.root.query.split("&")]
        values = [value for value in values if len(value) >= 8]
        scheme, _, token = (self.authorization or "").partition(" ")
        secrets = {token, *values, *map(unquote, values)}
        if scheme == "Basic":
            user, _, password = base64.b64decode(token).decode().partition(":")
            secrets.add(password or user)
        return secrets - {""}


def _model_names(listed: list[Any]) -> list[str]:
    """Without LoRA adapters, which name their base model as a parent."""
    models = [model for model in listed if isinstance(model, dict)]
    bases = [model for model in models if not model.get("parent")] or models
    names = (model.get("id") for model in bases)
    return [
        n for n in names if isinstance(n, str) and 0 < len(n) <= MAX_MODEL_NAME and n.isprintable()
    ]
