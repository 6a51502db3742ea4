import contextlib
import json
import os
import re
import sys
import time
from pathlib import Path

import click
from click.core import ParameterSource

from ttft_exporter.cli.common import (
    ANY_PATH,
    DURATION,
    LONG_DURATION,
    config_option,
    echo_report,
    treat_sigterm_as_ctrl_c,
)
from ttft_exporter.config import DEFAULT_BUDGETS, Config
from ttft_exporter.config.loader import load_config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.explain.from_prometheus import explain_prometheus
from ttft_exporter.explain.from_url import explain_url, watch_url
from ttft_exporter.explain.times import parse_window
from ttft_exporter.model.errors import ConfigError, TtftError
from ttft_exporter.model.text import duration
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.outputs.gate import is_surely_bad, why_undecided
from ttft_exporter.outputs.status_page import render_status_page
from ttft_exporter.plumbing.writing import write_files
from ttft_exporter.sources.prometheus import prometheus_address

OVER_BUDGET = 3
_URL = re.compile(r"\w+://|[^/]*:\d+(/|$)|(localhost|[\d.]{7,})(/|$)|\w[^/]*/(metrics|v1)/?$")


@click.command()
@click.argument("sources", nargs=-1, type=ANY_PATH, metavar="[SOURCE]...")
@click.option("--prometheus", metavar="URL", help="Ask this Prometheus about all of its sidecars.")
@click.option(
    "--from",
    "since",
    metavar="TIME",
    help="Such as 7d or 'yesterday 22:00'. Default: an hour before --to.",
)
@click.option("--to", "until", metavar="TIME", help="Default: now.")
@click.option(
    "--prometheus.bearer-token-file", "token_file", metavar="FILE", help="A token for --prometheus."
)
@click.option("--budget", type=DURATION, help="The TTFT budget. Default: the config's, or 2s.")
@config_option()
@click.option(
    "--window",
    type=LONG_DURATION,
    default="30s",
    show_default=True,
    help="How long to watch a URL.",
)
@click.option("--watch", is_flag=True, help="Keep watching a URL, and show the last window.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --watch, one line a poll.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write an HTML report."
)
@click.option(
    "--fail-over-budget",
    is_flag=True,
    help="Exit 3 if over budget or stalled, and 1 if that cannot be told.",
)
def explain(
    sources: tuple[str, ...],
    prometheus: str | None,
    since: str | None,
    until: str | None,
    token_file: str | None,
    budget: float | None,
    config_path: str | None,
    window: float,
    watch: bool,
    as_json: bool,
    html: Path | None,
    fail_over_budget: bool,
) -> None:
    """Say where the time to first token went.

    SOURCE is an engine's or a sidecar's URL, a saved scrape (two: the time between them),
    a recording, files of spans, or - for standard input. Or give --prometheus instead.
    """
    _check_source(sources, prometheus, (since, until, token_file))
    config = load_config(config_path)
    if budget is not None:
        config = config.with_ttft(budget)
    own_budgets = budget is not None or config_path is not None
    is_live = any(_is_url(source) for source in sources)
    if watch and not is_live:
        raise ConfigError("--watch needs an engine's or a sidecar's URL")
    if html and any(_is_same_file(html, source) for source in (*sources, config_path, token_file)):
        raise ConfigError(f"--html would overwrite {html}, which is an input")

    if prometheus is not None:
        address = prometheus_address(prometheus, token_file)
        window_ends = parse_window(since, until, time.time())
        _progress(f"Asking {address}.")
        # A config may be given only for its `monitoring`.
        has_budgets = config.budgets is not DEFAULT_BUDGETS
        report = explain_prometheus(address, config, *window_ends, own_budgets=has_budgets)
    elif not is_live:
        report = explain_files(sources, config, own_budgets=own_budgets)
    elif watch:
        report = _watch(config.with_engines(sources), window, own_budgets, as_json, html)
    else:
        config = config.with_engines(sources)
        notice = f"Watching {config.engines[0].address} for {duration(window)}; Ctrl-C ends early."
        treat_sigterm_as_ctrl_c()
        report = explain_url(
            config,
            window,
            own_budgets=own_budgets,
            on_first_read=lambda: _progress(notice),
            ends_early_on=(KeyboardInterrupt,),
        )
    if not watch:
        _show(report, as_json, html, indent=2)
    if fail_over_budget:
        _fail_over_budget(report)


def _check_source(
    sources: tuple[str, ...], prometheus: str | None, its_options: tuple[str | None, ...]
) -> None:
    if prometheus is None and any(option is not None for option in its_options):
        raise ConfigError("--from, --to and --prometheus.bearer-token-file need --prometheus URL")
    if prometheus is None and not sources:
        raise ConfigError("give a SOURCE, such as an engine's URL or a file, or --prometheus URL")
    if prometheus is not None and sources:
        raise ConfigError("--prometheus takes no SOURCE; does a time with a space need quotes?")
    window = click.get_current_context().get_parameter_source("window")
    if prometheus is not None and window is not ParameterSource.DEFAULT:
        raise ConfigError("--window is for watching a URL; with --prometheus, give --from")
    if sources[1:] and any(map(_is_url, sources)):
        raise ConfigError("give one URL alone; for several engines, point this at their sidecar")


def _fail_over_budget(report: Report) -> None:
    if is_surely_bad(report):
        sys.exit(OVER_BUDGET)
    if reason := why_undecided(report):
        raise TtftError(f"the budget cannot be vouched for: {reason}")


def _is_url(source: str) -> bool:
    return bool(_URL.match(source.strip())) and not os.path.lexists(source)


def _is_same_file(path: Path, other: str | None) -> bool:
    try:
        return other is not None and path.samefile(other)
    except OSError:
        return False


def _progress(notice: str) -> None:
    if sys.stderr.isatty():
        click.echo(notice, err=True)


def _watch(
    config: Config, window: float, own_budgets: bool, as_json: bool, html: Path | None
) -> Report:
    treat_sigterm_as_ctrl_c()
    report = Report(())
    with contextlib.suppress(KeyboardInterrupt):
        for report in watch_url(config, window, own_budgets=own_budgets):
            if not as_json:
                click.clear() if sys.stdout.isatty() else click.echo()
            _show(report, as_json, html, indent=None)
    return report


def _show(report: Report, as_json: bool, html: Path | None, indent: int | None) -> None:
    if as_json:
        click.echo(json.dumps(report_json(report), indent=indent, allow_nan=False))
    else:
        echo_report(report)
    if html:
        write_files({html: render_status_page(report)})
