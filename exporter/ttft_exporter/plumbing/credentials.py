"""Tokens and TLS settings, from their files. No message holds any of a file's content."""

import contextlib
import re
import ssl
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.files import read_lines, read_text
from ttft_exporter.plumbing.rotating import Rotating

MAX_TOKEN_BYTES = 32 << 10
# Quotes survive cmd's `echo` and Docker's --env-file. A line of JSON or of an env file is no token.
_TOKEN = re.compile(r"""(["']?)(?i:bearer +)?(?![{"']|[A-Z][A-Z\d]*_[A-Z\d_]+=[^=])([!-~]+)\1""")


class CredentialsError(OSError):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"cannot use {key}: {cause}")
        self.strerror = self.args[0]


def as_bearer(text: str) -> str | None:
    """The value of an Authorization header, if the text is one token."""
    token = _TOKEN.fullmatch(text.strip())
    return f"Bearer {token[2]}" if token else None


@lru_cache(maxsize=256)
def bearer_header(path: str) -> Rotating[str]:
    def read() -> str:
        try:
            text = read_text(read_lines(path), MAX_TOKEN_BYTES)
        except UnreadableError as error:
            raise CredentialsError("bearer_token_file", str(error)) from None
        if not (header := as_bearer(text)):
            raise CredentialsError("bearer_token_file", "it must hold one token and nothing else")
        return header

    return Rotating([path], read)


@lru_cache(maxsize=256)  # the system's CAs take 1 MiB in each context, so engines share one
def client_tls(ca: str | None, cert: str | None, key: str | None) -> Rotating[ssl.SSLContext]:
    def make() -> ssl.SSLContext:
        # Not create_default_context: from Python 3.13 it refuses many a private CA.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if ca:
            trust(context, "ca_file", ca)
        else:
            context.load_default_certs()
        if cert and key:
            present(context, cert, key)
        return context

    return Rotating([ca, cert, key], make)


def trust(context: ssl.SSLContext, key: str, path: str) -> None:
    with _loading(key, "it holds no certificate in PEM form"):
        context.load_verify_locations(path)


def present(context: ssl.SSLContext, cert_file: str, key_file: str) -> None:
    def refuse_to_ask() -> str:  # OpenSSL would wait for a password at the terminal
        raise CredentialsError("key_file", "it is encrypted")

    for key, path in (("cert_file", cert_file), ("key_file", key_file)):
        with _loading(key, ""):  # OpenSSL would not say which of the two it cannot open
            Path(path).open("rb").close()
    with _loading("cert_file and key_file", "they are not a certificate and its key, in PEM form"):
        context.load_cert_chain(cert_file, key_file, refuse_to_ask)


@contextlib.contextmanager
def _loading(key: str, if_malformed: str) -> Iterator[None]:
    try:
        yield
    except CredentialsError:
        raise
    except ssl.SSLError:
        raise CredentialsError(key, if_malformed) from None
    except OSError as error:
        raise CredentialsError(key, (error.strerror or "it is unreadable").lower()) from None
