"""What `ttft check` finds: the settings in force, what an engine shows, what would show more."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum, auto
from pathlib import Path
from typing import NamedTuple

from ttft_exporter.accounting.polls.backlog import Backlog
from ttft_exporter.accounting.polls.deltas import CounterDeltas
from ttft_exporter.capacity import needs
from ttft_exporter.cold_starts.logs.marks import MARKS
from ttft_exporter.config import Config, Drain, Engine
from ttft_exporter.model.budgets import Budget, ModelBudgets
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.readings import (
    NOTHING,
    UNKNOWN_MODEL,
    Count,
    Method,
    Pool,
    Reading,
    Role,
    Series,
    Timer,
)
from ttft_exporter.model.status import State, Status
from ttft_exporter.model.text import counted, duration
from ttft_exporter.monitor.pipeline import tracker_for
from ttft_exporter.plumbing.address import OTLP_GRPC_PORT
from ttft_exporter.sources.discovery import look_up, pods_of
from ttft_exporter.sources.engines import ADAPTERS, sglang, tensorrt_llm, vllm
from ttft_exporter.sources.engines.adapter import Adapter
from ttft_exporter.sources.engines.bucket_advice import advice_for
from ttft_exporter.sources.polling import Poller
from ttft_exporter.sources.spans import TARGET
from ttft_exporter.sources.trtllm.backlog import MORE_MAY_WAIT

# Each read has its own connection, so that a balancer gets the chance to switch.
READS, PAUSE_SECONDS = 6, 0.1
SLOW_SCRAPE_SECONDS = 0.5
_PACKAGES = "the Python packages opentelemetry-sdk and opentelemetry-exporter-otlp"
_NEEDS_PACKAGES = f"The engine needs {_PACKAGES}"
_SPANS_NEED = {
    vllm.VLLM.kind: f"Without {_PACKAGES}, which recent versions bring, vLLM then does not start",
    sglang.SGLANG.kind: f"Without {_PACKAGES}, or with SGLANG_RUST_SERVER=1, SGLang then does not "
    "start. Its first versions with spans spell the second flag --oltp-traces-endpoint",
}


class Level(StrEnum):
    OK = auto()
    NOTE = auto()
    FAIL = auto()


class Finding(NamedTuple):
    level: Level
    text: str
    flag: str = ""  # shown on a line of its own, to be pasted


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
    adapter = next(adapter for adapter in ADAPTERS if adapter.kind == reading.engine)
    findings = [Finding(Level.OK, f"{reading.engine}, {status.state}, answers in {duration(took)}")]
    if took > SLOW_SCRAPE_SECONDS:
        findings.append(
            Finding(Level.NOTE, "it is slow to answer, so it will be polled less often")
        )
    findings += [Finding(Level.FAIL, flaw) for flaw in reading.flaws]
    for pool in sorted({series.pool for series in reading.series.values()}):
        ranks = [s for s in reading.series.values() if s.pool == pool]
        findings += _check_pool(pool, ranks, engine, config)
        findings += _check_capacity(ranks, engine)
        if not config.has_records(engine):
            findings += _check_buckets(reading, ranks, config.budgets_for(pool.model))
    taken = {
        tensorrt_llm.FOR_RECORDS: engine.keeps_records,
        tensorrt_llm.FOR_RECORDS_BEFORE_FILES: engine.keeps_records,
        tensorrt_llm.FOR_ITERATIONS: Drain.ITERATIONS in engine.drain,
    }
    findings += [Finding(Level.NOTE, a) for a in adapter.advise(reading) if not taken.get(a)]
    findings += _check_drains(engine, reading)
    findings += _check_cold_start(engine, reading)
    return [*findings, *_check_spans(engine, config, adapter, reading)]


def check_pods(service: Engine, config: Config) -> list[Finding]:
    """Pods behind one name are alike, so one is looked at."""
    try:
        pods = pods_of(service, look_up(service.address.host))
    except UnreadableError as error:
        return [Finding(Level.FAIL, f"cannot look up {service.address.host}: {error}")]
    found = Finding(Level.OK, f"{counted(len(pods), 'pod')}; this is {pods[0].name}")
    return [found, *check_engine(pods[0], config)]


def _look(engine: Engine) -> tuple[Status, float]:
    """It empties no buffer, whatever the config allows: a running sidecar may be reading it."""
    tracker, poller = tracker_for(engine), Poller(engine.address)
    for _ in range(READS):
        poll = poller.poll()
        poller.close()
        tracker.observe(poll)
        if not tracker.status.reading or poll.took > SLOW_SCRAPE_SECONDS:
            break
        time.sleep(PAUSE_SECONDS)
    return tracker.status, poll.took


def _describe(budget: Budget) -> str:
    scope = "every model" if budget.model == "*" else f"models like {budget.model!r}"
    if budget.max_prompt_tokens:
        scope += f", prompts up to {budget.max_prompt_tokens:,} tokens"
    limits = [f"{phase} {duration(seconds)}" for phase, seconds in budget.phases.items()]
    limits += [f"{duration(budget.per_token)} per token"] if budget.per_token else []
    text = f"{budget.name}: {duration(budget.ttft)} for {budget.target * 100:g}% of requests"
    return "; ".join(filter(None, [f"budget {text} ({scope})", ", ".join(limits)]))


def _check_pool(
    pool: Pool, ranks: Sequence[Series], engine: Engine, config: Config
) -> Iterator[Finding]:
    names = " or ".join(repr(budget.name) for budget in config.budgets_for(pool.model))
    schedulers = sum(series.running is not None for series in ranks)
    on = f" on {schedulers} ranks" if schedulers > 1 else ""
    role = "" if pool.role is Role.BOTH else f", as a {pool.role} worker"
    yield Finding(Level.OK, f"model {pool.model}{on}{role}, judged by budget {names}")
    if pool.model == UNKNOWN_MODEL:
        yield Finding(Level.NOTE, "the engine does not name its model; set `model` in the config")
    if pool.role is Role.BOTH and all(series.role_is_open for series in ranks):
        text = "if this is a prefill or a decode worker, set `serving_role`: nothing tells it yet"
        yield Finding(Level.NOTE, text)
    elif engine.serving_role is None and all(series.role_is_open for series in ranks):
        text = f"it only seems to be a {pool.role} worker; set `serving_role` to be sure"
        yield Finding(Level.NOTE, text)
    counts = {count for series in ranks for count in series.counts}
    first_tokens = [s.timers[Timer.FIRST_TOKEN] for s in ranks if s.observed(Timer.FIRST_TOKEN)]
    timed = [series for series in ranks if Timer.FIRST_TOKEN in series.timers] or ranks
    phases = list(in_order({p: 0 for series in timed for p in _phases(series)}))
    if phases[1:]:
        yield Finding(Level.OK, f"TTFT splits into {', '.join(phases[:-1])} and {phases[-1]}")
    else:
        yield Finding(Level.NOTE, "TTFT is unattributed")
    limit = config.budgets_for(pool.model).unsized.ttft
    if any(limit in s.timers.get(Timer.FIRST_TOKEN, NOTHING).bounds for s in ranks):
        text = "the budget lies on a bucket bound, so breaches are exact; the tail is estimated"
        yield Finding(Level.OK, text)
    elif all(len(histogram.bounds) > 1 for histogram in first_tokens):
        text = "breaches and the tail are estimated from histogram buckets and sums"
        yield Finding(Level.OK, text)
    else:
        text = "its metrics have no histogram buckets, so breaches and the tail are rough"
        yield Finding(Level.NOTE, text)
    if any(s.kv_usage is not None and _has_a_queue_gauge(s) for s in ranks):
        yield Finding(Level.OK, "backlog, KV usage and stalls")
    elif not (Drain.ITERATIONS in engine.drain and ranks[0].method is Method.LESS_QUEUE):
        text = "the waiting or KV-usage gauge is missing, so a queue's cause cannot be told"
        yield Finding(Level.NOTE, text)
    is_off = any(series.prefix_caching is False for series in ranks)
    are_transfers = pool.role is Role.DECODE and ranks[0].method is not Method.LESS_DECODE
    if counts & {Count.COMPUTED, Count.LOOKUPS} and not (is_off or are_transfers):
        yield Finding(Level.OK, "prefix-cache hits")


def _check_capacity(ranks: Sequence[Series], engine: Engine) -> Iterator[Finding]:
    if lacking := list(needs.lacking(ranks)):
        yield Finding(Level.NOTE, f"no headroom or sized remedies: {'; '.join(lacking)}")
        return
    yield Finding(Level.OK, "headroom and sized remedies, after a few minutes of traffic")
    for text in needs.assumed(ranks, are_slots_given=bool(engine.slots)):
        yield Finding(Level.NOTE, text)


def _check_buckets(
    reading: Reading, ranks: Sequence[Series], budgets: ModelBudgets
) -> Iterator[Finding]:
    if advice := advice_for(reading, ranks, budgets):
        text = f"the engine has no bucket bound at the {duration(budgets.unsized.ttft)} budget"
        yield Finding(Level.NOTE, f"{text}. {advice.words}", advice.flag)
    elif not any(s.timers.get(Timer.FIRST_TOKEN, NOTHING) != NOTHING for s in ranks):
        text = "it shows no TTFT buckets yet; check again after a request, to see if they suit"
        yield Finding(Level.NOTE, f"{text} the budget")


def _has_a_queue_gauge(series: Series) -> bool:
    """The waiting count is left out while every slot is taken, if the engine then keeps none."""
    return series.waiting is not None or MORE_MAY_WAIT in series.notes


def _phases(series: Series) -> Iterable[Phase]:
    if Timer.FIRST_TOKEN not in series.timers and series.method is not Method.STAGES:
        series = replace(series, timers=dict.fromkeys(series.method.value, NOTHING))
    elif Timer.FIRST_TOKEN not in series.timers:
        return ()
    load = Backlog(0).observe(series, 0)
    finished = CounterDeltas((), 0, None).step(series, 0, load, last=True).finished
    return finished.shown if finished else ()


def _check_drains(engine: Engine, reading: Reading) -> Iterator[Finding]:
    if reading.engine != tensorrt_llm.KIND:
        asked = [f"`drain: [{drain}]`" for drain in sorted(engine.drain)]
        asked += ["`records_path`"] if engine.records_path else []
        for setting in asked:
            yield Finding(Level.NOTE, f"{setting} does nothing: it is for TensorRT-LLM")
        return
    if engine.drain:
        text = f"the sidecar will empty the engine's {' and '.join(sorted(engine.drain))}"
        yield Finding(Level.OK, f"{text}; this check did not")
    if engine.records_path and Path(engine.records_path).exists():
        yield Finding(Level.OK, f"records are read from {engine.records_path}")
    elif engine.records_path:
        yield Finding(Level.NOTE, f"records_path {engine.records_path} does not exist here yet")


def _check_cold_start(engine: Engine, reading: Reading) -> Iterator[Finding]:
    is_logged = reading.engine in MARKS
    if reading.started_at is not None:
        yield Finding(Level.OK, "cold starts, timed from the process's start")
    else:
        since = "its log's first line" if engine.log and is_logged else "the first refused poll"
        text = f"cold starts are estimated from {since}: it exports no process_start_time_seconds"
        yield Finding(Level.NOTE, text)
    if is_logged and not engine.log:
        text = "for a start's steps and for crash loops, give the sidecar its log with --engine.log"
        yield Finding(Level.NOTE, text)
    elif engine.log and engine.log != "-" and not Path(engine.log).exists():
        yield Finding(Level.NOTE, f"log {engine.log} does not exist here yet")


def _check_spans(
    engine: Engine, config: Config, adapter: Adapter, reading: Reading
) -> Iterator[Finding]:
    if not reading.takes_spans:
        text = "this front end sends no spans, and exits if it is given a trace endpoint"
        yield Finding(Level.NOTE, f"{text}, so the tail stays an estimate")
        return
    if adapter.spans_flag is None or (engine.keeps_records and adapter.kind == tensorrt_llm.KIND):
        return
    records = config.records
    host, port = records.grpc or records.http or ("127.0.0.1", OTLP_GRPC_PORT)
    host = {"0.0.0.0": "SIDECAR", "::": "SIDECAR"}.get(host, f"[{host}]" if ":" in host else host)
    address, url, variables = f"{host}:{port}", f"grpc://{host}:{port}", []
    if records.http and not records.grpc:
        address = url = f"http://{host}:{port}/v1/traces"
        variables.append("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf")
    if config.engines[1:]:
        variables.append(f"OTEL_RESOURCE_ATTRIBUTES={TARGET}={engine.name}")
    http_url = url.replace("grpc://", "http://")
    flag = adapter.spans_flag.format(address=address, url=url, http_url=http_url)
    text = f"for exact per-request phases from spans, start the engine with {flag}"
    text += f" and {' '.join(variables)}" if variables else ""
    text += "" if records.enabled else f", and the sidecar with --records.grpc {port}"
    yield Finding(Level.NOTE, f"{text}. {_SPANS_NEED.get(adapter.kind, _NEEDS_PACKAGES)}")
