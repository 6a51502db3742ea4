import contextlib
import logging
import threading
import time
from dataclasses import replace

import click

from ttft_exporter.cli.common import echo_report, treat_sigterm_as_ctrl_c
from ttft_exporter.config import DEFAULT_PORT, Config
from ttft_exporter.demo.engine import SimulatedEngine
from ttft_exporter.demo.load import Load
from ttft_exporter.demo.scheduler import Hardware
from ttft_exporter.errors import TtftError
from ttft_exporter.explain.from_url import explain_url
from ttft_exporter.sidecar.app import sidecar

LOAD_SECONDS = 4.0
CALM_RATE, RUSH_RATE = 2.5, 10.0  # requests a second; the engine can serve about 5.5
CALM_SECONDS, RUSH_SECONDS = 8.0, 13.0


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour, instead of at Ctrl-C.")
def demo(once: bool) -> None:
    """Tour a cold start, a healthy spell and a queue incident on a simulated engine."""
    logging.basicConfig(level=logging.ERROR)
    treat_sigterm_as_ctrl_c()
    # Everything is a thread of this process, so nothing can outlive it.
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        engine = stack.enter_context(SimulatedEngine(Hardware(), LOAD_SECONDS).running())
        config = Config().with_engines([engine.url])
        try:
            running = stack.enter_context(sidecar(config, ("127.0.0.1", DEFAULT_PORT), 1.0))
        except TtftError:  # the usual port is taken
            running = stack.enter_context(sidecar(config, ("127.0.0.1", 0), 1.0))
        page = f"http://127.0.0.1:{running.port}/"
        click.echo(f"Simulated engine: {engine.url}\nSidecar, with a live page: {page}")

        _announce("1/3  Cold start: the engine loads its model, and its port is closed.")
        while not (report := running.board.report(time.time(), 60)).cold_starts:
            time.sleep(0.2)
        echo_report(replace(report, models=()))

        load = Load(engine.url)
        _announce(f"2/3  A healthy spell: {CALM_RATE:g} requests a second for {CALM_SECONDS:g} s.")
        _explain_under_load(config, load, CALM_RATE, CALM_SECONDS)
        _announce(f"3/3  A queue incident: {RUSH_RATE:g} requests a second for {RUSH_SECONDS:g} s.")
        _explain_under_load(config, load, RUSH_RATE, RUSH_SECONDS)
        if not once:
            click.echo(f"\nTraffic is calm again; watch the queue drain at {page}. Ctrl-C stops.")
            while True:
                load.send(CALM_RATE, CALM_SECONDS)


def _announce(title: str) -> None:
    click.secho(f"\n{title}", bold=True, reverse=True)


def _explain_under_load(config: Config, load: Load, rate: float, seconds: float) -> None:
    traffic = threading.Thread(target=load.send, args=(rate, seconds), daemon=True)
    echo_report(explain_url(config, seconds, own_budgets=False, on_first_read=traffic.start))
    traffic.join()
