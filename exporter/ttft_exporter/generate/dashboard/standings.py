"""The rules behind the verdict: one series for each budget says all that the first screen does.

Deciding here keeps the panels' queries short, and makes them agree with each other and the alerts.
"""

from enum import IntEnum, StrEnum, auto

from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import HEADROOM_LOW, NO_REPLICA, firing
from ttft_exporter.generate.rules.outages import ANSWERING, EXCUSED, EXPECTED
from ttft_exporter.generate.rules.promql import Grouping, Rule, block, by, labelled, on, record
from ttft_exporter.model.phases import Phase

BURN = "model:ttft_budget_burn:ratio_rate5m"
EXCESS = "model:ttft_budget_excess_breaches:rate1m"
# Its whole part is a Standing, and the rest ranks those that are alike. It has `action`, and where
# known `phase` and `cause`. One that is about a whole model has no pool, budget or vantage.
STANDING = "model:ttft_standing:rank"
_RANK = "model:ttft_budget_standing:rank"
_ADVICE = "model:ttft_budget_action:info"


class Standing(IntEnum):
    """From the best to the worst."""

    IDLE = 0
    WITHIN = auto()
    WAS_OVER = auto()  # it depends on the time range, so the panels work it out
    LOW_HEADROOM = auto()
    UNREADABLE = auto()
    NO_REPLICA = auto()
    OVER = auto()
    QUEUED = auto()
    STALLED = auto()
    OUTAGE = auto()


class Action(StrEnum):
    """An `action` is one of these, a phase for its usual advice, or a sidecar's own sentences."""

    NOTHING = auto()
    ENDED = auto()
    ADD_HEADROOM = auto()
    CHECK_METRICS = auto()
    FIND_REPLICAS = auto()
    RESTART = auto()
    ONE_REPLICA = auto()
    DECODE_QUEUE = auto()


def standings(s: Grouping) -> list[Rule]:
    judged = on(*s.judged)
    # A verdict from the backlog is held for a while after the queue has gone, as into a stall.
    queued = f'{n.LONG_QUEUE} and {judged} {n.GUILTY}{{basis="backlog"}}'
    levels = {
        Standing.OVER: f"{BURN} > 1 + 1e-9",
        Standing.QUEUED: queued,
        Standing.LOW_HEADROOM: f"{BURN} and {on(*s.pool)} {firing(HEADROOM_LOW)}",
        Standing.WITHIN: BURN,
        Standing.IDLE: n.BUDGET,
    }
    level = "\nor ".join(f"0 * ({query}) + {value:d}" for value, query in levels.items())
    in_trouble, low = f"{_RANK} >= {Standing.OVER:d}", f"{_RANK} >= {Standing.LOW_HEADROOM:d}"
    return [
        record(
            BURN,
            f"{n.breach_ratio('5m')} / {n.ALLOWED}",
            "The share of requests over budget, as a multiple of what the target allows.",
        ),
        record(
            EXCESS,
            f"{n.BREACH_RATE} - {n.ALLOWED} * {n.JUDGED_RATE}",
            "Its sum over any stretch of time is above 0 if the target was missed in it.",
        ),
        record(
            _RANK,
            f"{block(level)}\n"
            f"+ (1 - 1 / (1 + {BURN} + 1e-9 * {n.JUDGED_RATE})\n  or 0 * {n.BUDGET})",
            "The whole part is the verdict. The rest puts the faster burn first, or else the "
            "busier model.",
        ),
        _advice(s),
        record(
            STANDING,
            f"({in_trouble})\n* {judged} group_left (phase, cause, action) {_ADVICE}\n"
            f"or {judged} {labelled(in_trouble, action=Phase.UNATTRIBUTED)}\n"
            f"or {judged} {labelled(low, action=Action.ADD_HEADROOM)}\n"
            f"or {judged} {labelled(_RANK, action=Action.NOTHING)}",
            "That rank, with the phase, the cause and what to do.",
        ),
        *_of_models(s),
    ]


def _advice(s: Grouping) -> Rule:
    def copied(matchers: str, label: str) -> str:
        return f'label_replace({n.VERDICT}{matchers}, "action", "$1", "{label}", "(.+)")'

    judged = on(*s.judged)
    blamed = f'{n.VERDICT}{{cause=""}} and {judged} {n.BLAMED_REPLICAS}'
    decode = f'{n.VERDICT}{{phase="{Phase.QUEUE}", serving_role="decode"}}'
    first = f"\nor {judged} ".join(
        (
            labelled(blamed, action=Action.ONE_REPLICA),
            copied('{advice!=""}', "advice"),
            labelled(decode, action=Action.DECODE_QUEUE),
            copied("", "phase"),
        )
    )
    return record(
        _ADVICE,
        f"topk {by(*s.judged)} (1, {block(first)})",
        "The advice that the page gives, chosen in the same order.",
    )


def _of_models(s: Grouping) -> list[Rule]:
    def level(standing: Standing, query: str) -> str:
        return f"{standing:d} * group {by(*s.model)} {block(query)}"

    def replicas(state: str) -> str:
        return f'{n.REPLICAS}{{state="{state}"}}'

    pool = on(*s.pool)
    unserved = f"{EXPECTED}\nunless {pool} ({ANSWERING} or {EXCUSED})"
    unread = f"{replicas('unreadable')}\nunless {pool} {replicas('ready')}"
    return [
        record(
            STANDING,
            f"{level(Standing.OUTAGE, firing(NO_REPLICA))}\n"
            f"or {level(Standing.NO_REPLICA, unserved)}",
            "A model that serves nothing breaks no budget, so these stand beside its budgets.",
            action=Action.FIND_REPLICAS,
        ),
        record(
            STANDING,
            level(Standing.STALLED, replicas("stalled")),
            action=Action.RESTART,
            cause=Cause.STALL,
        ),
        record(STANDING, level(Standing.UNREADABLE, unread), action=Action.CHECK_METRICS),
    ]
