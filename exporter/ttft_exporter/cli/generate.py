from pathlib import Path

import click

from ttft_exporter.cli.common import config_option
from ttft_exporter.config.loader import load_config
from ttft_exporter.generate import NOTICE, generated_files
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.text import printable
from ttft_exporter.plumbing.writing import write_files


@click.command()
@config_option()
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write dashboards/ and alerts/.",
)
def generate(config_path: str | None, out: Path) -> None:
    """Write the Grafana dashboards, the Prometheus rules, their runbooks and Alertmanager routing.

    They read budgets from the sidecar's metrics, so a changed budget needs no new files. The
    config's `monitoring` section fits them to your labels.
    """
    files = {
        out / name: text
        for name, text in generated_files(load_config(config_path).monitoring).items()
    }
    try:
        for path, text in files.items():
            if NOTICE in text and path.exists() and not _is_generated(path):
                raise TtftError(f"{path} was not made by this command; move it, or change --out")
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
        write_files(files)
        # Prometheus would go on loading the rules of something that is now switched off.
        for path in sorted(set(out.glob("alerts/ttft-*.rules.yml")) - files.keys()):
            if _is_generated(path):
                click.echo(printable(f"{path} is no longer made; remove it"), err=True)
    except OSError as error:
        raise TtftError(f"cannot write {error.filename or out}: {error.strerror}") from None
    for path in files:
        click.echo(printable(str(path)))


def _is_generated(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(200)
    return not start or NOTICE.encode() in start
