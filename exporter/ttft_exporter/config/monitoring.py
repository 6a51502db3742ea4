"""The `monitoring` section: how `ttft generate` fits its rules and dashboards to a Prometheus."""

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

from ttft_exporter.config import units
from ttft_exporter.config.yaml_nodes import Node
from ttft_exporter.model.errors import ConfigError

T = TypeVar("T")
MAX_PERIOD_DAYS = 92
MAX_INTERVAL = 60
MAX_TEXT = 2000
EACH_REPLICA = "replica"  # for --by, whatever tells the source's replicas apart
_LABEL = r"[a-zA-Z_][a-zA-Z0-9_]*"
_MATCHER = re.compile(
    rf"""\s*({_LABEL})\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)\s*(?:,|$)"""
)
# The rules keep these apart anyway, or need to add up over them.
# fmt: off
_OWN_LABELS = frozenset((
    "target", "model_name", "serving_role", "budget", "vantage", "location", "phase", "cause",
    "basis", "state", "step", "engine", "outcome", "source", "over", "le", "bound", "quantile",
    "gpu", "sign", "workload", "instance", "pod", "severity", "alertname", "alertstate",
    "probe_location",
))
# The dashboards have a variable for each grouping label, beside these.
_VARIABLES = frozenset(("datasource", "model", "role", "shown"))
# fmt: on


class Gateway(StrEnum):
    """From the outermost, where several stand in a row."""

    LITELLM = "litellm"
    ENVOY = "envoy-ai-gateway"
    LLM_D = "llm-d"
    DYNAMO = "dynamo"


@dataclass(frozen=True, slots=True)
class Monitoring:
    group_by: tuple[str, ...] = ("cluster", "namespace")
    selector: str = ""  # label matchers, without braces
    period_days: int = 28
    runbook_url: str | None = None
    grafana_url: str | None = None
    # A gateway's rules do nothing until its series appear beside a sidecar's, so all are on.
    gateways: tuple[Gateway, ...] = tuple(Gateway)
    interval: int = 15  # seconds between evaluations of the paging rules


def read_monitoring(node: Node) -> Monitoring:
    values = {key: _KEYS[key](field) for key, field in node.fields(_KEYS).items()}
    if "period" in values:
        values["period_days"] = values.pop("period")
    return Monitoring(**values)


def parse_selector(text: str) -> str:
    typed = text.strip()
    if typed.startswith("{") and typed.endswith("}"):
        typed = typed[1:-1].strip()
    if len(typed) > MAX_TEXT:
        raise ConfigError(f"it is over {MAX_TEXT} characters long")
    matchers, at = [], 0
    while at < len(typed):
        found = _MATCHER.match(typed, at)
        if found is None or not found[3].isprintable():
            raise ConfigError(
                f'{typed[at:].strip()!r} is not a matcher such as job="ttft"; '
                "values take plain quotes, and matchers are joined by commas"
            )
        label, operator, value = found.groups()
        if label in _OWN_LABELS - {"instance", "pod"} or label.startswith("__"):
            raise ConfigError(
                f"not every series has {label!r}; match on labels that the scrape adds, such as job"
            )
        _check_value(value, is_regex="~" in operator)
        matchers.append(f"{label}{operator}{value}")
        at = found.end()
    return ", ".join(matchers)


def parse_by(text: str) -> str:
    label = text.strip()
    if not re.fullmatch(_LABEL, label) or label.startswith("__"):
        raise ConfigError(f"{text!r} is not one label's name, such as replica or pod")
    if label in _OWN_LABELS - {"instance", "pod"}:
        raise ConfigError(
            f"not every series has {label!r}, and each model has its own report anyway; give "
            "replica, or a label that the scrape adds, such as pod"
        )
    return label


def _check_value(quoted: str, *, is_regex: bool) -> None:
    quote, value = quoted[0], quoted[1:-1]
    if quote != "`":
        for escaped in re.findall(r"\\(.)", value):
            if escaped not in (quote, "\\"):
                raise ConfigError(f"in PromQL's quotes, write \\{escaped} as \\\\{escaped}")
        value = re.sub(r"\\(.)", r"\1", value)
    if not is_regex:
        return
    if re.search(r"\(\?<?[=!]", value):
        raise ConfigError("Prometheus's regular expressions cannot look ahead or behind; use !~")
    try:
        # Python would warn of the POSIX classes that Prometheus has.
        re.compile(re.sub(r"\[:\w+:\]|\[(?=\[)", "", value.replace("[[:", "[a[:")))
    except (re.error, RecursionError, OverflowError) as error:
        raise ConfigError(f"{quoted} is not a regular expression: {error}") from None


def _label(text: str) -> str:
    label = text.strip()
    if not re.fullmatch(_LABEL, label) or label.startswith("__"):
        raise ConfigError(f"{text!r} is not a label's name, such as cluster")
    if label in _OWN_LABELS | _VARIABLES:
        raise ConfigError(
            f"the rules and dashboards use {label!r} themselves; group by labels that the scrape "
            "gives all of a model's replicas, such as cluster"
        )
    return label


def _period(text: str) -> int:
    with contextlib.suppress(ConfigError):
        days = units.parse_duration(text, bare_limit=0) / 86400
        if days.is_integer() and 1 <= days <= MAX_PERIOD_DAYS:
            return int(days)
    raise ConfigError(f"{text!r} is not 1 to {MAX_PERIOD_DAYS} whole days, such as 28d or 4w")


def _interval(text: str) -> int:
    seconds = units.parse_duration(text)
    if not (seconds.is_integer() and 1 <= seconds <= MAX_INTERVAL):
        raise ConfigError(f"{text!r} is not 1 to {MAX_INTERVAL} whole seconds, such as 30s")
    return int(seconds)


def _link(text: str) -> str:
    """It goes into a template, and from there into every message."""
    url = units.parse_text(text)
    if len(url) > MAX_TEXT or not re.fullmatch(r"https?://[^/?#]+.*", url):
        raise ConfigError("it must be a URL that starts with http:// or https://")
    if re.search(r"""[\s{}<>"`\\]""", url) or not url.isprintable():
        raise ConfigError("it must have no spaces, quotes or braces; percent-encode them")
    if "@" in url.split("/")[2]:
        raise ConfigError("it must hold no user or password, since every alert would show them")
    if "#" in url:
        raise ConfigError("leave out the part from #, since each alert adds its own ending")
    return url


def _grafana(text: str) -> str:
    url = _link(text)
    if "?" in url or "/d/" in url:
        raise ConfigError("give Grafana's own address, not a dashboard's")
    return url.rstrip("/")


def _each_once(node: Node, parse: Callable[[str], T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item.scalar(parse) for item in node.items()))


def _selector(node: Node) -> str:
    if node.value is not None and node.value.id == "mapping":  # type: ignore[attr-defined]
        raise node.error("""YAML reads braces as keys; write selector: 'job="ttft"'""")
    return node.scalar(parse_selector)


_KEYS: Mapping[str, Callable[[Node], Any]] = {
    "group_by": lambda node: _each_once(node, _label),
    "selector": _selector,
    "period": lambda node: node.scalar(_period),
    "interval": lambda node: node.scalar(_interval),
    "runbook_url": lambda node: node.scalar(_link),
    "grafana_url": lambda node: node.scalar(_grafana),
    "gateways": lambda node: _each_once(node, units.one_of(Gateway)),
}
