"""What `ttft check` finds of the probes. It sends none: a request can wake a service, or cost."""

from collections.abc import Iterator

from ttft_exporter.checks import Finding, Level
from ttft_exporter.config import Config
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.text import duration
from ttft_exporter.probe.api import read_authorization


def check_probes(config: Config) -> Iterator[Finding]:
    for probe in config.probes:
        try:
            key = "with a key" if read_authorization(probe) else "with no key"
            yield Finding(Level.OK, f"{probe.name}: every {duration(probe.interval)}, {key}")
        except ConfigError as error:
            yield Finding(Level.FAIL, f"{probe.name}: {error}")
    yield Finding(Level.NOTE, "no request was sent; `ttft probe URL` sends one")
