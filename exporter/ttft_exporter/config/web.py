"""`--web.config.file`, in the format of Prometheus's exporter-toolkit.

A key that is not implemented is refused, never ignored: the operator relies on it.
"""

import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from ttft_exporter.config import units
from ttft_exporter.config.loader import read_yaml
from ttft_exporter.config.yaml_nodes import Node
from ttft_exporter.model.errors import ConfigError

T = TypeVar("T")
MAX_BCRYPT_COST = 16  # some 4 s for each attempt
_BCRYPT = re.compile(r"\$2[aby]\$(\d\d)\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")
_CLIENT_AUTH = {
    "NoClientCert": ssl.CERT_NONE,
    "VerifyClientCertIfGiven": ssl.CERT_OPTIONAL,
    "RequireAndVerifyClientCert": ssl.CERT_REQUIRED,
}
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
# Go's names and OpenSSL's.
_CIPHERS = {
    f"TLS_ECDHE_{key}_WITH_{go}": f"ECDHE-{key}-{openssl}"
    for key in ("ECDSA", "RSA")
    for go, openssl in (
        ("AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
        ("AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
        ("CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305"),
    )
}
_HEADERS = {
    "Content-Security-Policy": "[ -~]*",
    "Strict-Transport-Security": "[ -~]*",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "deny|sameorigin",
    "X-XSS-Protection": "[ -~]*",
}
_TLS_KEYS = (
    *("cert_file", "key_file", "client_ca_file", "client_auth_type", "client_allowed_sans"),
    *("min_version", "max_version", "cipher_suites"),
)
_UNSUPPORTED = {
    "cert": "put it in a file, and give cert_file",
    "key": "put it in a file, and give key_file",
    "client_ca": "put it in a file, and give client_ca_file",
    "curve_preferences": "remove it",
    "prefer_server_cipher_suites": "the server's order always holds; remove it",
}


@dataclass(frozen=True, slots=True)
class Tls:
    cert_file: str
    key_file: str
    client_ca_file: str | None = None
    client_auth: ssl.VerifyMode = ssl.CERT_NONE
    allowed_sans: frozenset[str] = frozenset()
    min_version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_2
    max_version: ssl.TLSVersion = ssl.TLSVersion.TLSv1_3
    ciphers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RateLimit:
    interval: float
    burst: int


@dataclass(frozen=True, slots=True)
class WebConfig:
    tls: Tls | None = None
    users: Mapping[str, str] = field(default_factory=dict, repr=False)  # to their hashes
    headers: Mapping[str, str] = field(default_factory=dict)
    rate_limit: RateLimit | None = None

    @property
    def files(self) -> tuple[str | None, ...]:
        return (self.tls.cert_file, self.tls.key_file, self.tls.client_ca_file) if self.tls else ()

    @property
    def protections(self) -> set[str]:
        in_force = {
            "TLS": self.tls,
            "client certificates": self.tls and self.tls.client_auth is ssl.CERT_REQUIRED,
            "client_allowed_sans": self.tls and self.tls.allowed_sans,
            "basic auth": self.users,
        }
        return {name for name, is_on in in_force.items() if is_on}


def load_web_config(path: str) -> WebConfig:
    readers = {
        "tls_server_config": ("tls", _tls),
        "basic_auth_users": ("users", _users),
        "http_server_config": ("headers", _headers),
        "rate_limit": ("rate_limit", _rate_limit),
    }
    top = read_yaml(path).fields(readers)
    return WebConfig(**{readers[k][0]: readers[k][1](n) for k, n in top.items()})  # type: ignore[arg-type]


def _tls(node: Node) -> Tls | None:
    if not (keys := node.fields([*_TLS_KEYS, *_UNSUPPORTED])):
        return None
    for key in keys.keys() & _UNSUPPORTED:
        raise keys[key].error(f"it is not supported; {_UNSUPPORTED[key]}")
    if not {"cert_file", "key_file"} <= keys.keys():
        raise node.error("it needs cert_file and key_file")

    def choice(key: str, choices: Mapping[str, T], default: str) -> T:
        return keys[key].scalar(_among(choices)) if key in keys else choices[default]

    def listed(key: str, parse: Callable[[str], str]) -> list[str]:
        return [item.scalar(parse) for item in keys[key].items()] if key in keys else []

    tls = Tls(
        keys["cert_file"].path(),
        keys["key_file"].path(),
        keys["client_ca_file"].path() if "client_ca_file" in keys else None,
        choice("client_auth_type", _CLIENT_AUTH, "NoClientCert"),
        frozenset(listed("client_allowed_sans", units.parse_text)),
        choice("min_version", _VERSIONS, "TLS12"),
        choice("max_version", _VERSIONS, "TLS13"),
        tuple(listed("cipher_suites", _among(_CIPHERS))),
    )
    if bool(tls.client_ca_file) != (tls.client_auth is not ssl.CERT_NONE):
        raise node.error("client_ca_file and a client_auth_type that verifies go together")
    if tls.allowed_sans and tls.client_auth is not ssl.CERT_REQUIRED:
        raise node.error("client_allowed_sans needs client_auth_type: RequireAndVerifyClientCert")
    if tls.min_version > tls.max_version:
        raise node.error("min_version is above max_version")
    return tls


def _users(node: Node) -> dict[str, str]:
    users = node.fields(None)
    for name, user in users.items():
        if ":" in name:
            raise user.error("a name has no colon; write 'name: hash', with the space")
    return {name: user.scalar(_bcrypt_hash) for name, user in users.items()}


def _bcrypt_hash(text: str) -> str:
    if not (found := _BCRYPT.fullmatch(text.strip())):
        raise ConfigError("it must be the password's bcrypt hash, as `htpasswd -nBC 10 ''` gives")
    if not 4 <= int(found[1]) <= MAX_BCRYPT_COST:
        raise ConfigError(f"the hash's cost must be from 4 to {MAX_BCRYPT_COST}")
    return found[0]


def _headers(node: Node) -> dict[str, str]:
    keys = node.fields(("http2", "headers"))
    if "http2" in keys and keys["http2"].scalar(units.parse_switch):
        raise keys["http2"].error("only HTTP/1.1 is served; remove it or write false")
    headers = {}
    for name, header in (keys["headers"].fields(_HEADERS) if "headers" in keys else {}).items():
        if value := " ".join(header.scalar(units.parse_text).split()):
            if not re.fullmatch(_HEADERS[name], value, re.IGNORECASE | re.ASCII):
                raise header.error(f"{value!r} is not a value for this header")
            headers[name] = value
    return headers


def _rate_limit(node: Node) -> RateLimit | None:
    keys = node.fields(("interval", "burst"))
    if not keys or ("interval" in keys and not keys["interval"].scalar(units.parse_duration)):
        return None
    if len(keys) < 2:
        raise node.error("it needs interval and burst")
    return RateLimit(keys["interval"].scalar(units.parse_duration), keys["burst"].scalar(_burst))


def _burst(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", text.strip()):
        raise ConfigError(f"{text!r} is not a number of requests, 1 or more")
    return int(text)


def _among(choices: Mapping[str, T]) -> Callable[[str], T]:
    def parse(text: str) -> T:
        if text.strip() not in choices:
            raise ConfigError(f"{text!r} is not supported; the choices are: {', '.join(choices)}")
        return choices[text.strip()]

    return parse
