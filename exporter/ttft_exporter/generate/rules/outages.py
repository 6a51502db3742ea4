"""Replicas by state, and the alerts for a stall and for having none."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import (
    CRITICAL,
    END,
    MODEL,
    NO_REPLICA,
    STALLED,
    Alert,
    firing,
    lookup,
    matchers,
)
from ttft_exporter.generate.rules.kubernetes import available
from ttft_exporter.generate.rules.promql import (
    HELD_FOR,
    UNSEEN_FOR,
    Group,
    Grouping,
    Rule,
    block,
    by,
    either,
    group,
    lately,
    on,
    over_time,
    record,
)

_HELD = f"{MODEL}: it has just recovered, or a scrape has failed. The alert is held for {HELD_FOR}."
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


def groups(s: Grouping) -> list[Group]:
    alerts = [alert.rule(s, CRITICAL) for alert in (_stalled(s), _no_ready_replica(s))]
    return [group("replicas", s.monitoring.interval, replicas(s) + alerts)]


def held(name: str, recent: str, labels: tuple[str, ...]) -> str:
    """-1 while it fires on `recent` alone. Or a failed scrape would resolve it, to page again."""
    return f"-group {by(*labels)} {block(recent)}\nand {on(*labels)} {firing(name)}"


def unless_held(text: str, instead: str = "") -> str:
    return f"{{{{- if lt $value -0.5 }}}}{instead}{{{{ else }}}}{text}{{{{ end }}}}"


def _stalled(s: Grouping) -> Alert:
    stalled = '{state="stalled",%s}'
    name = '{{ label "target" . }} at {{ or (label "pod" .) (label "instance" .) }}'
    described = (
        matchers("pool", s.pool)
        + f'{MODEL}: {{{{ printf "%.0f" $value }}}}'
        + lookup(f"sum({n.REPLICAS}{{%s}})", "$pool")
        + f" of {{{{ value . }}}}{END} replicas stalled"
        + lookup(f"topk(1, {n.REPLICA_STATE}{stalled})", "$pool")
        + f"{{{{ if gt $value 1.5 }}}}, among them{{{{ else }}}}:{{{{ end }}}} {name}{END}."
        + " Requests are in the engine and no token is coming, though /health may say 200."
    )
    count = f'{n.REPLICAS}{{state="stalled"}}'
    return Alert(
        STALLED,
        either(f"sum {by(*s.pool)} ({count})", held(STALLED, lately(count, HELD_FOR), s.pool)),
        "1m",
        "Requests are in an engine and no token is coming.",
        unless_held(described, _HELD),
        dashboard="ttft-fleet",
    )


def _no_ready_replica(s: Grouping) -> Alert:
    def replicas(states: str) -> str:
        return f'{n.REPLICAS}{{state=~"{states}"}}'

    pool = on(*s.pool)
    answering = replicas("ready|stalled|sleeping|unreadable")

    def coming(offset: str = "") -> str:
        return f"({replicas('starting')}{offset} or {n.WANTED}{offset} > 0)"

    # A service that comes up from zero gets ten minutes to start.
    overdue = either(
        f"{over_time(n.FIRST_TOKEN_RATE, '5m')} > 0 unless min_over_time({n.WANTED}[6m]) == 0",
        f"{coming(' offset 8m')}\nunless {pool} present_over_time({answering}[8m])",
        firing(NO_REPLICA),
    )
    was_wanted = (
        f"{lately(replicas('down|starting'), HELD_FOR)} or {lately(n.WANTED, HELD_FOR)} > 0"
    )
    wanted = either(
        replicas("down"),
        f"{coming()}\nand {pool} {block(overdue)}",
        held(NO_REPLICA, was_wanted, s.pool),
    )
    # An engine that has never answered may be a new replica of any model beside it.
    named = f'{n.REPLICAS}{{model_name!=""}} or {n.WANTED}'
    unnamed = lately(f'{n.REPLICAS}{{model_name=""}}', HELD_FOR)
    unknown = f"{unnamed} and {on(*s.place)} ({named})"
    # Ready pods with no sidecar in sight are no outage. A dead node's count as ready for a minute.
    unwatched = (
        f"{available(s)} > 0\nunless {pool} present_over_time({n.REPLICAS}[{UNSEEN_FOR}])\n"
        f"unless {on(*s.place)} {unnamed}"
    )
    unscraped = (
        f"{available(s)} > 0\nand {pool} ({n.UNSCRAPED} and {n.UNSCRAPED} offset {UNSEEN_FOR})"
    )
    excused = either(answering, f"{n.WANTED} == 0", unknown, unwatched, unscraped)
    return Alert(
        NO_REPLICA,
        f"group {by(*s.pool)} {block(wanted)}\nunless {pool} {block(excused)}",
        "2m",
        "A model has no ready replica while one is wanted.",
        matchers("pool", s.pool)
        + f"{MODEL}: no replica is ready."
        + "".join(
            lookup(f"{series}", "$pool") + f" {word}: {{{{ value . }}}}.{END}"
            for word, series in (
                ("Wanted", n.WANTED + "{%s}"),
                ("Starting", n.REPLICAS + '{state="starting",%s}'),
                ("Down", n.REPLICAS + '{state="down",%s}'),
            )
        ),
        dashboard="ttft-cold-starts",
    )
