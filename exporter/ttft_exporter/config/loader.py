"""Reads and checks the config file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ttft_exporter.config import Config, Drain, Engine, Records, units
from ttft_exporter.config.gpus import read_engine_gpus, read_gpus
from ttft_exporter.config.monitoring import read_monitoring
from ttft_exporter.config.probes import Probe, read_probes
from ttft_exporter.config.yaml_nodes import Node, parse_yaml
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.errors import ConfigError, UnreadableError
from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.readings import Role
from ttft_exporter.model.text import percent
from ttft_exporter.plumbing.address import Credentials, collector_address, metrics_address
from ttft_exporter.plumbing.files import read_lines, read_text

MAX_CONFIG_BYTES = 256 << 10
MAX_BUDGETS = 100
_BUDGETED_PHASES = [phase.value for phase in Phase if phase is not Phase.UNATTRIBUTED]


def load_config(path: str | None) -> Config:
    if path is None:
        return Config()
    top = read_yaml(path).fields(("version", *_SECTIONS))
    if "version" in top:
        top["version"].scalar(_version)
    sections = {key: read(top[key]) for key, read in _SECTIONS.items() if key in top}
    if not (sections.get("engines") or sections.get("probes")):
        sections.pop("engines", None)  # only a prober can do without the default engine
    config = Config(**sections)
    probes = (_with_credentials(probe, config.engines) for probe in config.probes)
    return replace(config, probes=tuple(probes))


def read_yaml(path: str) -> Node:
    try:
        return parse_yaml(read_text(read_lines(path), MAX_CONFIG_BYTES), path)
    except UnreadableError as error:
        raise ConfigError(f"{path}: {error}") from None


def loopback_listener(text: str) -> tuple[str, int]:
    return units.parse_listen_address(text, "127.0.0.1")


def _version(text: str) -> None:
    if text.strip() not in ("1", "1.0"):
        raise ConfigError(f"this release reads version 1, not {text!r}")


_Parsers = Mapping[str, Callable[[str], Any]]
_ENGINE: _Parsers = {
    "url": Engine.at,
    "name": units.parse_name,
    "stall_after": units.parse_positive_duration,
    "model": units.parse_name,
    "serving_role": units.one_of(Role),
    "dns": units.parse_switch,
    "slots": units.parse_requests,
}
_CREDENTIALS = ("bearer_token_file", "ca_file", "cert_file", "key_file")
_ENGINE_NODES: Mapping[str, Callable[[Node], Any]] = {
    "drain": lambda node: frozenset(item.scalar(units.one_of(Drain)) for item in node.items()),
    "gpus": read_engine_gpus,
    **dict.fromkeys(("records_path", "log", *_CREDENTIALS), Node.path),
}
_RECORDS: _Parsers = {
    "grpc": loopback_listener,
    "http": loopback_listener,
    "forward": collector_address,
}
_BUDGET: _Parsers = {
    "name": units.parse_name,
    "model": units.parse_text,
    "max_prompt_tokens": units.parse_tokens,
    "ttft": units.parse_positive_duration,
    "target": units.parse_share,
    "page_at": units.parse_share,
    "per_token": lambda text: units.parse_positive_duration(text, bare_limit=1),
}


def _records(node: Node) -> Records:
    values = {key: field.scalar(_RECORDS[key]) for key, field in node.fields(_RECORDS).items()}
    return node.checked(Records, **values)


def _engines(section: Node) -> tuple[Engine, ...]:
    engines: dict[str, Engine] = {}
    urls = set()
    for node in section.items():
        engine = _engine(node)
        if engine.address.server in urls:
            raise node.error(f"{engine.address} is listed twice, which would count it twice")
        if engine.name in engines:
            raise node.error(f"another engine is called {engine.name!r}; give each a name")
        engines[engine.name] = engine
        urls.add(engine.address.server)
    return tuple(engines.values())


def _engine(node: Node) -> Engine:
    values = {
        key: field.scalar(_ENGINE[key]) if key in _ENGINE else _ENGINE_NODES[key](field)
        for key, field in node.fields([*_ENGINE, *_ENGINE_NODES]).items()
    }
    engine: Engine = values.pop("url", Config().engines[0])
    files = Credentials(**{key: values.pop(key) for key in _CREDENTIALS if key in values})
    if bool(files.cert_file) != bool(files.key_file):
        raise node.error("cert_file and key_file go together; they may name the same file")
    if (files.ca_file or files.cert_file) and engine.address.scheme != "https":
        raise node.error("ca_file and cert_file need a url that starts with https://")
    if files.bearer_token_file and engine.address.authorization:
        raise node.error("it has both bearer_token_file and a user in its url; keep one")
    return replace(engine, address=replace(engine.address, credentials=files), **values)


def _with_credentials(probe: Probe, engines: Sequence[Engine]) -> Probe:
    """A `direct` that is also under `engines` has its metrics read with that engine's files."""
    files = {engine.address.server: engine.address.credentials for engine in engines}
    direct = (
        replace(address, credentials=files.get(metrics_address(str(address)).server, Credentials()))
        for address in probe.direct
    )
    return replace(probe, direct=tuple(direct))


def _budgets(section: Node) -> tuple[Budget, ...]:
    budgets = section.named(_budget, "budget", MAX_BUDGETS)
    if not any(b.model == "*" and b.max_prompt_tokens is None for b in budgets.values()):
        name = "default"
        while name in budgets:
            name += "_rest"
        budgets[name] = Budget(name=name)
    return tuple(budgets.values())


def _budget(node: Node) -> Budget:
    fields = node.fields([*_BUDGET, "phases"])
    phases = fields.pop("phases").fields(_BUDGETED_PHASES) if "phases" in fields else {}
    budget = Budget(
        **{key: field.scalar(_BUDGET[key]) for key, field in fields.items()},
        phases=in_order({Phase(p): f.scalar(units.parse_duration) for p, f in phases.items()}),
    )
    if budget.paging_share < (allowed := 1 - budget.target) - 1e-9:
        raise fields["page_at"].error(
            f"it would page while the budget holds: the target allows {percent(allowed)} over it"
        )
    return budget


_SECTIONS: Mapping[str, Callable[[Node], Any]] = {
    "engines": _engines,
    "budgets": _budgets,
    "records": _records,
    "probes": read_probes,
    "gpus": read_gpus,
    "monitoring": read_monitoring,
}
