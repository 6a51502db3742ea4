"""The three alerts that wake someone."""

from ttft_exporter.generate.rules import burn_message
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import (
    END,
    MODEL,
    Alert,
    firing,
    held,
    lookup,
    matchers,
    unless_held,
)
from ttft_exporter.generate.rules.budget import burning, over_half
from ttft_exporter.generate.rules.guilt import MIN_BACKLOG, long_queue
from ttft_exporter.generate.rules.kubernetes import available
from ttft_exporter.generate.rules.promql import (
    HELD_FOR,
    UNSEEN_FOR,
    Grouping,
    block,
    by,
    count_of,
    either,
    lately,
    on,
    over_time,
)

BURN, STALLED, NO_REPLICA = "TTFTBudgetBurn", "TTFTEngineStalled", "TTFTNoReadyReplica"
BURNS = (("1h", "5m", 14.4), ("6h", "30m", 6))
MIN_BREACHES = 10  # so that a few slow requests on a quiet night page nobody
MIN_SLOW_PROBES = 3  # they are few, but come evenly and never in a burst
_HELD = f"{MODEL}: it has just recovered, or a scrape has failed. The alert is held for {HELD_FOR}."


def paging_alerts(s: Grouping) -> list[Alert]:
    return [_burn(s), _stalled(s), _no_ready_replica(s)]


def enough_breaches(window: str, least: int = MIN_BREACHES, of: str = "") -> str:
    """Rates only estimate a count, so it is rounded."""
    return f"{count_of(n.CERTAIN_RATE + of, window)} >= {least - 0.5}"


def _burn(s: Grouping) -> Alert:
    """All windows are one alert, so that an incident pages only once as it passes between them."""
    now, longer, probes = n.certain_ratio("1m"), n.certain_ratio("5m"), '{vantage="client"}'
    # A minute may pass with no probe in it.
    recent = f"({now} or {longer}{probes})"
    enough = f"{enough_breaches('5m')}\nor {enough_breaches('5m', MIN_SLOW_PROBES, probes)}"
    sudden = f"{over_half(recent)}\nand {block(enough)}"
    windows = [
        f"{burning(short, factor)}\nand {burning(long, factor)}\nand {enough_breaches(long)}"
        for long, short, factor in BURNS
    ]
    # The engine's alert fades last, since it keeps the other vantages' from being sent.
    fading = f'{burning("5m", 6)}\nor ({burning("5m", 3)} and {n.BUDGET}{{vantage="engine"}})'
    unseen = f"{lately(n.BUDGET, HELD_FOR)} unless {n.BUDGET}"
    query = either(
        sudden,
        *windows,
        f"{block(fading)}\nand {on(*s.judged)} {firing(BURN)}",
        f"0 * {block(long_queue(s, MIN_BACKLOG))}",
        held(BURN, either(unseen, lately(n.LONG_QUEUE, HELD_FOR)), s.judged),
    )
    return Alert(
        BURN,
        query,
        "90s",  # longer than the shortest window, which one burst of slow requests fills
        "Too many requests are over the TTFT budget.",
        unless_held(burn_message.description(s), _HELD),
        more={
            "phase": unless_held(burn_message.phase(s)),
            "cause": unless_held(burn_message.cause(s)),
        },
    )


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
