import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from ttft_exporter.capacity.variants import Variant
from ttft_exporter.cli.common import ANY_PATH, Parsed, echo_rendered
from ttft_exporter.cli.sources import SourceOptions, observe, source_options
from ttft_exporter.config import units
from ttft_exporter.diagnosis import planning
from ttft_exporter.diagnosis.planning import NoPlan, Plan
from ttft_exporter.model.errors import ConfigError, TtftError
from ttft_exporter.outputs.plan import plans_json, refusal
from ttft_exporter.outputs.plan.page import render_plans
from ttft_exporter.outputs.plan.text import render_text
from ttft_exporter.plumbing.writing import write_files

MOST_REPLICAS, MOST_SLOTS, MOST_TIMES = 200, 100_000, 100
_ENDS = {"0": 0.0, "0%": 0.0, "100%": 1.0}  # which are no share for a budget


def _times(text: str) -> float:
    try:
        times = float(text.strip().removesuffix("x"))
    except ValueError:
        times = math.nan
    if not 1 / MOST_TIMES <= times <= MOST_TIMES:
        raise ConfigError(f"{text!r} is not a factor from 0.01 to 100, such as 1.5")
    return times


def _hits(text: str) -> float:
    return _ENDS[text.strip()] if text.strip() in _ENDS else units.parse_share(text)


_TIMES = Parsed("factor", _times)


@click.command()
@click.argument("sources", nargs=-1, type=ANY_PATH, metavar="[SOURCE]...")
@click.option("--traffic", type=_TIMES, help="Times as many requests a second, such as 1.5.")
@click.option("--replicas", type=click.IntRange(1, MOST_REPLICAS), metavar="N", help="In all.")
@click.option(
    "--slots",
    type=click.IntRange(1, MOST_SLOTS),
    metavar="N",
    help="The limit on running requests.",
)
@click.option("--kv-scale", type=_TIMES, help="Times as much KV cache, such as 2.")
@click.option("--cache-hits", type=Parsed("share", _hits), help="Of prompt tokens, such as 60%.")
@click.option("--gpu-speed", type=_TIMES, help="Times as fast, such as 2.")
@source_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write an HTML report."
)
def plan(
    sources: tuple[str, ...],
    options: SourceOptions,
    as_json: bool,
    html: Path | None,
    **changes: Any,
) -> None:
    """Say what would have happened with other traffic, replicas or settings.

    It learns the engine from SOURCE, or from --prometheus, and replays the same requests with the
    changes. Sources are those of `ttft explain`. It needs a few minutes of traffic.
    """
    options.check(sources)
    options.check_html(html, sources)
    config = options.config()
    if options.prometheus is None:
        config = replace(config, engines=tuple(replace(e, is_skimmed=True) for e in config.engines))
    observed = observe(sources, options, config=config)
    stated = {engine.slots for engine in config.engines}
    slots, watched = stated.pop() if len(stated) == 1 else None, observed.report
    plans = [
        planning.plan(window, model, Variant(**changes), slots)
        for model in watched.models
        if model.vantage == "engine"
        and (window := observed.windows.get(tuple(model.labels.items())))
    ]
    if not any(isinstance(each, Plan) for each in plans):
        reasons = [refusal(each) for each in plans if isinstance(each, NoPlan)]
        raise TtftError(
            " ".join(reasons) or "it needs an engine's metrics over time, as in a recording"
        )
    if as_json:
        click.echo(json.dumps(plans_json(plans, watched), indent=2, allow_nan=False))
    else:
        echo_rendered(partial(render_text, plans, watched))
    if html:
        write_files({html: render_plans(plans, watched)})
