import contextlib
import json
import sys
from pathlib import Path

import click

from ttft_exporter.cli.common import ANY_PATH, echo_report, treat_sigterm_as_ctrl_c
from ttft_exporter.cli.sources import WATCH_SECONDS, SourceOptions, is_url, observe, source_options
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.explain.from_url import watch_url
from ttft_exporter.model.errors import ConfigError, TtftError
from ttft_exporter.outputs import gate
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.outputs.review.budgets import budgets_config
from ttft_exporter.outputs.status_page import render_status_page
from ttft_exporter.plumbing.writing import write_files

OVER_BUDGET = 3


@click.command()
@click.argument("sources", nargs=-1, type=ANY_PATH, metavar="[SOURCE]...")
@source_options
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
@click.option(
    "--fail-over-phase-budget",
    is_flag=True,
    help="The same for the config's budgets for each phase and per token, by their means.",
)
@click.option(
    "--suggest-budgets",
    is_flag=True,
    help="Print the budgets that this traffic would have met, as config, in place of the report.",
)
def explain(
    sources: tuple[str, ...],
    options: SourceOptions,
    watch: bool,
    as_json: bool,
    html: Path | None,
    fail_over_budget: bool,
    fail_over_phase_budget: bool,
    suggest_budgets: bool,
) -> None:
    """Say where the time to first token went.

    SOURCE is an engine's or a sidecar's URL, a saved scrape (two: the time between them),
    a recording, files of spans, or - for standard input. Several URLs or recordings are
    replicas. Or give --prometheus, which reads the engines' own series if there was no sidecar.
    """
    options.check(sources)
    options.check_html(html, sources)
    if suggest_budgets and (watch or as_json):
        raise ConfigError("--suggest-budgets prints YAML once, so it takes no --watch or --json")
    if watch:
        report = _watch(sources, options, as_json, html)
    elif suggest_budgets:
        report = observe(sources, options).report
        _write(report, html)
        click.echo(budgets_config(report), nl=False)
    else:
        report = observe(sources, options).report
        _show(report, as_json, html, indent=2)
    _gate(report, fail_over_budget, fail_over_phase_budget)


def _gate(report: Report, on_ttft: bool, on_phases: bool) -> None:
    """A sure failure of either kind comes before a doubt about the other."""
    over = gate.over_phase_budgets(report) if on_phases else []
    for sentence in over:
        click.echo(f"Over budget: {sentence}.", err=True)
    if over or (on_ttft and gate.is_surely_bad(report)):
        sys.exit(OVER_BUDGET)
    if on_ttft and (reason := gate.why_undecided(report)):
        raise TtftError(f"the budget cannot be vouched for: {reason}")
    if on_phases and (reason := gate.why_phases_undecided(report)):
        raise TtftError(f"the phases' budgets cannot be vouched for: {reason}")


def _watch(
    sources: tuple[str, ...], options: SourceOptions, as_json: bool, html: Path | None
) -> Report:
    if not any(map(is_url, sources)):
        raise ConfigError("--watch needs an engine's or a sidecar's URL")
    config, window = options.config().with_engines(sources), options.window or WATCH_SECONDS
    treat_sigterm_as_ctrl_c()
    report = Report(())
    with contextlib.suppress(KeyboardInterrupt):
        for report in watch_url(
            config, window, own_budgets=options.has_budgets, apart=bool(options.by)
        ):
            if not as_json:
                click.clear() if sys.stdout.isatty() else click.echo()
            _show(report, as_json, html, indent=None)
    return report


def _show(report: Report, as_json: bool, html: Path | None, indent: int | None) -> None:
    if as_json:
        click.echo(json.dumps(report_json(report), indent=indent, allow_nan=False))
    else:
        echo_report(report)
    _write(report, html)


def _write(report: Report, html: Path | None) -> None:
    if html:
        write_files({html: render_status_page(report)})
