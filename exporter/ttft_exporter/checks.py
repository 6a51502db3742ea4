"""What `ttft check` finds: the settings in force, what an engine shows, what would show more."""

import time
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from ttft_exporter.attribution.tracker import State, Status, Tracker
from ttft_exporter.config import Budget, Config, Engine
from ttft_exporter.readings import Count, Reading, Series, Timer
from ttft_exporter.sources.address import OTLP_GRPC_PORT
from ttft_exporter.sources.polling import Poller
from ttft_exporter.sources.spans import TARGET
from ttft_exporter.text import duration

# Each read has its own connection, so that a balancer gets the chance to switch.
READS, PAUSE_SECONDS = 6, 0.1
SLOW_SCRAPE_SECONDS = 0.5


class Level(StrEnum):
    OK = auto()
    NOTE = auto()
    FAIL = auto()


class Finding(NamedTuple):
    level: Level
    text: str


def check_config(config: Config) -> Iterator[Finding]:
    for budget in config.budgets:
        yield Finding(Level.OK, _describe(budget))
    yield from (Finding(Level.NOTE, warning) for warning in config.warnings())


def check_engine(engine: Engine, config: Config) -> list[Finding]:
    status, took = _look(engine)
    if status.reading is None:
        hint = "; the engine is down, still loading, or on another port"
        hint = hint if status.state is State.STARTING else ""
        return [Finding(Level.FAIL, f"{status.problem}{hint}")]
    reading = status.reading
    findings = [Finding(Level.OK, f"{reading.engine}, {status.state}, answers in {duration(took)}")]
    if took > SLOW_SCRAPE_SECONDS:
        findings.append(
            Finding(Level.NOTE, "it is slow to answer, so it will be polled less often")
        )
    findings += [Finding(Level.FAIL, flaw) for flaw in reading.flaws]
    for model in sorted({series.model for series in reading.series.values()}):
        ranks = [s for s in reading.series.values() if s.model == model]
        findings += _check_model(model, ranks, config)
    return [*findings, _check_cold_start(reading), *_check_records(engine, config)]


def _look(engine: Engine) -> tuple[Status, float]:
    tracker, poller = Tracker(engine.stall_after), Poller(engine.address)
    for _ in range(READS):
        poll = poller.poll()
        poller.close()
        tracker.observe(poll)
        if not tracker.status or not tracker.status.reading or poll.took > SLOW_SCRAPE_SECONDS:
            break
        time.sleep(PAUSE_SECONDS)
    assert tracker.status is not None
    return tracker.status, poll.took


def _describe(budget: Budget) -> str:
    scope = "every model" if budget.model == "*" else f"models like {budget.model!r}"
    if budget.max_prompt_tokens:
        scope += f", prompts up to {budget.max_prompt_tokens:,} tokens"
    limits = [f"{phase} {duration(seconds)}" for phase, seconds in budget.phases.items()]
    limits += [f"{duration(budget.per_token)} per token"] if budget.per_token else []
    text = f"{budget.name}: {duration(budget.ttft)} for {budget.target * 100:g}% of requests"
    return "; ".join(filter(None, [f"budget {text} ({scope})", ", ".join(limits)]))


def _check_model(model: str, ranks: Sequence[Series], config: Config) -> Iterator[Finding]:
    names = " or ".join(repr(budget.name) for budget in config.budgets_for(model))
    schedulers = sum(series.running is not None for series in ranks)
    on = f" on {schedulers} ranks" if schedulers > 1 else ""
    yield Finding(Level.OK, f"model {model}{on}, judged by budget {names}")
    counts = {count for series in ranks for count in series.counts}
    first_tokens = [s.timers[Timer.FIRST_TOKEN] for s in ranks if Timer.FIRST_TOKEN in s.timers]
    abilities = [
        (
            any(series.splits for series in ranks),
            "TTFT splits into overhead, queue and prefill",
            "TTFT is unattributed: queue and prefill times need vLLM 0.6.4 or later",
        ),
        (
            all(len(histogram.bounds) > 1 for histogram in first_tokens),
            "breaches and the tail are estimated from histogram buckets and sums",
            "the page has no histogram buckets, so breaches and the tail are rough",
        ),
        (
            any(s.waiting is not None and s.kv_usage is not None for s in ranks),
            "backlog, KV usage and stalls",
            "the waiting or KV-usage gauge is missing, so a queue's cause cannot be told",
        ),
    ]
    if any(series.prefix_caching is False for series in ranks):
        yield Finding(Level.NOTE, "prefix caching is off; --enable-prefix-caching turns it on")
    else:
        has_hits = bool(counts & {Count.COMPUTED, Count.LOOKUPS})
        abilities.append((has_hits, "prefix-cache hits", "no prefix-cache counters: they need V1"))
    for able, what, why_not in abilities:
        yield Finding(Level.OK, what) if able else Finding(Level.NOTE, why_not)


def _check_cold_start(reading: Reading) -> Finding:
    if reading.started_at is not None:
        return Finding(Level.OK, "cold starts, timed from the process's start")
    return Finding(
        Level.NOTE,
        "cold starts are estimated from the first refused poll: the page has no "
        "process_start_time_seconds, as with several API servers",
    )


def _check_records(engine: Engine, config: Config) -> Iterator[Finding]:
    records = config.records
    host, port = records.grpc or records.http or ("127.0.0.1", OTLP_GRPC_PORT)
    host = {"0.0.0.0": "SIDECAR", "::": "SIDECAR"}.get(host, f"[{host}]" if ":" in host else host)
    flag, variables = f"--otlp-traces-endpoint grpc://{host}:{port}", []
    if records.http and not records.grpc:
        flag = f"--otlp-traces-endpoint http://{host}:{port}/v1/traces"
        variables.append("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf")
    if config.engines[1:]:
        variables.append(f"OTEL_RESOURCE_ATTRIBUTES={TARGET}={engine.name}")
    text = f"for exact per-request phases, start vLLM with {flag}"
    text += f" and {' '.join(variables)}" if variables else ""
    text += "" if records.enabled else f", and the sidecar with --records.grpc {port}"
    yield Finding(Level.NOTE, text)
