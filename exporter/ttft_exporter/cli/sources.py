"""The options that say what to read, and the reading, for every command that takes sources."""

import contextlib
import functools
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import click

from ttft_exporter.accounting.history import MAX_SLICES
from ttft_exporter.cli.common import (
    DURATION,
    LONG_DURATION,
    Parsed,
    config_option,
    treat_sigterm_as_ctrl_c,
)
from ttft_exporter.config import DEFAULT_BUDGETS, Config
from ttft_exporter.config.loader import load_config
from ttft_exporter.config.monitoring import EACH_REPLICA, parse_by, parse_selector
from ttft_exporter.explain.from_files import observe_files
from ttft_exporter.explain.from_prometheus import observe_prometheus
from ttft_exporter.explain.from_url import observe_url
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.times import parse_window
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.text import duration
from ttft_exporter.sources.prometheus import prometheus_address

WATCH_SECONDS = 30.0
_URL = re.compile(r"\w+://|[^/]*:\d+(/|$)|(localhost|[\d.]{7,})(/|$)|\w[^/]*/(metrics|v1)/?$")

_OPTIONS = (
    click.option("--prometheus", metavar="URL", help="Read history from this Prometheus."),
    click.option(
        "--from",
        "since",
        metavar="TIME",
        help="Such as 7d or 'yesterday 22:00'. Default: an hour before --to.",
    ),
    click.option("--to", "until", metavar="TIME", help="Default: now."),
    click.option(
        "--selector",
        type=Parsed("matchers", parse_selector),
        help='With --prometheus, only these series, such as namespace="prod".',
    ),
    click.option(
        "--by",
        type=Parsed("label", parse_by),
        multiple=True,
        help="One report for each `replica`, or with --prometheus for each value of a label.",
    ),
    click.option(
        "--prometheus.bearer-token-file",
        "token_file",
        metavar="FILE",
        help="A token for --prometheus.",
    ),
    click.option("--budget", type=DURATION, help="The TTFT budget. Default: the config's, or 2s."),
    config_option(),
    click.option("--window", type=LONG_DURATION, help="How long to watch a URL. Default: 30s."),
)


@dataclass(frozen=True, slots=True)
class SourceOptions:
    """As they were typed. `dataclasses.replace` gives another selector or time range."""

    prometheus: str | None = None
    since: str | None = None
    until: str | None = None
    selector: str | None = None  # as `parse_selector` returns it
    token_file: str | None = None
    budget: float | None = None
    config_path: str | None = None
    window: float | None = None
    by: tuple[str, ...] = ()

    @property
    def has_budgets(self) -> bool:
        """Whether the user's budgets replace those of a sidecar."""
        return self.budget is not None or self.config_path is not None

    def config(self) -> Config:
        config = load_config(self.config_path)
        return config if self.budget is None else config.with_ttft(self.budget)

    def check(self, sources: Sequence[str]) -> None:
        if self.prometheus is None:
            if any(option is not None for option in (self.since, self.until, self.token_file)):
                raise ConfigError(
                    "--from, --to and --prometheus.bearer-token-file need --prometheus URL"
                )
            if self.selector is not None:
                raise ConfigError("--selector needs --prometheus URL")
            if set(self.by) - {EACH_REPLICA}:
                raise ConfigError(
                    "only Prometheus has labels; for URLs and files give --by replica"
                )
            if not sources:
                raise ConfigError(
                    "give a SOURCE, such as an engine's URL or a file, or --prometheus URL"
                )
        elif sources:
            raise ConfigError("--prometheus takes no SOURCE; does a time with a space need quotes?")
        elif self.window is not None:
            raise ConfigError("--window is for watching a URL; with --prometheus, give --from")
        if len(set(map(is_url, sources))) > 1:
            raise ConfigError("give URLs or files, not both; `ttft record` makes a file of a URL")

    def check_html(self, html: Path | None, sources: Sequence[str]) -> None:
        inputs = (*sources, self.config_path, self.token_file)
        if html and any(_is_same_file(html, path) for path in inputs):
            raise ConfigError(f"--html would overwrite {html}, which is an input")


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which gets them all as `options: SourceOptions`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        own = {field.name: given.pop(field.name) for field in fields(SourceOptions)}
        command(options=SourceOptions(**own), **given)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), gathered)


def observe(
    sources: Sequence[str],
    options: SourceOptions,
    *,
    slices: int = MAX_SLICES,
    config: Config | None = None,
) -> Observed:
    """`slices`: the most that a window may have; none is finer than its source.

    `config`: `options.config()`, if the caller has read it. A pipe can be read only once.
    """
    options.check(sources)
    config = config or options.config()
    if options.prometheus is not None:
        address = prometheus_address(options.prometheus, options.token_file)
        start, end = parse_window(options.since, options.until, time.time())
        selector = ", ".join(filter(None, (config.monitoring.selector, options.selector)))
        config = replace(config, monitoring=replace(config.monitoring, selector=selector))
        # A config may be given only for its `monitoring`.
        has_budgets = config.budgets is not DEFAULT_BUDGETS
        with _progress_bar(f"Asking {address}") as on_progress:
            return observe_prometheus(
                address,
                config,
                start,
                end,
                own_budgets=has_budgets,
                slices=slices,
                by=options.by,
                on_progress=on_progress,
            )
    apart = bool(options.by)
    if not any(map(is_url, sources)):
        return observe_files(
            sources, config, own_budgets=options.has_budgets, slices=slices, apart=apart
        )
    config, window = config.with_engines(sources), options.window or WATCH_SECONDS
    watched = f"{len(config.engines)} URLs" if config.engines[1:] else config.engines[0].address
    notice = f"Watching {watched} for {duration(window)}; Ctrl-C ends early."
    treat_sigterm_as_ctrl_c()
    return observe_url(
        config,
        window,
        own_budgets=options.has_budgets,
        on_first_read=lambda: _progress(notice),
        ends_early_on=(KeyboardInterrupt,),
        slices=slices,
        apart=apart,
    )


def is_url(source: str) -> bool:
    return bool(_URL.match(source.strip())) and not os.path.lexists(source)


def _is_same_file(path: Path, other: str | None) -> bool:
    try:
        return other is not None and path.samefile(other)
    except OSError:
        return False


@contextlib.contextmanager
def _progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with click.progressbar(length=1000, label=label, file=sys.stderr) as bar:
        yield lambda done: bar.update(round(1000 * done) - bar.pos)


def _progress(notice: str) -> None:
    if sys.stderr.isatty():
        click.echo(notice, err=True)
