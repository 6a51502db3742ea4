"""Headroom, the replicas that the load needs, and the warning that comes before a breach."""

from ttft_exporter import catalogue as c
from ttft_exporter.capacity.outlook import SPARE
from ttft_exporter.diagnosis.sizing.wording import LIMIT_WORDS
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import (
    BURN,
    END,
    HEADROOM_LOW,
    HOW_MANY_ARE,
    MODEL,
    Alert,
    choice,
    firing,
    found,
    lookup,
    matchers,
)
from ttft_exporter.generate.rules.promql import (
    Grouping,
    Rule,
    block,
    by,
    last_minute,
    lately,
    on,
    record,
    seconds_of,
)

_OF_REPLICA = "ignoring (engine, state, measure)"
_RATE = '{{ if ge (value .) 10.0 }}{{ value . | printf "%.0f" }}{{ else }}'
_RATE += '{{ value . | printf "%.2g" }}{{ end }}'


def headroom(s: Grouping) -> list[Rule]:
    pool, derived = by(*s.pool), f'{n.REPLICA_WORK}{{measure="arrivals"}}'
    arrivals = f"{last_minute(s.raw(c.ARRIVALS), '2m')}\nor {_OF_REPLICA} {derived}"
    serving = f'{n.REPLICA_STATE}{{state="ready"}}\nor ({n.UNSCRAPED} and {_OF_REPLICA} {derived})'
    estimates = f"avg_over_time({s.raw(c.CAPACITY)}[5m]) > 0\nand {_OF_REPLICA} {block(serving)}"
    limits = f"count {by(*s.pool, 'limit', 'advice')} ({s.raw(c.CAPACITY_INFO)})"
    return [
        record(
            n.OFFERED,
            f"clamp_min(sum {pool} {block(arrivals)}, 0)",
            "Requests that arrive, served or not. Where an engine does not count them: first "
            "tokens, the growth of the queue, and clients that gave up.",
        ),
        record(
            n.SERVING,
            f"count {pool} {block(serving)}",
            "Ready replicas. One whose scrape fails counts for as long as its requests do.",
        ),
        record(
            n.REPLICA_CAPACITY,
            f"avg {pool} {block(estimates)}",
            "What one of them serves within budget: the mean of those that have had an estimate "
            "in the last 5 minutes.",
        ),
        record(n.CAPACITY, f"{n.REPLICA_CAPACITY} * {n.SERVING}"),
        record(n.HEADROOM, f"1 - {n.OFFERED} / {n.CAPACITY}"),
        record(
            n.CAPACITY_LIMIT,
            f"topk {pool} (1, {limits})",
            "What most replicas run out of first, and their advice.",
        ),
        record(
            n.PEAK_OFFERED,
            f"max_over_time({n.OFFERED}[10m])",
            "Replicas are sized for the worst of 10 minutes, so their number rises at once and "
            "falls slowly.",
        ),
        record(
            n.LEAST_CAPACITY,
            f"min_over_time({n.REPLICA_CAPACITY}[10m])\nor {lately(n.REPLICA_CAPACITY, '30m')}",
            "The last estimate stands for 30 minutes, which spans a rollout, and lets an "
            "autoscaler scale down when the load is too low to give a new one.",
        ),
        record(
            n.REPLICAS_NEEDED,
            f"clamp_min(ceil({n.PEAK_OFFERED}\n  / ({1 - SPARE:g} * {n.LEAST_CAPACITY})), 1)\n"
            f"and {n.SERVING}",
            f"Enough to leave {SPARE:.0%} headroom. Absent while no replica is ready, since "
            "nothing then counts the requests that arrive.",
        ),
    ]


def headroom_low(s: Grouping) -> Alert:
    pool, is_low = on(*s.pool), f"{n.HEADROOM} < {SPARE}"
    lasting = f"{is_low}\nand {seconds_of(is_low, '10m')} >= 300\nor {firing(HEADROOM_LOW)}"
    paging = firing(BURN, 'vantage="engine"')
    limit = choice('(label "limit" .)', LIMIT_WORDS, "capacity")
    return Alert(
        HEADROOM_LOW,
        f"{n.REPLICAS_NEEDED} > {n.SERVING}\nand {pool} {block(lasting)}\nunless {pool} {paging}",
        "0s",
        "The load is close to the most that the replicas can serve within the TTFT budget.",
        f"{matchers('pool', s.pool)}{MODEL}:\n{sizing()}\n"
        + lookup(lately(n.CAPACITY_LIMIT + "{%s}", "1m"), "$pool")
        + f" A replica runs out of {limit} first."
        + f'{{{{ if label "advice" . }}}} {found("advice")}{{{{ end }}}}{END}',
        comment=f"Headroom is under {SPARE:.0%}, and has been for 5 of the last 10 minutes. It "
        "then fires until there are as many replicas as are needed, which is the value. The page "
        "takes its place.",
    )


def sizing() -> str:
    """Sentences for an alert that has set $pool. There are none if the replicas are enough."""

    def figure(series: str, form: str) -> str:
        return lookup(series + "{%s}", "$pool") + form + END

    too_few = f"{n.REPLICAS_NEEDED}{{%s}} > {n.SERVING}"
    return (
        lookup(too_few, "$pool")
        + "\n"
        + figure(n.PEAK_OFFERED, f" {_RATE}")
        + " requests a second are offered and a replica serves about\n"
        + figure(n.LEAST_CAPACITY, f" {_RATE}")
        + ' within budget: run {{ value . | printf "%.0f" }} replicas.\n'
        + figure(n.SERVING, f" {HOW_MANY_ARE} ready now.")
        + f" This estimate leaves {SPARE:.0%} headroom at the peak of the last 10 minutes.{END}"
    )
