"""Replicas by state, and the alerts for a stall and for having no replica."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import kubernetes
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import (
    CRITICAL,
    END,
    FOUND_REPLICA,
    FOUND_REPLICA_ID,
    HOW_MANY_ARE,
    MODEL,
    NO_REPLICA,
    REPLICAS_NAMED,
    STALLED,
    Alert,
    firing,
    listed,
    lookup,
    matchers,
)
from ttft_exporter.generate.rules.kubernetes import AVAILABLE, READ
from ttft_exporter.generate.rules.promql import (
    HELD_FOR,
    UNSEEN_FOR,
    Group,
    Grouping,
    Rule,
    block,
    by,
    group,
    lately,
    on,
    record,
)

ANSWERING = "model:ttft_replicas_answering:count"
EXPECTED = "model:ttft_replicas_expected:count"
DUE = "model:ttft_replica_due:info"
EXCUSED = "model:ttft_no_replica_excused:info"  # and `reason`
_MODEL = "model_name, serving_role, engine, state"
_RESOLVES = f"this alert resolves within {HELD_FOR}."


def groups(s: Grouping) -> list[Group]:
    rules = [
        *_replicas(s),
        _stalled(s).rule(s, CRITICAL),
        kubernetes.available(s),
        *_expectations(s),
        *_excuses(s),
        _no_ready_replica(s).rule(s, CRITICAL),
    ]
    return [group("replicas", s.monitoring.interval, rules)]


def _replicas(s: Grouping) -> list[Rule]:
    any_state = s.raw(c.STATE, 'state="ready"')
    engines = f"({s.raw(c.ENGINE_INFO)} or ignoring ({_MODEL}) {any_state} ^ 0)"
    was_ready = (
        lately(x, UNSEEN_FOR) for x in (f'{n.REPLICA_STATE}{{state="ready"}}', n.UNSCRAPED)
    )
    return [
        record(
            n.REPLICA_STATE,
            f"{engines}\n* ignoring ({_MODEL}) group_left (state)\n({s.raw(c.STATE)} == 1)",
            "1 for each replica, with its model and state. One whose model is not known yet has no "
            "info series, so one of its states stands in: anything to the power of 0 is 1.",
        ),
        record(
            n.REPLICAS,
            f"count {by(*s.pool, 'state')} ({n.REPLICA_STATE})",
            "How many of a model's replicas are in each state.",
        ),
        record(
            n.UNSCRAPED,
            f"({' or '.join(was_ready)})\nand on (job, instance) {s.raw('up')} == 0",
            "Replicas that were ready when their sidecar's scrapes began to fail.",
        ),
    ]


def _stalled(s: Grouping) -> Alert:
    stalled = f'{n.REPLICAS}{{state="stalled"}}'
    recent = f"sum {by(*s.pool)} ({lately(stalled, HELD_FOR)})"
    held = f"0 * {recent}\nand {on(*s.pool)} {firing(STALLED)}"
    names = listed("$stalled", FOUND_REPLICA)
    now = (
        '{{ printf "%.0f" $value }}\n'
        + lookup(f"sum({n.REPLICAS}{{%s}})", "$pool")
        + f" of {{{{ value . }}}}{END} replicas stalled: {names}."
        + " Requests are in the engine and no token is coming, though /health may say 200."
    )
    past = f"{names} stalled. That has ended, or a scrape has failed; {_RESOLVES}"
    return Alert(
        STALLED,
        f"sum {by(*s.pool)} ({stalled})\nor {block(held)}",
        "1m",
        _by_tense(
            "An engine is stalled: requests are in it and no token is coming.",
            "An engine was stalled.",
        ),
        f"{_find_stalled(s)}{MODEL}: {_by_tense(now, past)}",
        dashboard="ttft-fleet",
        more={
            "cause": "stall",
            "replica": _find_stalled(s) + listed("$stalled", FOUND_REPLICA_ID),
        },
        comment="The value is how many replicas are seen to be stalled. Once firing, it stays for "
        f"{HELD_FOR} after the last, so that a failed scrape does not resolve it and page again.",
    )


def _find_stalled(s: Grouping) -> str:
    """Sets $stalled to the replicas that are, or else to those that last were."""
    series = f'{n.REPLICA_STATE}{{state="stalled",%s}}'
    now, before = (
        f"(query (printf `topk({REPLICAS_NAMED}, {x})` $pool))"
        for x in (series, lately(series, HELD_FOR))
    )
    return f"{matchers('pool', s.pool)}{{{{- $stalled := or {now} {before} -}}}}\n"


def _expectations(s: Grouping) -> list[Rule]:
    def replicas(states: str) -> str:
        return f'{n.REPLICA_STATE}{{state=~"{states}"}}'

    pool, count = on(*s.pool), f"count {by(*s.pool)}"
    answering = f"{replicas(READ)}\nor ({replicas('unreadable')} unless {pool} {AVAILABLE} == 0)"
    had_time = (
        f"present_over_time({ANSWERING}[5m])\n"
        f"or ({EXPECTED} offset 8m unless present_over_time({ANSWERING}[8m]))"
    )
    due = (
        f"{block(had_time)}\nunless min_over_time({n.WANTED}[6m]) == 0\n"
        f'or {n.REPLICAS}{{state="down"}}'
    )
    return [
        record(
            ANSWERING,
            f"{count} {block(answering)}",
            "Replicas that answer. One whose answer cannot be read may still serve, unless "
            "Kubernetes has none available.",
        ),
        record(
            EXPECTED,
            f"{n.WANTED} > 0\nor {count} ({replicas('down|starting')})",
            "How many replicas Kubernetes asks for, or else how many are down or starting.",
        ),
        record(
            DUE,
            f"group {by(*s.pool)} {block(due)}",
            "Models that should have a replica by now: one answered lately, one has been expected "
            "for 8 minutes, or one is down. With the alert's 2 minutes, a start from zero gets 10.",
        ),
    ]


def _excuses(s: Grouping) -> list[Rule]:
    def excuse(reason: str, query: str, comment: str) -> Rule:
        return record(EXCUSED, f"group {by(*s.pool)} {block(query)}", comment, reason=reason)

    place, unnamed = on(*s.place), lately(f'{n.REPLICAS}{{model_name=""}}', HELD_FOR)
    return [
        excuse("scaled_to_zero", f"{n.WANTED} == 0", "No outage: Kubernetes asks for no replica."),
        excuse(
            "unnamed",
            f'{unnamed}\nand {place} ({n.REPLICAS}{{model_name!=""}} or {n.WANTED})',
            "No outage of its own: an engine with no known model may be a new replica of any "
            "model beside it.",
        ),
        excuse(
            "unwatched",
            f"{AVAILABLE} > 0\n"
            f"unless {on(*s.pool)} present_over_time({n.REPLICAS}[{UNSEEN_FOR}])\n"
            f"unless {place} {unnamed}",
            "No outage: Kubernetes has pods available, and no sidecar is in sight. The wait is "
            "because a dead node's pods count as available for a minute.",
        ),
        excuse(
            "unscraped",
            f"{AVAILABLE} > 0\n"
            f"and {on(*s.pool)} ({n.UNSCRAPED} and {n.UNSCRAPED} offset {UNSEEN_FOR})",
            "No outage: Kubernetes has pods available, and a ready replica's scrapes keep failing.",
        ),
    ]


def _no_ready_replica(s: Grouping) -> Alert:
    pool, is_firing = on(*s.pool), firing(NO_REPLICA)
    expected = (
        f"({EXPECTED} and {pool} ({DUE} or {is_firing}))\n"
        f"or (0 * {lately(EXPECTED, HELD_FOR)} and {pool} {is_firing})"
    )
    counts = "".join(
        "\n" + lookup(series, "$pool") + f" {sentence}.{END}"
        for sentence, series in (
            ("Kubernetes asks for {{ value . }}", n.WANTED + "{%s}"),
            (f"{HOW_MANY_ARE} starting", n.REPLICAS + '{state="starting",%s}'),
            (f"{HOW_MANY_ARE} down", n.REPLICAS + '{state="down",%s}'),
        )
    )
    past = f"no replica was ready. Its pods are gone, or cannot be scraped; {_RESOLVES}"
    return Alert(
        NO_REPLICA,
        f"{block(expected)}\nunless {pool} ({ANSWERING} or {EXCUSED})",
        "2m",
        # No verb: this alert ends at once, and the line is sent again as resolved.
        "Outage: no ready replica.",
        f"{matchers('pool', s.pool)}{MODEL}: {_by_tense('no replica is ready.' + counts, past)}",
        dashboard="ttft-cold-starts",
        comment="The value is how many replicas are expected. Once firing, it stays for "
        f"{HELD_FOR} after its series vanish, but ends as soon as a replica answers.",
    )


def _by_tense(now: str, past: str) -> str:
    """Both alerts count replicas, so their value is 0 once the trouble is no longer seen."""
    return f"{{{{ if $value }}}}{now}\n{{{{- else }}}}{past}{{{{ end }}}}"
