"""The settings in force, as plain values. `loader` reads them from YAML."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from ttft_exporter.config.gpus import EngineGpus
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.config.probes import Probe
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.phases import Phases as Phases
from ttft_exporter.model.readings import Role
from ttft_exporter.plumbing.address import Address, Collector, metrics_address

DEFAULT_ENGINE_URL = "http://127.0.0.1:8000"
DEFAULT_PORT = 10076
DEFAULT_STALL_AFTER = 5.0
DEFAULT_BUDGETS = (Budget(),)  # this very object, unless a file or a flag gave any


class Drain(StrEnum):
    """Reads that empty a buffer in the engine, so that no other tool gets what they got."""

    RECORDS = auto()
    ITERATIONS = auto()


@dataclass(frozen=True, slots=True)
class Engine:
    address: Address
    name: str
    stall_after: float = DEFAULT_STALL_AFTER
    model: str | None = None
    serving_role: Role | None = None  # None: detected
    drain: frozenset[Drain] = frozenset()
    records_path: str | None = None
    log: str | None = None
    gpus: EngineGpus = field(default_factory=EngineGpus)
    slots: int | None = None  # its limit on running requests, for each rank
    dns: bool = False  # it stands for every address of its host name
    is_skimmed: bool = False  # no config key: only its ticks need every poll of a long source

    @property
    def keeps_records(self) -> bool:
        """Whether they are read from the engine itself, and not sent as spans."""
        return bool(self.records_path) or Drain.RECORDS in self.drain

    @classmethod
    def at(cls, url: str) -> "Engine":
        address = metrics_address(url)
        return cls(address, address.name)


@dataclass(frozen=True, slots=True)
class Records:
    grpc: tuple[str, int] | None = None
    http: tuple[str, int] | None = None
    forward: Collector | None = None

    def __post_init__(self) -> None:
        to = self.forward.address if self.forward else None
        ports = {listener[1] for listener in (self.grpc, self.http) if listener}
        if to and to.host in ("localhost", "127.0.0.1", "::1", "0.0.0.0") and to.port in ports:
            raise ConfigError("spans would be forwarded to the sidecar itself, for ever")

    @property
    def enabled(self) -> bool:
        return bool(self.grpc or self.http)


@dataclass(frozen=True, slots=True)
class Config:
    engines: tuple[Engine, ...] = (Engine.at(DEFAULT_ENGINE_URL),)
    # The loader sees to it that the last one covers every request.
    budgets: tuple[Budget, ...] = DEFAULT_BUDGETS
    records: Records = Records()
    probes: tuple[Probe, ...] = ()
    gpus: bool = True  # whether they are read
    monitoring: Monitoring = field(default_factory=Monitoring)

    def budgets_for(self, model: str) -> ModelBudgets:
        covering = [budget for budget in self.budgets if budget.covers(model)]
        last = next(i for i, budget in enumerate(covering) if budget.max_prompt_tokens is None)
        return ModelBudgets(tuple(covering[:last]), covering[last])

    def has_records(self, engine: Engine) -> bool:
        return self.records.enabled or engine.keeps_records

    def warnings(self) -> Iterator[str]:
        """Settings that are valid but will not do what they seem to."""
        for index, budget in enumerate(self.budgets):
            name = f"budget {budget.name!r}"
            if earlier := next((b for b in self.budgets[:index] if b.shadows(budget)), None):
                yield f"{name} never applies: {earlier.name!r} comes first and takes its requests"
            if sum(budget.phases.values()) > budget.ttft * (1 + 1e-9):
                yield f"the phases of {name} add up to over its TTFT, so a small one may be blamed"
            if budget.target < 0.5:
                yield f"{name} asks that only {budget.target:.2%} of requests meet it"
            if budget.max_prompt_tokens and not any(map(self.has_records, self.engines)):
                yield (
                    f"{name} has max_prompt_tokens and cannot apply without per-request records; "
                    "turn them on with --records.grpc 4317"
                )
        for engine in self.engines:
            if engine.dns and (engine.log or engine.records_path):
                yield f"{engine.name} stands for many pods, so its log and records_path are unused"
        if self.records.forward and not self.records.enabled:
            yield "records.forward does nothing without records.grpc or records.http"

    def with_ttft(self, seconds: float) -> "Config":
        """One TTFT budget for all requests; targets and phase budgets stay."""
        return replace(self, budgets=tuple(replace(b, ttft=seconds) for b in self.budgets))

    def with_engines(self, urls: Sequence[str]) -> "Config":
        """Watches these instead. One that the file lists keeps its settings."""
        listed = {engine.address.server: engine for engine in self.engines}
        wanted = {engine.address.server: engine for engine in map(Engine.at, urls)}
        names = [engine.name for engine in wanted.values()]
        engines = []
        for server, engine in wanted.items():
            if known := listed.get(server):
                address = replace(
                    engine.address,
                    query=engine.address.query or known.address.query,
                    authorization=engine.address.authorization or known.address.authorization,
                    credentials=known.address.credentials,
                )
                engines.append(replace(known, address=address))
            elif names.count(engine.name) > 1:  # several paths behind one proxy
                engines.append(replace(engine, name=engine.name + engine.address.root))
            else:
                engines.append(engine)
        return replace(self, engines=tuple(engines)) if engines else self
