import contextlib
import logging
import re
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import click

from ttft_exporter.cli.common import POLL_INTERVAL, Parsed, config_option, treat_sigterm_as_ctrl_c
from ttft_exporter.config import DEFAULT_ENGINE_URL, DEFAULT_PORT
from ttft_exporter.config.loader import load_config, loopback_listener
from ttft_exporter.config.units import parse_listen_address
from ttft_exporter.sidecar.app import sidecar
from ttft_exporter.sources.address import Collector, collector_address


def _flag(name: str, variable: str, **settings: Any) -> Callable[[Any], Any]:
    envvar = "TTFT" + re.sub(r"[-.]+", "_", name).upper()
    return click.option(
        name, variable, envvar=envvar, show_envvar=True, show_default=True, **settings
    )


@click.command()
@_flag(
    "--engine",
    "urls",
    multiple=True,
    metavar="URL",
    help=f"An engine to watch; repeat for more. Default: the config's, or {DEFAULT_ENGINE_URL}.",
)
@config_option(envvar="TTFT_CONFIG", show_envvar=True)
@_flag(
    "--web.listen-address",
    "listen",
    type=Parsed("host:port", partial(parse_listen_address, default_host="")),
    default=f":{DEFAULT_PORT}",
    help="Where to serve /metrics and the page.",
)
@_flag("--poll-interval", "interval", type=POLL_INTERVAL, default="1s", help="Time between polls.")
@_flag(
    "--records.grpc",
    "grpc",
    type=Parsed("[host:]port", loopback_listener),
    help="Receive the engine's spans over OTLP/gRPC; on loopback unless a host is given.",
)
@_flag(
    "--records.http",
    "http",
    type=Parsed("[host:]port", loopback_listener),
    help="The same over OTLP/HTTP.",
)
@_flag(
    "--records.forward",
    "forward",
    type=Parsed("url", collector_address),
    help="Pass the spans on to this collector.",
)
@_flag(
    "--log.level",
    "level",
    type=click.Choice(["debug", "info", "warn", "error"], case_sensitive=False),
    default="info",
    help="The least serious messages to log.",
)
def serve(
    urls: tuple[str, ...],
    config_path: str | None,
    listen: tuple[str, int],
    interval: float,
    grpc: tuple[str, int] | None,
    http: tuple[str, int] | None,
    forward: Collector | None,
    level: str,
) -> None:
    """Run the sidecar: /metrics, /-/healthy and a live page at /."""
    logging.basicConfig(level=level.upper(), format="%(asctime)s %(levelname)s %(message)s")
    # TTFT_ENGINE may list several, with spaces or commas.
    listed = [url for given in urls for url in re.split(r",(?=[^@]*$|\w+://)", given) if url]
    config = load_config(config_path).with_engines(listed)
    records = config.records
    records = replace(
        records,
        grpc=grpc or records.grpc,
        http=http or records.http,
        forward=forward or records.forward,
    )
    treat_sigterm_as_ctrl_c()
    with (
        contextlib.suppress(KeyboardInterrupt),
        sidecar(replace(config, records=records), listen, interval),
    ):
        threading.Event().wait()
