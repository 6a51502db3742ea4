"""One HTTP exchange on a connection of its own, with each step timed and one deadline over all.

It knows no proxy and follows no redirect, so a key reaches the URL's server and no other.
"""

import codecs
import contextlib
import http.client
import queue
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from ttft_exporter import __version__
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing import http_deadline
from ttft_exporter.plumbing.address import USUAL_PORTS, Address
from ttft_exporter.plumbing.credentials import client_tls
from ttft_exporter.plumbing.http_failures import cause_of
from ttft_exporter.probe.attempt import Attempt, ProbeOutcome

MAX_REPLY_BYTES = 8 << 20
_HEADERS = {
    "User-Agent": f"ttft-exporter/{__version__}",
    # As real clients do: a proxy that compresses a stream often holds it too.
    "Accept-Encoding": "gzip",
}


class TimedReply:
    def __init__(self, response: http.client.HTTPResponse) -> None:
        self._response = response
        self.status, self.headers = response.status, response.headers

    def pieces(self) -> Iterator[tuple[float, bytes]]:
        """The body as it arrives, each piece with its moment."""
        is_gzip = "gzip" in self.headers.get("Content-Encoding", "").lower()
        inflater, room = zlib.decompressobj(wbits=31), MAX_REPLY_BYTES
        while piece := self._response.read1(1 << 16):
            at, size = time.monotonic(), len(piece)
            piece = inflater.decompress(piece, room + 1) if is_gzip else piece
            if (room := room - max(size, len(piece))) < 0:
                raise UnreadableError(f"the reply is over {MAX_REPLY_BYTES >> 20} MiB")
            yield at, piece

    def read(self) -> bytes:
        return b"".join(piece for _, piece in self.pieces())

    def wait_at_most(self, seconds: float) -> None:
        http_deadline.start(min(seconds, http_deadline.left()))


@contextlib.contextmanager
def attempting(address: Address, timeout: float) -> Iterator[Attempt]:
    """Starts the clock. A failure inside ends the attempt and is entered in it."""
    # Loading the CAs and the codec for host names is no part of any request's time.
    if address.scheme == "https":
        _tls()
    codecs.lookup("idna")
    attempt = Attempt(time.monotonic())
    http_deadline.start(timeout)
    try:
        yield attempt
    except (OSError, http.client.HTTPException, zlib.error, UnreadableError, ValueError) as error:
        if isinstance(error, TimeoutError) or time.monotonic() >= attempt.began + timeout:
            attempt.fail(ProbeOutcome.TIMEOUT, f"{_unreached(attempt)} within {timeout:g} s")
        else:
            attempt.fail(ProbeOutcome.ERROR, cause_of(error, ", which a probe cannot give"))
    attempt.ended = time.monotonic()


@contextlib.contextmanager
def exchange(
    attempt: Attempt, address: Address, headers: Mapping[str, str], body: bytes | None
) -> Iterator[TimedReply]:
    client = http.client.HTTPConnection(address.host, address.port)
    client.default_port = USUAL_PORTS[address.scheme]  # which the Host header leaves out
    with _dial(attempt, address) as connection:
        client.sock = connection
        target = f"{address.path}?{address.query}" if address.query else address.path
        method, attempt.sent = "GET" if body is None else "POST", time.monotonic()
        client.request(method, target, body, {**_HEADERS, **headers})
        with http_deadline.Response(connection, method) as response:
            response.begin()
            attempt.headers_at, attempt.status = time.monotonic(), response.status
            yield TimedReply(response)


def _tls() -> ssl.SSLContext:
    return client_tls(None, None, None).get()


def _dial(attempt: Attempt, address: Address) -> socket.socket:
    places = _resolve(address)
    resolved = time.monotonic()
    attempt.setup["dns"] = resolved - attempt.began
    connection = _connect(attempt, places)
    connected = time.monotonic()
    attempt.setup["connect"] = connected - resolved
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(http_deadline.left())
        if address.scheme == "https":
            connection = _tls().wrap_socket(connection, server_hostname=address.host.rstrip("."))
            attempt.setup["tls"] = time.monotonic() - connected
            # A lost SYN makes connecting far longer than a round trip.
            attempt.round_trip = min(attempt.round_trip, attempt.setup["tls"])
    except BaseException:
        connection.close()
        raise
    return connection


def _resolve(address: Address) -> list[Any]:
    """In a thread, since the resolver takes no timeout."""
    look_up = partial(socket.getaddrinfo, address.host, address.port, type=socket.SOCK_STREAM)
    with contextlib.suppress(OSError, UnicodeError):
        return look_up(flags=socket.AI_NUMERICHOST)
    answer: queue.SimpleQueue[list[Any] | Exception] = queue.SimpleQueue()

    def ask() -> None:
        try:
            answer.put(look_up())
        except (OSError, UnicodeError):
            answer.put(socket.gaierror())

    threading.Thread(target=ask, daemon=True).start()
    try:
        places = answer.get(timeout=http_deadline.left())
    except queue.Empty:
        raise TimeoutError from None
    if isinstance(places, Exception):
        raise places
    return places


def _connect(attempt: Attempt, places: list[Any]) -> socket.socket:
    failure: OSError = socket.gaierror()
    for index, (family, kind, protocol, _, place) in enumerate(places):
        with contextlib.ExitStack() as unless_connected:
            try:
                connection = unless_connected.enter_context(socket.socket(family, kind, protocol))
                connection.settimeout(http_deadline.left() / (len(places) - index))
                began = time.monotonic()
                connection.connect(place)
            except OSError as error:
                failure = error
                continue
            attempt.round_trip = time.monotonic() - began
            unless_connected.pop_all()
            return connection
    raise failure


def _unreached(attempt: Attempt) -> str:
    if attempt.token_times:
        return "the reply did not end"
    if attempt.sent is not None:
        return "no answer came" if attempt.headers_at is None else "no token came"
    steps = ("the name did not resolve", "no connection was made", "TLS was not set up")
    return steps[min(len(attempt.setup), 2)]
