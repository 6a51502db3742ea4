"""What `ttft serve`'s flags lay over the config file, at the start and at each reload."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ttft_exporter.config import Config, Engine
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.readings import Role
from ttft_exporter.model.sums import known
from ttft_exporter.plumbing.address import Collector

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Overrides:
    """None leaves the file's value."""

    urls: tuple[str, ...] = ()
    model: str | None = None
    serving_role: Role | None = None
    slots: int | None = None
    log: str | None = None
    records_path: str | None = None
    gpus_file: str | None = None
    dns: bool | None = None
    gpus: bool | None = None
    grpc: tuple[str, int] | None = None
    http: tuple[str, int] | None = None
    forward: Collector | None = None

    def over(self, config: Config) -> Config:
        engines = tuple(map(self._engine, config.with_engines(self.urls).engines))
        readers = [engine for engine in engines if engine.log == "-"]
        if len(readers) > 1 or any(engine.dns for engine in readers):
            raise ConfigError("standard input can be the log of one engine only")
        records = _with(config.records, grpc=self.grpc, http=self.http, forward=self.forward)
        return _with(config, engines=engines, records=records, gpus=self.gpus)

    def _engine(self, engine: Engine) -> Engine:
        return _with(
            engine,
            model=self.model,
            serving_role=self.serving_role,
            slots=self.slots,
            log=self.log,
            records_path=self.records_path,
            gpus=_with(engine.gpus, file=self.gpus_file),
            dns=self.dns,
        )


def _with(settings: T, **given: Any) -> T:
    return replace(settings, **known(given))  # type: ignore[type-var]
