"""Asks Prometheus's HTTP API, which VictoriaMetrics, Thanos and Mimir have too."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from ttft_exporter.model.errors import ConfigError, UnreadableError, bad_status
from ttft_exporter.model.text import printable
from ttft_exporter.plumbing.address import Address, Credentials, parse_url
from ttft_exporter.plumbing.http_client import FAILURES, HttpClient, Reply
from ttft_exporter.plumbing.http_failures import cause_of
from ttft_exporter.plumbing.json_lines import parsed

TIMEOUT_SECONDS = 150.0  # Prometheus gives up first, at 2 minutes, and says why
MAX_REPLY_BYTES = 256 << 20
MAX_MESSAGE = 300

# What people copy from a browser or a curl command.
_COPIED_PATH = re.compile(r"/(graph|query|alerts|targets|vmui(/.*)?|api/v1(/query(_range)?)?)$")
_HINTS = {
    401: "it wants credentials: a user and password in the URL, or --prometheus.bearer-token-file",
    403: "access is refused",
    404: "there is no query API here; is the port right, and any path prefix?",
}

Point = tuple[Mapping[str, str], int, float]  # labels, place on the grid, value
SeriesValues = list[tuple[int, str]]  # by place on the grid, as the server wrote them


@dataclass(frozen=True, slots=True)
class Grid:
    """Evenly spaced instants. Milliseconds, so that the server's rounding cannot drop the last."""

    last_ms: int
    step_ms: int
    points: int

    @property
    def step(self) -> float:
        return self.step_ms / 1000

    def time(self, index: int) -> float:
        return (self.last_ms - (self.points - 1 - index) * self.step_ms) / 1000

    def part(self, first: int, most: int) -> "Grid":
        points = min(most, self.points - first)
        return Grid(
            self.last_ms - (self.points - first - points) * self.step_ms, self.step_ms, points
        )

    def steps(self) -> list[tuple[float, float]]:
        """Each instant, with the seconds before it that it stands for."""
        return [(self.time(index), self.step) for index in range(self.points)]


def prometheus_address(url: str, bearer_token_file: str | None = None) -> Address:
    address = parse_url(url)
    # Such a password would be read as a port and a path, and shown in messages.
    if "@" in re.sub(r"^[^/?#]*|[?&][\w.]+=[^&]*", "", url.split("://", 1)[-1]):
        raise ConfigError("the URL has an @ after its host; percent-encode a password's /, ? and #")
    path, was_copied = _COPIED_PATH.subn("", address.path.rstrip("/"))
    query = "" if was_copied else address.query
    return replace(address, path=path, query=query, credentials=Credentials(bearer_token_file))


class Prometheus:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._client = HttpClient(address, TIMEOUT_SECONDS, MAX_REPLY_BYTES)
        self.warnings: set[str] = set()

    def close(self) -> None:
        self._client.close()

    def ask(self, query: str, grid: Grid) -> list[Point]:
        """Raises UnreadableError."""
        found = self.series(query, grid)
        return [(labels, i, float(value)) for labels, values in found for i, value in values]

    def series(self, query: str, grid: Grid) -> list[tuple[dict[str, str], SeriesValues]]:
        """Raises UnreadableError."""
        form = {
            "query": query,
            "start": f"{grid.time(0):.3f}",
            "end": f"{grid.time(grid.points - 1):.3f}",
            "step": f"{grid.step_ms}ms",
            "nocache": 1,  # or VictoriaMetrics moves the instants to multiples of the step
        }
        path = f"{self._address.path}/api/v1/query_range"
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        try:
            reply = self._client.request("POST", path, headers, urlencode(form).encode())
        except TimeoutError:
            raise UnreadableError(f"no answer within {TIMEOUT_SECONDS:g} s") from None
        except FAILURES as error:
            raise UnreadableError(cause_of(error)) from None
        answer = _answer(reply)
        try:
            self.warnings |= {_quoted(warning) for warning in answer.get("warnings") or ()}
            self.warnings |= {"its answer is partial"} if answer.get("isPartial") else set()
            return _series(answer["data"]["result"], grid)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
            raise UnreadableError("its answer is not that of Prometheus's query API") from None


def _answer(reply: Reply) -> dict[str, Any]:
    answer = parsed(reply.body)
    if reply.status not in _HINTS and isinstance(answer, dict) and answer.get("status") == "error":
        raise UnreadableError(
            f"it refused a query: {_quoted(answer.get('error'))}. A shorter window or a "
            "--selector asks for less"
        )
    if reply.status != HTTPStatus.OK:
        raise bad_status(reply.status, _HINTS)
    if not isinstance(answer, dict):
        raise UnreadableError("its answer is not JSON; is this a login page, or not Prometheus?")
    return answer


def _series(result: Any, grid: Grid) -> list[tuple[dict[str, str], SeriesValues]]:
    first, found = grid.time(0), []
    place = functools.cache(lambda at: round((at - first) / grid.step))
    while result:  # what is done with is let go
        series = result.pop()
        labels = {name: str(value) for name, value in series["metric"].items()}
        # A native histogram has no `values`.
        placed = [(place(at), str(value)) for at, value in series.get("values", ())]
        sum(float(value) for _, value in placed)  # raises ValueError for what is no number
        if values := [pair for pair in placed if 0 <= pair[0] < grid.points]:
            found.append((labels, values))
    return found[::-1]


def _quoted(message: object) -> str:
    """The end of it: VictoriaMetrics repeats the whole query before it gives the reason."""
    text = re.sub(r"://[^/@\s]*@", "://", str(message))
    return printable(text if len(text) <= MAX_MESSAGE else f"...{text[-MAX_MESSAGE:]}")
