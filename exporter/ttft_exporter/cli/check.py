import sys
from collections.abc import Iterable

import click

from ttft_exporter.checks import Finding, Level, check_config, check_engine, check_pods
from ttft_exporter.checks.gpus import check_gpus
from ttft_exporter.checks.probes import check_probes
from ttft_exporter.cli.common import config_option
from ttft_exporter.config import Config
from ttft_exporter.config.loader import load_config
from ttft_exporter.model.text import printable

_COLOURS = {Level.OK: "green", Level.NOTE: "yellow", Level.FAIL: "red"}


@click.command()
@config_option()
@click.option("--engine", "urls", multiple=True, metavar="URL", help="An engine to look at.")
@click.option("--config-only", is_flag=True, help="Contact no engine, as in a CI job.")
def check(config_path: str | None, urls: tuple[str, ...], config_only: bool) -> None:
    """Check the config, and what can be seen of each engine."""
    config = load_config(config_path).with_engines(urls)
    _show(f"Config: {config_path or 'defaults'}", check_config(config))
    # A file of budgets alone is no worse for having no engine at the default address.
    is_optional = config_path is not None and not urls and config.engines is Config().engines
    failed = False
    for engine in () if config_only else config.engines:
        findings = check_pods(engine, config) if engine.dns else check_engine(engine, config)
        if is_optional:
            findings = [
                f._replace(level=Level.NOTE) if f.level is Level.FAIL else f for f in findings
            ]
        click.echo()
        _show(f"Engine: {engine.address}", findings)
        failed |= any(finding.level is Level.FAIL for finding in findings)
    if not config_only and config.engines:
        click.echo()
        _show("GPUs", check_gpus(config))
    if not config_only and config.probes:
        click.echo()
        _show("Probes", findings := list(check_probes(config)))
        failed |= any(finding.level is Level.FAIL for finding in findings)
    sys.exit(1 if failed else 0)


def _show(title: str, findings: Iterable[Finding]) -> None:
    click.secho(printable(title), bold=True)
    for level, text, flag in findings:
        click.echo(f"  {click.style(f'{level:<4}', fg=_COLOURS[level])}  {printable(text)}")
        if flag:
            click.echo(f"        {printable(flag)}")
