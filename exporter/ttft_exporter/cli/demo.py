import contextlib
import logging

import click

from ttft_exporter.cli.common import Parsed, echo_report, treat_sigterm_as_ctrl_c
from ttft_exporter.config import DEFAULT_PORT
from ttft_exporter.config.units import parse_listen_address
from ttft_exporter.demo.engine import SimulatedEngine
from ttft_exporter.demo.live import LOAD_SECONDS, LiveStage, config_for
from ttft_exporter.demo.monitoring import LOOPBACK, MonitoringStack
from ttft_exporter.demo.scheduler import Hardware
from ttft_exporter.demo.tour import BUSY_RATE, FIRST_SLOTS, RUSH_RATE, tour
from ttft_exporter.model.errors import TtftError
from ttft_exporter.sidecar.app import sidecar

LULL_SECONDS, SPELL_SECONDS = 45.0, 300.0  # after the tour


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
    """Tour low headroom, an incident and its remedy on a simulated engine.

    It takes about two minutes. Prometheus and Alertmanager are started too, if they are on PATH.
    """
    logging.basicConfig(level=logging.ERROR)
    treat_sigterm_as_ctrl_c()
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        engine = SimulatedEngine(Hardware(), LOAD_SECONDS)
        stack.callback(engine.stop)
        config = config_for(engine.url, FIRST_SLOTS)
        try:
            running = stack.enter_context(sidecar(config, listen or (LOOPBACK, DEFAULT_PORT), 1.0))
        except TtftError:
            if listen:
                raise
            running = stack.enter_context(sidecar(config, (LOOPBACK, 0), 1.0))
        stage = stack.enter_context(contextlib.closing(LiveStage(running, engine)))
        host = listen[0] if listen and listen[0] not in ("", "0.0.0.0", "::") else LOOPBACK
        address = f"[{host}]:{running.port}" if ":" in host else f"{host}:{running.port}"
        status_page = f"http://{address}/"
        click.echo(f"Simulated engine: {engine.url}\nSidecar, with a status page: {status_page}")
        if not once:
            monitoring = MonitoringStack(on_alert=_show_alert)
            stack.enter_context(monitoring.running(address))
            click.echo("\n".join(monitoring.describe()))

        for shown in tour(stage):
            _announce(shown) if isinstance(shown, str) else echo_report(shown)
        if not once:
            click.echo(
                f"\nThe tour is over, and the traffic goes on; watch it at {status_page}.\n"
                f"In {LULL_SECONDS:g} s it doubles, for long enough to alert. Ctrl-C stops."
            )
            stage.send(RUSH_RATE, LULL_SECONDS)
            while True:
                stage.send(2 * RUSH_RATE, SPELL_SECONDS)
                stage.send(BUSY_RATE, SPELL_SECONDS)


def _announce(title: str) -> None:
    click.secho(f"\n{title}", bold=True, reverse=True)


def _show_alert(name: str, description: str) -> None:
    _announce(f"Alert from Alertmanager: {name}")
    click.echo(description)
