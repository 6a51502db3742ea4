"""Our HTTP calls, made by `requests` with no Session.

It is a Session that follows redirects, keeps cookies and reads proxies, .netrc and CA bundles from
the environment. Without one, credentials go to their own server only.
"""

import functools
import logging
import re
import ssl
import string
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from http.client import HTTPException, IncompleteRead
from urllib.parse import quote

import requests
import urllib3
from requests.adapters import HTTPAdapter

from ttft_exporter import __version__
from ttft_exporter.plumbing import http_deadline
from ttft_exporter.plumbing.address import USUAL_PORTS, Address
from ttft_exporter.plumbing.credentials import bearer_header, client_tls

_PIECE_BYTES = 120 << 10  # under malloc's threshold for a mapping of its own
FAILURES = (OSError, HTTPException)
_CLOSED = (ConnectionResetError, BrokenPipeError, ssl.SSLEOFError)

logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # it logs queries and headers


class BadBodyError(OSError):
    pass


class ReplyTooLargeError(BadBodyError):
    pass


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # names are in any case
    body: bytes


class HttpClient:
    """Keeps one connection to one server. Raises one of FAILURES, with no URL in it."""

    def __init__(self, address: Address, timeout: float, max_bytes: int) -> None:
        self._address, self._timeout, self._max_bytes = address, timeout, max_bytes
        self._adapter: _OneServer | None = None
        self._is_kept = False

    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Reply:
        http_deadline.start(self._timeout)
        try:
            with self._send(self._prepared(method, path, headers, body)) as response:
                reply = Reply(response.status_code, response.headers, self._read(response.raw))
        except zlib.error:
            raise BadBodyError("the compressed reply is damaged") from None
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise _cause(error) from None
        self._is_kept = True
        return reply

    def close(self) -> None:
        if self._adapter:
            self._adapter.pool.close()
        self._adapter, self._is_kept = None, False

    def _prepared(
        self, method: str, path: str, given: Mapping[str, str], body: bytes | None
    ) -> requests.PreparedRequest:
        address, token_file = self._address, self._address.credentials.bearer_token_file
        headers = {"User-Agent": f"ttft-exporter/{__version__}", **given}
        if secret := bearer_header(token_file).get() if token_file else address.authorization:
            headers["Authorization"] = secret
        if address.server_name:
            port = "" if address.port == USUAL_PORTS[address.scheme] else f":{address.port}"
            headers["Host"] = address.server_name.encode("idna").decode() + port
        url = f"{address.scheme}://{address.name}{path}"
        prepare = _prepare if body else _prepare_once  # a poller asks the same each time
        return prepare(method, url, address.query, tuple(headers.items()), body)

    def _send(self, request: requests.PreparedRequest) -> requests.Response:
        files, tls = self._address.credentials, None
        if self._address.scheme == "https":
            tls = client_tls(files.ca_file, files.cert_file, files.key_file).get()
        if self._adapter is None or self._adapter.tls is not tls:
            self.close()  # it was made with certificates that have since been replaced
            self._adapter = _OneServer(self._address, tls)
        was_kept, self._is_kept = self._is_kept, False
        try:
            return self._adapter.send(request, timeout=http_deadline.left())
        except requests.ConnectionError as error:
            if not (was_kept and isinstance(_cause(error), _CLOSED)):
                raise
        return self._send(request)  # the server closed the idle connection just as we used it

    def _read(self, raw: urllib3.BaseHTTPResponse) -> bytes:
        self._allow(raw.length_remaining or 0)
        body = bytearray()
        for piece in raw.stream(_PIECE_BYTES, decode_content=False):
            body += piece
            self._allow(len(body))
        if not body.startswith(b"\x1f\x8b"):
            return bytes(body)
        # Some proxies compress unasked. urllib3 would take half a gzip stream for the whole.
        inflater = zlib.decompressobj(wbits=31)
        inflated = inflater.decompress(body, self._max_bytes + 1)
        self._allow(len(inflated))
        if not inflater.eof:
            raise IncompleteRead(b"")
        return inflated

    def _allow(self, size: int) -> None:
        if size > self._max_bytes:
            raise ReplyTooLargeError(f"the reply is over {self._max_bytes >> 20} MiB")


class _OneServer(HTTPAdapter):
    def __init__(self, address: Address, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self.tls, self.pool = tls, http_deadline.pool(address, tls)

    def get_connection_with_tls_context(
        self, *_: object, **__: object
    ) -> urllib3.HTTPConnectionPool:
        return self.pool

    def cert_verify(self, *_: object, **__: object) -> None:
        """Our context verifies; this would add certifi's CAs to it."""


def _prepare(
    method: str, url: str, query: str, headers: tuple[tuple[str, str], ...], body: bytes | None
) -> requests.PreparedRequest:
    request = requests.Request(method, url, dict(headers), data=body).prepare()
    url += query and ("&" if "?" in url else "?") + query
    # As typed, since it may be signed. After one stray %, urllib3 would encode every other again.
    request.url = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", quote(url, safe=string.punctuation))
    return request


_prepare_once = functools.lru_cache(maxsize=512)(_prepare)


def _cause(error: BaseException | None) -> Exception:
    """The socket's or the protocol's own error: the libraries' wrappers repeat the URL."""
    while error is not None:
        is_wrapper = isinstance(error, requests.RequestException)
        if isinstance(error, FAILURES) and not is_wrapper:
            return error
        error = error.__context__
    return HTTPException("the request or its answer has something that HTTP does not allow")
