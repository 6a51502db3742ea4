"""Why an HTTP call failed, in words that hold no URL and do not vary from call to call."""

import http.client
import re
import socket
import ssl
import zlib
from types import UnionType

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.http_client import BadBodyError

_TLS_CLOSED = ssl.SSLEOFError | ssl.SSLZeroReturnError  # which one depends on Python's version
_CAUSES: tuple[tuple[type[Exception] | UnionType, str], ...] = (
    (ConnectionRefusedError, "connection refused"),
    (socket.gaierror, "the host name does not resolve"),
    (_TLS_CLOSED, "the connection was closed early (http://, or no client certificate?)"),
    (ConnectionError, "the connection was closed early (is it https://?)"),
    (http.client.IncompleteRead, "the reply is cut off"),
    (zlib.error, "the compressed reply is damaged"),
    (http.client.HTTPException, "the answer is not HTTP (is it https://?)"),
    (TimeoutError, "timed out"),
)


def cause_of(error: Exception, certificate_hint: str = "") -> str:
    if isinstance(error, UnreadableError | BadBodyError):
        return str(error)
    if isinstance(error, ssl.SSLCertVerificationError):
        why = error.verify_message.rstrip(".")
        hint = " (see SSL_CERT_FILE)" if re.search("issuer|self.signed", why) else ""
        return f"its TLS certificate is not trusted: {why}{hint}"
    reason = getattr(error, "reason", None) or ""
    if re.search("CERTIFICATE_REQUIRED|UNKNOWN_CA", reason):
        return f"it wants a client certificate{certificate_hint}"
    if known := next((cause for kind, cause in _CAUSES if isinstance(error, kind)), None):
        return known
    if isinstance(error, ssl.SSLError):
        why = reason.lower().replace("_", " ")
        hint = "" if "ALERT" in reason else " (is it http://?)"
        return f"the TLS handshake failed: {why or 'no reason is given'}{hint}"
    return (getattr(error, "strerror", None) or "the reply is malformed").lower()
