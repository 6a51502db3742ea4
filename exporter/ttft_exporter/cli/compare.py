import json
import os
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from ttft_exporter.cli.common import ANY_PATH, Parsed
from ttft_exporter.cli.sources import SourceOptions, is_url, observe, source_options
from ttft_exporter.config import Config
from ttft_exporter.config.monitoring import EACH_REPLICA, parse_selector
from ttft_exporter.config.units import parse_share
from ttft_exporter.diagnosis.rollouts.comparison import RolloutReport, compare_windows
from ttft_exporter.diagnosis.rollouts.findings import DEFAULT_TOLERANCE, Ruling
from ttft_exporter.explain.observed import Observed
from ttft_exporter.explain.times import parse_window
from ttft_exporter.model.errors import ConfigError, TtftError
from ttft_exporter.model.text import percent
from ttft_exporter.outputs.rollouts.as_json import comparison_json
from ttft_exporter.outputs.rollouts.page import render_comparison
from ttft_exporter.outputs.rollouts.terminal import comparison_text
from ttft_exporter.plumbing.writing import write_files

WORSE = 3
SLICES = 512  # half an hour still has a slice every four seconds
_SIDES = ("BEFORE", "AFTER")


@click.command()
@click.argument("before", type=ANY_PATH)
@click.argument("after", type=ANY_PATH)
@source_options
@click.option(
    "--tolerance",
    type=Parsed("share", parse_share),
    default=percent(DEFAULT_TOLERANCE),
    show_default=True,
    help="How much slower still counts as the same.",
)
@click.option("--fail-if-worse", is_flag=True, help="Exit 3 if worse, and 1 if undecided.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write an HTML report."
)
def compare(
    before: str,
    after: str,
    options: SourceOptions,
    tolerance: float,
    fail_if_worse: bool,
    as_json: bool,
    html: Path | None,
) -> None:
    """Say whether a rollout made the engine slower.

    BEFORE and AFTER are each a recording, a file of spans, or an engine's or a sidecar's URL.
    With --prometheus they are two selectors, such as 'pod=~"canary-.*"', or two time ranges,
    such as 2h..1h and 30m..now.
    """
    options.check_html(html, (before, after))
    config = options.config()
    read = _read_sources if options.prometheus is None else _read_prometheus
    (old, old_name), (new, new_name) = read((before, after), options, config)
    comparison = compare_windows(old.windows, new.windows, tolerance)
    if not comparison.models:
        raise TtftError("neither side served a request, so there is nothing to compare")
    notes = _notes(old.report.notes, new.report.notes)
    periods = [(side.report.start, side.report.end) for side in (old, new)]
    comparison = replace(comparison, names=(old_name, new_name), periods=periods, notes=notes)
    _show(comparison, as_json, html)
    if fail_if_worse and comparison.result is Ruling.WORSE:
        sys.exit(WORSE)
    if fail_if_worse and comparison.result is Ruling.UNDECIDED:
        raise TtftError("the comparison is undecided")


def _notes(before: Sequence[str], after: Sequence[str]) -> list[str]:
    return [
        *(note if note in after else f"Before: {note}" for note in before),
        *(f"After: {note}" for note in after if note not in before),
    ]


def _show(comparison: RolloutReport, as_json: bool, html: Path | None) -> None:
    if as_json:
        click.echo(json.dumps(comparison_json(comparison), indent=2, allow_nan=False))
    else:
        text = comparison_text(comparison, shutil.get_terminal_size((100, 24)).columns)
        click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
    if html:
        write_files({html: render_comparison(comparison)})


def _read_sources(
    sources: tuple[str, str], options: SourceOptions, config: Config
) -> list[tuple[Observed, str]]:
    for source in sources:
        options.check([source])
    if options.by:
        raise ConfigError("--by needs --prometheus URL")
    urls = [source for source in sources if is_url(source)]
    engines = config.with_engines(urls).engines if urls else ()
    if sources[0] == sources[1] or len(engines) < len(urls):
        raise ConfigError("BEFORE and AFTER are the same source")
    # An address is named without its credentials.
    shown = {url: str(engine.address) for url, engine in zip(urls, engines, strict=True)}
    if len(urls) < len(sources):
        seen = [observe([source], options, slices=SLICES, config=config) for source in sources]
    else:  # at the same time, so that both see the same moment's traffic
        both = observe(urls, replace(options, by=(EACH_REPLICA,)), slices=SLICES, config=config)
        own = (both.windows.get(((EACH_REPLICA, engine.name),)) for engine in engines)
        seen = [replace(both, windows={(): window} if window else {}) for window in own]
    return [(each, shown.get(source, source)) for each, source in zip(seen, sources, strict=True)]


def _read_prometheus(
    texts: tuple[str, str], options: SourceOptions, config: Config
) -> list[tuple[Observed, str]]:
    are_selectors = ["=" in text or "~" in text for text in texts]
    if all(are_selectors):
        sides = _by_selector(texts, options)
    elif not any(are_selectors) and all(".." in text for text in texts):
        sides = _by_time(texts, options)
    else:
        raise ConfigError(
            "with --prometheus, give two selectors, such as 'pod=~\"canary-.*\"', "
            "or two time ranges, such as 2h..1h and 30m..now"
        )
    seen = []
    for name, text, side in zip(_SIDES, texts, sides, strict=True):
        try:
            seen.append((observe([], side, slices=SLICES, config=config), text))
        except TtftError as error:
            raise type(error)(f"{name}: {error}") from None
    return seen


def _by_selector(texts: tuple[str, str], options: SourceOptions) -> list[SourceOptions]:
    old, new = (parse_selector(text) for text in texts)
    if old == new:
        raise ConfigError("BEFORE and AFTER are the same selector")
    both = _during(options, *parse_window(options.since, options.until, time.time()))
    return [replace(both, selector=", ".join(filter(None, (both.selector, s)))) for s in (old, new)]


def _by_time(texts: tuple[str, str], options: SourceOptions) -> list[SourceOptions]:
    if options.since is not None or options.until is not None:
        raise ConfigError("--from and --to go with two selectors; a time range has its own ends")
    now, ranges = time.time(), []
    for name, text in zip(_SIDES, texts, strict=True):
        since, _, until = text.partition("..")
        try:
            ranges.append(parse_window(since, until or None, now))
        except ConfigError as error:
            told = str(error).replace("--from", "its start").replace("--to", "its end")
            raise ConfigError(f"{name}: {told}") from None
    if max(start for start, _ in ranges) < min(end for _, end in ranges):
        raise ConfigError("the two time ranges overlap")
    return [_during(options, *each) for each in ranges]


def _during(options: SourceOptions, start: float, end: float) -> SourceOptions:
    """So that `now` is one instant for both sides."""
    return replace(options, since=f"{start:.3f}", until=f"{end:.3f}")
