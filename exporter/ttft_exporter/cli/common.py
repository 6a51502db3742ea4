"""Options and habits that the commands share."""

import os
import shutil
import signal
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ttft_exporter.config.units import parse_positive_duration
from ttft_exporter.model.errors import ConfigError

if TYPE_CHECKING:
    from ttft_exporter.diagnosis.report import Report
    from ttft_exporter.outputs.terminal import Terminal

MIN_POLL_SECONDS = 0.01


class Parsed(click.ParamType[Any]):
    """An option read by the same parser as its key in the config file."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ConfigError as error:
            self.fail(str(error), param, ctx)


def _poll_interval(text: str) -> float:
    seconds = parse_positive_duration(text)
    if not MIN_POLL_SECONDS <= seconds <= 60:
        raise ConfigError("it must be from 10ms to 60s")
    return seconds


DURATION = Parsed("duration", parse_positive_duration)
LONG_DURATION = Parsed("duration", partial(parse_positive_duration, bare_limit=float("inf")))
POLL_INTERVAL = Parsed("duration", _poll_interval)
ANY_PATH = click.Path(readable=False)  # for shell completion; whoever opens it gives the error

config_option = partial(
    click.option,
    "--config",
    "config_path",
    type=ANY_PATH,
    metavar="FILE",
    help="The YAML config file.",
)


def treat_sigterm_as_ctrl_c() -> None:
    # SIGINT too: a shell has its background jobs ignore it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def echo_report(report: "Report") -> None:
    echo_rendered(lambda terminal: terminal.render(report))


def echo_rendered(render: Callable[["Terminal"], str]) -> None:
    from ttft_exporter.outputs.terminal import Terminal  # `serve` never needs it

    unicode = (sys.stdout.encoding or "").lower().startswith("utf")
    terminal = Terminal(shutil.get_terminal_size((100, 24)).columns, unicode)
    click.echo(render(terminal), color=False if os.environ.get("NO_COLOR") else None)
