"""Who may read the sidecar: TLS, client certificates, passwords and a rate limit."""

import base64
import hashlib
import ipaddress
import os
import socket
import ssl
import threading
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from ttft_exporter.config.web import RateLimit, Tls, WebConfig, load_web_config
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.plumbing.credentials import CredentialsError, present, trust

MAX_CHECKS_WAITING = 8
_TLS_HANDSHAKE = b"\x16"
_BCRYPT_BYTES = 72

Refusal = tuple[HTTPStatus, str]


class AccessControl:
    """Shut until its file has been read: a bad one must not leave the sidecar open."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._policy: _Policy | None = None

    def files(self) -> tuple[str | None, ...]:
        return (self.path, *(self._policy.config.files if self._policy else ()))

    def load(self) -> None:
        config = load_web_config(self.path)
        # A file that is cut short can be valid, and would let everyone in.
        if self._policy and (lost := self._policy.config.protections - config.protections):
            raise ConfigError(f"{self.path}: turning off {min(lost)} needs a restart")
        try:
            self._policy = _Policy(config)
        except CredentialsError as error:
            raise ConfigError(f"{self.path}: {error}") from None

    @property
    def headers(self) -> Mapping[str, str]:
        return self._policy.config.headers if self._policy else {}

    def secure(self, connection: socket.socket) -> socket.socket:
        """Plain HTTP is let this far, for the health check. The caller closes what it gets."""
        context = self._policy.context if self._policy else None
        if context is None or connection.recv(1, socket.MSG_PEEK) != _TLS_HANDSHAKE:
            return connection
        # A copy, so that the server can still shut the original.
        return context.wrap_socket(connection.dup(), server_side=True)

    def refusal(self, connection: socket.socket, authorization: str) -> Refusal | None:
        if (policy := self._policy) is None:
            return HTTPStatus.SERVICE_UNAVAILABLE, "The web config is bad; see the log."
        if policy.context and policy.config.tls:
            if not isinstance(connection, ssl.SSLSocket):
                return HTTPStatus.BAD_REQUEST, "This port speaks HTTPS."
            if connection.context is not policy.context:
                # It was let in under older certificates. A client then connects afresh.
                raise ConnectionAbortedError("the TLS settings have changed")
            allowed = policy.config.tls.allowed_sans
            if allowed and allowed.isdisjoint(_names_in(connection.getpeercert() or {})):
                return HTTPStatus.FORBIDDEN, "The certificate has no name that is allowed."
        if policy.passwords and (refusal := policy.passwords.refusal(authorization)):
            return refusal
        # Last, so that strangers cannot use up Prometheus's share.
        if policy.bucket and not policy.bucket.take():
            return HTTPStatus.TOO_MANY_REQUESTS, "Too many requests."
        return None


class _Policy:
    def __init__(self, config: WebConfig) -> None:
        self.config = config
        self.context = _server_context(config.tls) if config.tls else None
        self.passwords = _Passwords(config.users) if config.users else None
        self.bucket = _Bucket(config.rate_limit) if config.rate_limit else None


class _Passwords:
    """bcrypt is slow by design: one check runs at a time, and a right password is remembered."""

    def __init__(self, users: Mapping[str, str]) -> None:
        self._hashes = {name.encode(errors="replace"): h.encode() for name, h in users.items()}
        self._key = os.urandom(32)
        self._right: dict[bytes, bytes] = {}  # a keyed digest of each user's password
        self._places, self._turn = threading.Semaphore(MAX_CHECKS_WAITING), threading.Lock()

    def refusal(self, authorization: str) -> Refusal | None:
        wrong = HTTPStatus.UNAUTHORIZED, "It needs a user name and a password."
        scheme, _, encoded = authorization.partition(" ")
        try:
            name, colon, password = base64.b64decode(encoded.strip(), validate=True).partition(b":")
        except ValueError:
            return wrong
        if scheme.lower() != "basic" or not colon:
            return wrong
        digest = hashlib.blake2b(password, key=self._key).digest()
        if self._right.get(name) == digest:
            return None
        if not self._places.acquire(blocking=False):
            return HTTPStatus.TOO_MANY_REQUESTS, "Too many passwords are being checked."
        try:
            with self._turn:
                if self._right.get(name) != digest and not self._is_right(name, password):
                    return wrong
                self._right[name] = digest
                return None
        finally:
            self._places.release()

    def _is_right(self, name: bytes, password: bytes) -> bool:
        import bcrypt  # loads only when used

        # An unknown name takes as long as a known one, so that timing does not tell them apart.
        hashed = self._hashes.get(name) or next(iter(self._hashes.values()))
        return bcrypt.checkpw(password[:_BCRYPT_BYTES], hashed) and name in self._hashes


class _Bucket:
    def __init__(self, limit: RateLimit) -> None:
        self._limit, self._lock = limit, threading.Lock()
        self._tokens, self._filled_at = float(limit.burst), time.monotonic()

    def take(self) -> bool:
        with self._lock:
            now = time.monotonic()
            earned = (now - self._filled_at) / self._limit.interval
            self._tokens, self._filled_at = min(self._tokens + earned, self._limit.burst), now
            if has_one := self._tokens >= 1:
                self._tokens -= 1
            return has_one


def _server_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.maximum_version = tls.min_version, tls.max_version
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    if tls.ciphers:
        context.set_ciphers(":".join(tls.ciphers))
    present(context, tls.cert_file, tls.key_file)
    if tls.client_ca_file:
        trust(context, "client_ca_file", tls.client_ca_file)
        context.verify_mode = tls.client_auth
    return context


def _names_in(certificate: Mapping[str, Any]) -> list[str]:
    return [
        str(ipaddress.ip_address(name.strip())) if kind == "IP Address" else name
        for kind, name in certificate.get("subjectAltName", ())
        if kind in ("DNS", "IP Address", "email", "URI")
    ]
