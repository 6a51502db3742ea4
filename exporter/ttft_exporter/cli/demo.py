import contextlib
import logging
import threading
import time
from dataclasses import replace

import click

from ttft_exporter.cli.common import Parsed, echo_report, treat_sigterm_as_ctrl_c
from ttft_exporter.config import DEFAULT_PORT, Config
from ttft_exporter.config.units import parse_listen_address
from ttft_exporter.demo.engine import SimulatedEngine
from ttft_exporter.demo.monitoring import LOOPBACK, MonitoringStack
from ttft_exporter.demo.scheduler import Hardware
from ttft_exporter.demo.traffic import LoadGenerator
from ttft_exporter.explain.from_url import explain_url
from ttft_exporter.model.errors import TtftError
from ttft_exporter.sidecar.app import sidecar

LOAD_SECONDS = 4.0
CALM_RATE, RUSH_RATE = 2.5, 10.0  # requests a second; the engine can serve about 5.5
CALM_SECONDS, RUSH_SECONDS = 8.0, 13.0
LONG_CALM_SECONDS, LONG_RUSH_SECONDS = 45.0, 300.0  # after the tour; long enough to alert


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour, instead of at Ctrl-C.")
@click.option(
    "--web.listen-address",
    "listen",
    type=Parsed("host:port", parse_listen_address),
    help="Where to serve /metrics and the status page. "
    f"Default: 127.0.0.1:{DEFAULT_PORT} or a free port.",
)
def demo(once: bool, listen: tuple[str, int] | None) -> None:
    """Tour a cold start, a healthy spell and a queue incident on a simulated engine.

    Prometheus and Alertmanager are started too, if they are on PATH.
    """
    logging.basicConfig(level=logging.ERROR)
    treat_sigterm_as_ctrl_c()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        engine = stack.enter_context(SimulatedEngine(Hardware(), LOAD_SECONDS).running())
        config = Config().with_engines([engine.url])
        try:
            running = stack.enter_context(sidecar(config, listen or (LOOPBACK, DEFAULT_PORT), 1.0))
        except TtftError:
            if listen:
                raise
            running = stack.enter_context(sidecar(config, (LOOPBACK, 0), 1.0))
        host = listen[0] if listen and listen[0] not in ("", "0.0.0.0", "::") else LOOPBACK
        address = f"[{host}]:{running.port}" if ":" in host else f"{host}:{running.port}"
        status_page = f"http://{address}/"
        click.echo(f"Simulated engine: {engine.url}\nSidecar, with a status page: {status_page}")
        monitoring = MonitoringStack(on_alert=_show_alert)
        if not once:
            stack.enter_context(monitoring.running(address))

        _announce("1/3  Cold start: the engine loads its model, and its port is closed.")
        while not (report := running.monitor.report_last(60, time.time())).cold_starts:
            time.sleep(0.2)
        echo_report(replace(report, models=()))

        load = LoadGenerator(engine.url)
        _announce(f"2/3  A healthy spell: {CALM_RATE:g} requests a second for {CALM_SECONDS:g} s.")
        _explain_under_load(config, load, CALM_RATE, CALM_SECONDS)
        _announce(f"3/3  A queue incident: {RUSH_RATE:g} requests a second for {RUSH_SECONDS:g} s.")
        _explain_under_load(config, load, RUSH_RATE, RUSH_SECONDS)
        if not once:
            click.echo("\n" + "\n".join(monitoring.describe()))
            click.echo(
                f"\nTraffic is calm again; watch the queue drain at {status_page}.\n"
                f"A longer incident begins in {LONG_CALM_SECONDS:g} s. Ctrl-C stops."
            )
            while True:
                load.send(CALM_RATE, LONG_CALM_SECONDS)
                load.send(RUSH_RATE, LONG_RUSH_SECONDS)
                load.send(CALM_RATE, LONG_RUSH_SECONDS)


def _announce(title: str) -> None:
    click.secho(f"\n{title}", bold=True, reverse=True)


def _show_alert(name: str, description: str) -> None:
    _announce(f"Alert from Alertmanager: {name}")
    click.echo(description)


def _explain_under_load(config: Config, load: LoadGenerator, rate: float, seconds: float) -> None:
    traffic = threading.Thread(target=load.send, args=(rate, seconds), daemon=True)
    echo_report(explain_url(config, seconds, own_budgets=False, on_first_read=traffic.start))
    traffic.join()
