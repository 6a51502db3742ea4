"""Stands slices of history in for polls, where only a sidecar's series were kept."""

from collections import defaultdict

from ttft_exporter.accounting.history import Subject
from ttft_exporter.accounting.steps import Blocker
from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.accounting.ticks import REFILLS, UNKNOWN, SchedulerName, Tick, TickLog
from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.readings import Pool


def ticks_of_slices(window: Window, pool: Pool) -> dict[SchedulerName, TickLog]:
    tallies, whole = [piece.tally(Subject(pool)) for piece in window.slices], Tally()
    for tally in tallies:
        whole.merge(tally)
    # The gauges were kept only for when requests waited, and for the end.
    at_end = [status.pools[pool] for status in window.engines.values() if pool in status.pools]
    usage = whole.totals.get(Total.KV_SECONDS, 0) + sum(g.kv_usage or 0 for g in at_end)
    running = whole.totals.get(Total.RUNNING_SECONDS, 0) + sum(g.running or 0 for g in at_end)
    logs: defaultdict[SchedulerName, TickLog] = defaultdict(TickLog)
    for piece, tally in zip(window.slices, tallies, strict=True):
        for name, work in tally.replicas.items():
            if (presence := piece.replicas.get(name)) and presence.watched:
                tick = _tick(work, piece.end - piece.start, usage / running if running else UNKNOWN)
                log = logs[SchedulerName(name)]
                log.engine, log.most_running = presence.engine, max(log.most_running, tick.running)
                log.add(piece.end, tick)
    slots = whole.blocked.get(Blocker.SLOTS, 0)
    if whole.waiting_by_running and slots > sum(whole.blocked.values()) / 2:
        for log in logs.values():
            log.most_running, log.refills = max(whole.waiting_by_running), REFILLS
    return logs


def _tick(work: Workload, seconds: float, kv_each: float) -> Tick:
    """Its gauges are means over the slice."""
    running = (work.get(Work.TOKEN_GAP_SECONDS, 0) + work.get(Work.PREFILL_SECONDS, 0)) / seconds
    return Tick(
        seconds=seconds,
        arrivals=work.get(Work.ARRIVALS) or UNKNOWN,
        abandoned=work.get(Work.ABANDONED, 0),
        first_tokens=work.get(Work.REQUESTS, 0),
        ttft_seconds=work.get(Work.TTFT_SECONDS, 0),
        computed=work.get(Work.COMPUTED_TOKENS, UNKNOWN),
        cached=work.get(Work.CACHED_TOKENS, 0),
        output_tokens=work.get(Work.OUTPUT_TOKENS, UNKNOWN),
        gaps=work.get(Work.TOKEN_GAPS, UNKNOWN),
        gap_seconds=work.get(Work.TOKEN_GAP_SECONDS, UNKNOWN),
        finished=work.get(Work.FINISHED, 0),
        finished_tokens=work.get(Work.FINISHED_OUTPUT_TOKENS, UNKNOWN),
        decode_seconds=work.get(Work.TOKEN_GAP_SECONDS, 0),
        aborted=0,
        stalled_seconds=work.get(Work.STALLED_SECONDS, 0),
        running=running,
        waiting=work.get(Work.WAITING_SECONDS, 0) / seconds,
        kv_usage=running * kv_each,
    )
