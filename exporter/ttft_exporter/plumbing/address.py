"""Turns a URL as people type it into the address of a metrics endpoint."""

import base64
import ipaddress
import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlsplit

from ttft_exporter.model.errors import ConfigError

OTLP_GRPC_PORT = 4317
USUAL_PORTS = {"http": 80, "https": 443}

# What people copy from a client's settings or a curl command.
_API_PATH = re.compile(r"/(v1(/(models|completions|chat/completions|responses))?|health)$")
_METRICS_PATH = re.compile(r"(/prometheus|/v1)?/metrics/*$")
_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f.]*:[0-9a-f:.]*(%\w+)?")


@dataclass(frozen=True, slots=True)
class Credentials:
    """Files, not their contents: they are read again when they rotate."""

    bearer_token_file: str | None = None
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    host: str
    port: int
    path: str
    query: str = field(default="", repr=False)  # may hold a token
    authorization: str | None = field(default=None, repr=False)
    credentials: Credentials = Credentials()
    server_name: str | None = None  # the DNS name that led to `host`, which a certificate has

    @property
    def root(self) -> str:
        """The path under which an engine of any kind has its endpoints."""
        return _METRICS_PATH.sub("", self.path).rstrip("/")

    @property
    def name(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def server(self) -> str:
        """The same for all of one engine's endpoints."""
        return f"{self.scheme}://{self.name}{self.root}"

    def __str__(self) -> str:
        """Safe to log."""
        return f"{self.scheme}://{self.name}{self.path}"


def parse_url(url: str) -> Address:
    """No message repeats the URL, which may hold a password."""
    url = url.strip()
    url = f":{url}" if url.isdecimal() else url  # a bare port
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port
    except ValueError:
        raise ConfigError("the URL's host or port is malformed; write http://host:8000") from None
    if parts.scheme not in USUAL_PORTS:
        raise ConfigError("the URL must start with http:// or https://")
    host = parts.hostname or ("127.0.0.1" if port else "")
    if not _HOST.fullmatch(host) or port == 0:
        raise ConfigError("the URL has no valid host and port; write http://host:8000")
    authorization = None
    if parts.username is not None:
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        authorization = "Basic " + base64.b64encode(pair.encode()).decode()
    return Address(
        scheme=parts.scheme,
        host=host,
        port=port or USUAL_PORTS[parts.scheme],
        path=quote(parts.path, safe="/%:@+,;="),
        query=quote(parts.query, safe="/%:@+,;=&[]"),
        authorization=authorization,
    )


def metrics_address(url: str) -> Address:
    address = parse_url(url)
    path = address.path
    if path.rstrip("/").endswith("/perf_metrics"):  # reading that would empty it
        path = path.rstrip("/").removesuffix("/perf_metrics") + "/prometheus/metrics"
    elif not _METRICS_PATH.search(path):
        path = _API_PATH.sub("", path.rstrip("/")) + "/metrics"
    return replace(address, path=path)


@dataclass(frozen=True, slots=True)
class Collector:
    address: Address
    grpc: bool

    def __str__(self) -> str:
        return f"{self.address.name} over gRPC" if self.grpc else str(self.address)


def collector_address(url: str) -> Collector:
    """OTLP over gRPC for grpc:// or gRPC's usual port, which OTLP settings write as http://."""
    as_http, is_grpc = re.subn(r"^grpc(s?)://", r"http\1://", url.strip())
    address = parse_url(as_http)
    path = address.path if address.path.strip("/") else "/v1/traces"
    return Collector(replace(address, path=path), bool(is_grpc) or address.port == OTLP_GRPC_PORT)


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
