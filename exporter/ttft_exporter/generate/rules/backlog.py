"""The queue. Requests that are still waiting are in no histogram, so they are counted here."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    Grouping,
    Rule,
    block,
    by,
    labelled,
    last_minute,
    on,
    over_time,
    record,
)

MIN_BACKLOG = 2
_UNSTALLED = f'unless ignoring (engine, state, sign) {n.REPLICA_STATE}{{state="stalled"}}'


def queue(s: Grouping) -> list[Rule]:
    waiting, deferred = s.raw(c.WAITING), s.raw(c.DEFERRED)
    backlog = f"(clamp_min({waiting} - {deferred}, 0) or 1 * {waiting})\n{_UNSTALLED}"
    waited, for_kv = (block(last_minute(s.raw(m))) for m in (c.WAITING_SECONDS, c.DEFERRED_SECONDS))
    parts = f"({waited} or {labelled(f'-{for_kv}', sign='minus')})\n{_UNSTALLED}"
    own_wait = f"clamp_min(sum {by(*s.pool)} {block(parts)}, 0)"
    return [
        record(n.FIRST_TOKEN_RATE, s.recent_rate(f"{c.FIRST_TOKEN}_count", s.pool)),
        record(n.FIRST_TOKENS_NOW, s.rate_now(f"{c.FIRST_TOKEN}_count", s.pool)),
        record(
            n.BACKLOG,
            f"sum {by(*s.pool)} {block(backlog)}",
            "Requests that wait for this pool. Those that wait for another pool's KV are left "
            "out, and so is a stalled replica, which has its own alert.",
        ),
        record(
            n.QUEUE_WAIT,
            f"{own_wait}\n/ clamp_min({n.FIRST_TOKEN_RATE}, 1 / 60)",
            "Time spent in that queue for each first token (Little's law). A minute with no first "
            "token counts as one.",
        ),
        record(n.BACKLOG_GROWTH, f"clamp_min({n.BACKLOG} - {n.BACKLOG} offset 30s, 0) / 30"),
        *_unserved(s),
        _long_queue(s),
    ]


def _unserved(s: Grouping) -> list[Rule]:
    timed = f"sum {by(*s.pool)} (rate({s.raw(f'{c.FIRST_TOKEN}_sum')}[2m]))"
    queued, waited = (
        f"sum {by(*s.pool)} (rate({series}[10m]))"
        for series in (s.raw(c.PHASE_SECONDS, 'phase="queue"'), s.raw(c.WAITING_SECONDS))
    )
    counts_them = s.raw(c.REQUESTS, 'outcome="abandoned"')
    return [
        record(
            n.UNSERVED,
            f"{n.BACKLOG_GROWTH} / ({n.BACKLOG_GROWTH} + ({n.FIRST_TOKENS_NOW} > 0))\n"
            f"or {n.FIRST_TOKENS_NOW} == bool 0",
            "The share of new requests that add to the queue rather than get a token; all of them "
            "when none gets one. A few that wait long, at low priority, stay a small share.",
            fate="waiting",
        ),
        record(
            n.UNSERVED,
            f"1 - {timed} / ({n.BACKLOG} >= 5) > 0.5\n"
            f"unless {queued}\n  > {waited} / 2\n"
            f"unless {n.BACKLOG} > 1.25 * {n.BACKLOG} offset 30s\n"
            f"unless {on(*s.pool)} {counts_them}",
            "Only where the sidecar does not count clients that give up, as an older one does not: "
            "5 or more are waiting, the queue is not growing by a quarter in 30 s, and over half "
            "of the time spent in it is in nobody's TTFT.",
            fate="gone",
        ),
    ]


def _long_queue(s: Grouping) -> Rule:
    budget = f'{n.BUDGET}{{vantage="engine"}}'
    in_use = (
        f"{over_time(n.JUDGED_RATE, '1h')} > 0\n"
        f"or {budget} == {on(*s.pool)} group_left () max {by(*s.pool)} ({budget})"
    )
    query = (
        f"max {by(*s.pool)} ({n.UNSERVED})\n* {on(*s.pool)} group_right ()\n"
        f"(({budget} < bool {on(*s.pool)} group_left () {n.QUEUE_WAIT}) == 1)\n"
        f"and {on(*s.pool)} {n.BACKLOG} >= {MIN_BACKLOG}\nand {block(in_use)}"
    )
    return record(
        n.LONG_QUEUE,
        query,
        "That share, for each budget that the wait alone exceeds. A budget that no request has "
        "used for an hour is left out, unless it is the model's loosest.",
    )
