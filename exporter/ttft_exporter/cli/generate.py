from pathlib import Path

import click

from ttft_exporter.cli.common import config_option
from ttft_exporter.config.loader import load_config
from ttft_exporter.errors import TtftError
from ttft_exporter.generate import generated_files
from ttft_exporter.text import printable


@click.command()
@config_option()
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Where to write dashboards/ and alerts/.",
)
def generate(config_path: str | None, out: Path) -> None:
    """Write the Grafana dashboard and the Prometheus rules.

    They read budgets from the sidecar's metrics, so a changed budget needs no new files.
    """
    for name, text in generated_files(load_config(config_path).monitoring).items():
        path = out / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        except OSError as error:
            raise TtftError(f"cannot write {path}: {error.strerror}") from None
        click.echo(printable(str(path)))
