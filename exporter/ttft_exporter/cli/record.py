import contextlib
import math
import threading
from dataclasses import replace
from pathlib import Path

import click

from ttft_exporter.cli.common import (
    LONG_DURATION,
    POLL_INTERVAL,
    config_option,
    treat_sigterm_as_ctrl_c,
)
from ttft_exporter.config.loader import load_config
from ttft_exporter.model.errors import TtftError, UnreadableError
from ttft_exporter.model.text import counted, printable
from ttft_exporter.series.scrapes import is_sidecar_scrape
from ttft_exporter.sources.engine_poller import EnginePoller, only_pod
from ttft_exporter.sources.engines import read_poll
from ttft_exporter.sources.recording import new_recording


@click.command()
@click.argument("url")
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to make; a name that ends in .gz is compressed.",
)
@click.option("--duration", type=LONG_DURATION, help="Stop after this long. Default: at Ctrl-C.")
@click.option(
    "--poll-interval",
    type=POLL_INTERVAL,
    default="1s",
    show_default=True,
    help="Time between polls.",
)
@config_option(help="A config file that has this engine's settings.")
def record(
    url: str, out: Path, duration: float | None, poll_interval: float, config_path: str | None
) -> None:
    """Keep an incident for a later `ttft explain`."""
    engine = only_pod(load_config(config_path).with_engines([url]).engines[0])
    address, poller = engine.address, EnginePoller(engine, filtered=False)
    polls, readings = 0, 0
    said: set[str] = set()
    treat_sigterm_as_ctrl_c()
    with new_recording(out) as recording, contextlib.suppress(KeyboardInterrupt):
        click.echo(printable(f"Recording {address} to {out}; Ctrl-C stops."), err=True)
        for poll in poller.polls(poll_interval, threading.Event(), duration or math.inf):
            notes = poller.notes()
            try:
                if not is_sidecar_scrape(poll.body):
                    read_poll(poll)
                recording.write(poll)
                readings += 1
            except UnreadableError as error:
                # An answer that is not metrics could hold anything, so only the cause is kept.
                recording.write(replace(poll, body="", error=error.cause))
                notes.append(f"No reading: {error.cause}. Still recording.")
            for note in notes:
                if note not in said:
                    said.add(note)
                    click.echo(printable(note), err=True)
            polls += 1
    if not readings:
        raise TtftError(f"none of {counted(polls, 'poll')} of {address} gave a reading")
    click.echo(printable(f"Wrote {counted(polls, 'poll')} to {out}."), err=True)
