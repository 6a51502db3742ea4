import contextlib
import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace

import click

from ttft_exporter.cli.common import (
    DURATION,
    Parsed,
    config_option,
    echo_report,
    treat_sigterm_as_ctrl_c,
)
from ttft_exporter.config import probes, units
from ttft_exporter.config.loader import load_config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.readings import UNKNOWN_MODEL
from ttft_exporter.model.text import printable
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.plumbing.address import Address, parse_url
from ttft_exporter.probe import details
from ttft_exporter.probe.account import budget_of, report_results
from ttft_exporter.probe.attempt import ProbeOutcome
from ttft_exporter.probe.cache import Comparison, compare_cache
from ttft_exporter.probe.prober import Prober, Result

MAX_COUNT = 1000


@click.command()
@click.argument("url")
@click.option(
    "--direct",
    multiple=True,
    type=Parsed("url", parse_url),
    help="The engine's own address; repeat for each engine that may serve the request.",
)
@click.option("--model", type=Parsed("name", units.parse_name), help="Default: the first listed.")
@click.option("--api-key-file", metavar="FILE", help="Holds the key for URL.")
@click.option(
    "--api-key-env",
    type=Parsed("name", probes.parse_variable_name),
    help="The variable that holds the key for URL.",
)
@click.option("--budget", type=DURATION, help="The TTFT budget. Default: the config's, or 2s.")
@config_option(help="The YAML config file, for its budgets.")
@click.option("--timeout", type=Parsed("duration", probes.parse_timeout), help="Default: 2m.")
@click.option(
    "--max-tokens",
    type=Parsed("number", probes.parse_max_tokens),
    help="The length of the answer. Default: 16.",
)
@click.option(
    "--count",
    type=click.IntRange(1, MAX_COUNT),
    default=1,
    help="How many probes to send, at most one a second.",
)
@click.option(
    "--compare-cache",
    "compares_cache",
    is_flag=True,
    help="Also time a long prompt without the prefix cache and with it.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def probe(
    url: str,
    direct: tuple[Address, ...],
    budget: float | None,
    config_path: str | None,
    count: int,
    compares_cache: bool,
    as_json: bool,
    **settings: object,
) -> None:
    """Time one client's first token, hop by hop.

    URL is the OpenAI-style API that clients use. It is sent a small, real request.
    """
    config = load_config(config_path)
    config = config if budget is None else config.with_ttft(budget)
    target = probes.make_probe(url, direct, **settings)
    prober, began, comparison = Prober(target), time.time(), None
    results: list[Result] = []
    treat_sigterm_as_ctrl_c()
    with contextlib.suppress(KeyboardInterrupt):
        _send(prober, count, results)
        if compares_cache and results[-1].has_token:
            comparison = compare_cache(prober)
    if not results:
        raise TtftError("stopped before an answer came")
    model = results[-1].model
    judged = report_results(model, results, budget_of(config, model))
    report = Report([judged], began, time.time())
    if as_json:
        _echo_json(report, results, comparison)
    elif judged.verdict.within_budget is not None:
        _echo_text(report, results, comparison)
    compared = (comparison.cached,) if comparison else ()
    if failed := [r for r in (*results, *compared) if r.attempt.outcome is not ProbeOutcome.OK]:
        raise TtftError(f"{target.url}: {failed[-1].attempt.problem}{_hint(failed[-1])}")


def _send(prober: Prober, count: int, results: list[Result]) -> None:
    due = 0.0
    for _ in range(count):
        time.sleep(max(due - time.monotonic(), 0))
        due = time.monotonic() + probes.MIN_INTERVAL_SECONDS
        results.append(prober.run())
        if results[-1].attempt.outcome in (ProbeOutcome.UNAUTHORIZED, ProbeOutcome.RATE_LIMITED):
            return  # more would only make it worse


def _hint(result: Result) -> str:
    if result.attempt.outcome is ProbeOutcome.UNAUTHORIZED:
        return "; see --api-key-file and --api-key-env"
    has_no_list = result.model == UNKNOWN_MODEL and result.attempt.status in (200, 404, 405)
    return "; check the URL, or name the model with --model" if has_no_list else ""


def _echo_json(report: Report, results: Sequence[Result], comparison: Comparison | None) -> None:
    document = report_json(report) | {"probes": [details.result_json(r) for r in results]}
    if comparison:
        document["cache_comparison"] = details.comparison_json(comparison)
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def _echo_text(report: Report, results: Sequence[Result], comparison: Comparison | None) -> None:
    model = replace(report.models[0], exact_requests=0)
    if not results[1:]:  # its tail and its quantiles would only repeat it
        model = replace(model, quantiles={}, tail=None if model.split.requests else model.tail)
    echo_report(replace(report, models=[model]))
    slowest = max(results, key=lambda result: result.waited)
    _echo_facts(
        "The slowest request" if results[1:] else "The request", details.result_facts(slowest)
    )
    if comparison:
        _echo_facts("Prefix cache", details.comparison_facts(comparison))


def _echo_facts(title: str, facts: Iterable[tuple[str, str]]) -> None:
    click.echo(
        "\n".join(["", title, *(f"  {label:<14}{printable(text)}" for label, text in facts)])
    )
