"""Replicas by state, and the queue: what moves before any histogram does."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    UNSEEN_FOR,
    Grouping,
    Rule,
    block,
    by,
    labelled,
    last_minute,
    lately,
    record,
)

_MODEL = "model_name, serving_role, engine, state"


def replicas(s: Grouping) -> list[Rule]:
    # An engine that has never answered, and was given no `model`, is no model's. Any one of its
    # states' series stands in for its info, as 1: they are too many to read them all twice.
    any_state = s.raw(c.STATE, 'state="ready"')
    engines = f"({s.raw(c.ENGINE_INFO)} or ignoring ({_MODEL}) {any_state} ^ 0)"
    was_ready = (
        lately(x, UNSEEN_FOR) for x in (f'{n.REPLICA_STATE}{{state="ready"}}', n.UNSCRAPED)
    )
    return [
        record(
            n.REPLICA_STATE,
            f"{engines}\n* ignoring ({_MODEL}) group_left (state)\n({s.raw(c.STATE)} == 1)",
        ),
        record(n.REPLICAS, f"count {by(*s.pool, 'state')} ({n.REPLICA_STATE})"),
        record(
            n.UNSCRAPED, f"({' or '.join(was_ready)})\nand on (job, instance) {s.raw('up')} == 0"
        ),
    ]


def queue(s: Grouping) -> list[Rule]:
    """Waiting for another pool's KV is no backlog of this one, and a stall has its own alert."""
    unstalled = f'unless ignoring (engine, state, sign) {n.REPLICA_STATE}{{state="stalled"}}'
    waiting, deferred = s.raw(c.WAITING), s.raw(c.DEFERRED)
    backlog = f"(clamp_min({waiting} - {deferred}, 0) or 1 * {waiting})\n{unstalled}"
    waited, for_kv = (block(last_minute(s.raw(m))) for m in (c.WAITING_SECONDS, c.DEFERRED_SECONDS))
    parts = f"({waited} or {labelled(f'-{for_kv}', sign='minus')})\n{unstalled}"
    own_wait = f"clamp_min(sum {by(*s.pool)} {block(parts)}, 0)"
    return [
        record(n.FIRST_TOKEN_RATE, s.recent_rate(f"{c.FIRST_TOKEN}_count", s.pool)),
        record(n.REPLICA_BACKLOG, backlog),
        record(n.BACKLOG, f"sum {by(*s.pool)} ({n.REPLICA_BACKLOG})"),
        # Little's law. With no first token in the minute, the wait is at least what one would give.
        record(n.QUEUE_WAIT, f"{own_wait}\n/ clamp_min({n.FIRST_TOKEN_RATE}, 1 / 60)"),
    ]
