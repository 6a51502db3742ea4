"""The `probes` section."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml

from ttft_exporter.config import units
from ttft_exporter.config.yaml_nodes import Node
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.sums import known
from ttft_exporter.plumbing.address import Address, is_this_machine, parse_url

MAX_PROBES = 50
MAX_DIRECT = 8
MAX_TOKENS = 4096
MIN_INTERVAL_SECONDS = 1.0
MAX_TIMEOUT_SECONDS = 3600.0
MAX_INTERVAL_SECONDS = 7 * 86400.0


@dataclass(frozen=True, slots=True)
class Probe:
    name: str
    url: Address
    direct: tuple[Address, ...] = ()
    model: str | None = None
    location: str = ""
    interval: float = 60.0
    timeout: float = 120.0  # long enough to sit out a cold start
    max_tokens: int = 16  # enough to see whether they come one by one
    api_key_file: str | None = None
    api_key_env: str | None = None


def make_probe(url: str, direct: tuple[Address, ...] = (), **settings: Any) -> Probe:
    """From the settings that were given, checked against each other."""
    address = parse_url(url)
    probe = replace(Probe(address.name, address, tuple(dict.fromkeys(direct))), **known(settings))
    if len(probe.direct) > MAX_DIRECT:
        raise ConfigError(f"over {MAX_DIRECT} direct addresses")
    keys = [probe.api_key_file, probe.api_key_env, address.authorization]
    if sum(key is not None for key in keys) > 1:
        raise ConfigError("give one of a key file, a key variable and a password in the URL")
    if any(keys) and "://" not in url and not is_this_machine(address.host):
        raise ConfigError(
            "start the URL with https://, or with http:// to send the key unencrypted"
        )
    return probe


def parse_timeout(text: str) -> float:
    seconds = units.parse_positive_duration(text)
    if seconds > MAX_TIMEOUT_SECONDS:
        raise ConfigError("it must be 1h at most")
    return seconds


def parse_max_tokens(text: str) -> int:
    tokens = units.parse_tokens(text)
    if tokens > MAX_TOKENS:
        raise ConfigError(f"it must be {MAX_TOKENS} at most")
    return tokens


def parse_variable_name(text: str) -> str:
    """The text is not repeated: it may be the key itself."""
    if not re.fullmatch(r"[A-Za-z_]\w{0,99}", text.strip(), re.ASCII):
        raise ConfigError("it must be a variable's name, with no $, and not the key itself")
    return text.strip()


def _interval(text: str) -> float:
    seconds = units.parse_positive_duration(text)
    if not MIN_INTERVAL_SECONDS <= seconds <= MAX_INTERVAL_SECONDS:
        raise ConfigError("it must be from 1s to 7d; each probe is a real request")
    return seconds


def _checked_url(text: str) -> str:
    parse_url(text)
    return text


_KEYS: Mapping[str, Callable[[str], Any]] = {
    "name": units.parse_name,
    "url": _checked_url,
    "model": units.parse_name,
    "location": units.parse_name,
    "interval": _interval,
    "timeout": parse_timeout,
    "max_tokens": parse_max_tokens,
    "api_key_env": parse_variable_name,
}


def read_probes(node: Node) -> tuple[Probe, ...]:
    return tuple(node.named(_probe, "probe", MAX_PROBES).values())


def _probe(node: Node) -> Probe:
    fields = node.fields([*_KEYS, "direct", "api_key_file"])
    direct = []
    if one_or_many := fields.pop("direct", None):
        is_list = isinstance(one_or_many.value, yaml.SequenceNode)
        direct = one_or_many.items() if is_list else [one_or_many]
    if "url" not in fields:
        raise node.error("it needs a url: the one that clients use")
    key_file = fields.pop("api_key_file", None)
    settings = {key: field.scalar(_KEYS[key]) for key, field in fields.items()}
    settings["api_key_file"] = key_file.path() if key_file else None
    addresses = tuple(item.scalar(parse_url) for item in direct)
    return node.checked(make_probe, direct=addresses, **settings)
