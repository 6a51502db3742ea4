"""Replicas by state, and the queue: what moves before any histogram does."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import Rule, Scope, block, by, either, last_minute, record

_MODEL = "model_name, serving_role, engine, state"


def replicas(s: Scope) -> list[Rule]:
    info, state = s.raw(c.ENGINE_INFO), f"({s.raw(c.STATE)} == 1)"
    return [
        record(
            n.REPLICA_STATE,
            either(
                f"{info}\n* ignoring ({_MODEL}) group_left (state)\n{state}",
                # An engine that has never answered, and was given no `model`, is no model's.
                f"{state} unless ignoring ({_MODEL}) {info}",
            ),
        ),
        record(n.REPLICAS, f"count {by(*s.pool, 'state')} ({n.REPLICA_STATE})"),
    ]


def queue(s: Scope) -> list[Rule]:
    waited, deferred = (
        block(last_minute(s.raw(m))) for m in (c.WAITING_SECONDS, c.DEFERRED_SECONDS)
    )
    own_wait = f"sum {by(*s.pool)} {block(_own(waited, deferred))}"
    return [
        record(n.FIRST_TOKEN_RATE, s.recent_rate(f"{c.FIRST_TOKEN}_count", s.pool)),
        record(n.REPLICA_BACKLOG, _own(s.raw(c.WAITING), s.raw(c.DEFERRED))),
        record(n.BACKLOG, f"sum {by(*s.pool)} ({n.REPLICA_BACKLOG})"),
        # Little's law. With no first token in the minute, the wait is at least what one would give.
        record(n.QUEUE_WAIT, f"{own_wait}\n/ clamp_min({n.FIRST_TOKEN_RATE}, 1 / 60)"),
    ]


def _own(waiting: str, deferred: str) -> str:
    """Waiting for another pool's KV is no backlog of this one, and a stall has its own page."""
    return (
        f"(clamp_min({waiting} - {deferred}, 0) or 1 * {waiting})\n"
        f'unless ignoring (engine, state) {n.REPLICA_STATE}{{state="stalled"}}'
    )
