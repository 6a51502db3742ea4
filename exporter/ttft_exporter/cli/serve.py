import gc
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import click

from ttft_exporter.cli.common import POLL_INTERVAL, Parsed, config_option
from ttft_exporter.config import DEFAULT_ENGINE_URL, DEFAULT_PORT
from ttft_exporter.config.loader import loopback_listener
from ttft_exporter.config.overrides import Overrides
from ttft_exporter.config.units import one_of, parse_listen_address, parse_name, parse_requests
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.readings import Role
from ttft_exporter.plumbing.address import collector_address
from ttft_exporter.plumbing.notices import log
from ttft_exporter.sidecar.logs import set_up_logging
from ttft_exporter.sidecar.signals import Signals


def _flag(name: str, variable: str, **settings: Any) -> Callable[[Any], Any]:
    envvar = "TTFT" + re.sub(r"[-.]+", "_", name.partition("/")[0]).upper()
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
@_flag(
    "--engine.model",
    "model",
    type=Parsed("name", parse_name),
    help="The model's name, for an engine that does not say or has not answered yet.",
)
@_flag(
    "--engine.serving-role",
    "serving_role",
    type=Parsed("both|prefill|decode", one_of(Role)),
    help="The engine's part in disaggregated serving. Default: detected.",
)
@_flag(
    "--engine.slots",
    "slots",
    type=Parsed("number", parse_requests),
    help="The engine's limit on running requests.",
)
@_flag("--engine.log", "log", metavar="FILE|-", help="The engine's log, for a start's steps.")
@_flag(
    "--engine.records-path",
    "records_path",
    metavar="PATH",
    help="Where the engine writes its per-request records.",
)
@_flag(
    "--engine.gpus-file",
    "gpus_file",
    metavar="FILE",
    help="A file that lists the UUIDs of the engine's GPUs.",
)
@_flag(
    "--engine.dns",
    "dns",
    is_flag=True,
    default=None,
    help="Watch every address of the engine's host name, such as a headless Service's.",
)
@_flag("--gpus/--no-gpus", "gpus", default=None, help="Read GPUs through NVML. Default: if found.")
@config_option(envvar="TTFT_CONFIG", show_envvar=True)
@_flag(
    "--config.fallback",
    "fallback",
    is_flag=True,
    help="If the config is bad or missing at the start, run on defaults instead of exiting.",
)
@_flag(
    "--web.config.file",
    "web_config",
    metavar="FILE",
    help="TLS and basic auth, in the format of Prometheus's exporter-toolkit.",
)
@_flag(
    "--web.listen-address",
    "listen",
    type=Parsed("host:port", parse_listen_address),
    default=f":{DEFAULT_PORT}",
    help="Where to serve /metrics and the status page.",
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
@_flag(
    "--log.format",
    "log_format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    help="The form of each line of the log.",
)
def serve(
    urls: tuple[str, ...],
    config_path: str | None,
    fallback: bool,
    web_config: str | None,
    listen: tuple[str, int],
    interval: float,
    level: str,
    log_format: str,
    **flags: Any,
) -> None:
    """Run the sidecar: /metrics, /-/healthy and a status page at /."""
    signals = Signals()  # before the slow imports: SIGTERM may come at once
    set_up_logging(level, as_json=log_format == "json")
    gc.disable()  # imports make little garbage, and looking for it delays the first answer
    from ttft_exporter.sidecar.daemon import Options, run

    gc.freeze()  # a full collection stops every thread, and need not visit the modules
    gc.enable()

    # TTFT_ENGINE may list several, with spaces or commas.
    listed = [url for given in urls for url in re.split(r",(?=[^@]*$|\w+://)", given) if url]
    overrides = Overrides(tuple(listed), **flags)
    try:
        run(Options(overrides, config_path, web_config, fallback, listen, interval), signals)
    except TtftError as error:
        if log_format != "json":
            raise
        log.error("%s", error)
        sys.exit(error.exit_code)
    os._exit(0)  # Python's own exit would wait for threads, and some may hang
