"""Stands slices of history in for polls, where only a sidecar's series were kept."""

from collections import defaultdict

from ttft_exporter.accounting.history import Subject
from ttft_exporter.accounting.steps import Blocker
from ttft_exporter.accounting.ticks import REFILLS, UNKNOWN, SchedulerName, Tick, TickLog
from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.sums import Sums


def ticks_of_slices(window: Window, pool: Pool) -> dict[SchedulerName, TickLog]:
    logs: defaultdict[SchedulerName, TickLog] = defaultdict(TickLog)
    blocked, waited_at = Sums[Blocker](), Sums[int]()
    for piece in window.slices:
        tally = piece.tally(Subject(pool))
        blocked.merge(tally.blocked)
        waited_at.merge(tally.waiting_by_running)
        for name, work in tally.replicas.items():
            if (presence := piece.replicas.get(name)) and presence.watched:
                log, tick = logs[SchedulerName(name)], _tick(work, piece.end - piece.start)
                log.engine, log.most_running = presence.engine, max(log.most_running, tick.running)
                log.add(piece.end, tick)
    if waited_at and blocked.get(Blocker.SLOTS, 0) > sum(blocked.values()) / 2:
        for log in logs.values():
            log.most_running, log.refills = max(waited_at), REFILLS
    return logs


def _tick(work: Workload, seconds: float) -> Tick:
    """Its gauges are means over the slice."""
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
        running=work.get(Work.RUNNING_SECONDS, 0) / seconds,
        waiting=work.get(Work.WAITING_SECONDS, 0) / seconds,
        kv_usage=work.get(Work.KV_SECONDS, 0) / seconds,
    )
