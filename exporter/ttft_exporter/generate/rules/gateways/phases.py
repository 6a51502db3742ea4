"""The gateway's mean less the engines': `cold_start` while no replica is ready, else `gateway`."""

from ttft_exporter import catalogue as c
from ttft_exporter.diagnosis.pressure import MOSTLY
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.gateways.series import (
    AT_GATEWAY,
    ENGINE_MEAN,
    ENGINE_RATE,
    JOINED,
    MINUTE,
    SAME_REQUESTS,
)
from ttft_exporter.generate.rules.promql import (
    UNSEEN_FOR,
    Grouping,
    Rule,
    block,
    by,
    either,
    last_minute,
    lately,
    on,
    over_time,
    per,
    record,
)
from ttft_exporter.model.phases import Phase

# Beyond these, the gateway and the engines are not counting the same requests.
FEWEST, MOST = 0.8, 1.25
# A request that waited for a replica is seen only at its first token or, by some, at its end.
_WAS_COLD = f"present_over_time({n.GATEWAY_COLD}[3m])"
_REQUESTS = over_time(n.GATEWAY_RATE, "5m")


def rules(s: Grouping) -> list[Rule]:
    return [*_both_sides(s), _no_ready_replica(s), *_gap(), _guilty(s), *_cold_share(s)]


def _both_sides(s: Grouping) -> list[Rule]:
    model = by(*s.model)

    def of_engines(suffix: str) -> str:
        series = s.raw(f"{c.FIRST_TOKEN}_{suffix}", 'serving_role="both"')
        return f"sum {model} {block(last_minute(series))}"

    return [
        record(n.GATEWAY_RATE, f"max {model} ({MINUTE.requests})", "Requests at the gateway."),
        record(n.GATEWAY_SECONDS, f"max {model} ({MINUTE.seconds})", "The sum of their TTFTs."),
        record(
            n.GATEWAY_MEAN, per(over_time(n.GATEWAY_SECONDS, "5m"), _REQUESTS), "Their mean TTFT."
        ),
        record(
            ENGINE_RATE,
            f"{of_engines('count')}\nand {n.GATEWAY_RATE}",
            "Requests at the engines behind it, at the same moments. Separate prefill and decode "
            "pools are left out, since each request is in both.",
        ),
        record(ENGINE_MEAN, per(of_engines("sum"), ENGINE_RATE), "Their mean TTFT."),
        record(
            n.GATEWAY_COVERAGE,
            per(_REQUESTS, over_time(ENGINE_RATE, "5m")),
            "Direct traffic, retries and replies that are not streamed move this away from 1.",
        ),
        record(
            SAME_REQUESTS,
            f"group {model} ({n.GATEWAY_COVERAGE} >= {FEWEST} <= {MOST})\n"
            f"unless {on(*s.model)} {n.UNSCRAPED}",
            "Both sides count much the same requests, and every replica is scraped. The time in "
            "one that is not would be taken for the gateway's.",
        ),
    ]


def _no_ready_replica(s: Grouping) -> Rule:
    model = on(*s.model)
    ready = f'{n.REPLICAS}{{state=~"ready|stalled|unreadable"}}'
    suspected = either(
        f"{JOINED} and {model} ({n.REPLICAS} or {n.GATEWAY_RATE} == 0)",
        f'{JOINED} and {on(*s.place)} {n.REPLICAS}{{model_name=""}}',
    )
    serving_unseen = f"{lately(n.UNSCRAPED, UNSEEN_FOR)} and {model} {n.GATEWAY_RATE} > 0"
    unserved = f"{block(suspected)}\nunless {model} {block(either(ready, serving_unseen))}"
    return record(
        n.GATEWAY_COLD,
        f"group {by(*s.model)} {block(unserved)}",
        "No replica is ready. A failed scrape also hides one, so it takes a sign: a replica that "
        "is not ready, one that has not yet named its model, or a minute with no first token.",
    )


def _gap() -> list[Rule]:
    gap = f"{n.GATEWAY_SECONDS}\n- {n.GATEWAY_RATE} * {ENGINE_MEAN}"
    return [
        record(
            n.GATEWAY_PHASE_RATE,
            f"{gap}\nand {_WAS_COLD}",
            "The time that the gateway saw and the engines did not is a cold start if no replica "
            "was ready within the last 3 minutes.",
            phase=Phase.COLD_START,
        ),
        record(
            n.GATEWAY_PHASE_RATE,
            f"{gap}\nand {SAME_REQUESTS}\nunless {_WAS_COLD}",
            "Otherwise it is the gateway's own.",
            phase=Phase.GATEWAY,
        ),
        record(
            n.GATEWAY_PHASE_MEAN,
            f"{block(per(over_time(n.GATEWAY_PHASE_RATE, '5m'), _REQUESTS, 'phase'))} >= 0",
            "An estimate for each request. The two sides count at different moments, so one "
            "minute's difference can be negative; if that of five is, it is unknown.",
        ),
    ]


def _guilty(s: Grouping) -> Rule:
    mostly = f"{n.GATEWAY_PHASE_MEAN} >= ignoring (phase) group_left () {MOSTLY} * {n.GATEWAY_MEAN}"
    joined = (
        f"({n.RECENT_BREACHES}{AT_GATEWAY} > 0)\n* {on(*s.model)} group_left (phase)\n({mostly})"
    )
    return record(
        n.PLAIN_VERDICT,
        f"group {by(*s.judged, 'phase')} {block(joined)}",
        "A gateway does not split its slow requests, so only a phase that is most of the mean is "
        "named.",
        basis="mean",
    )


def _cold_share(s: Grouping) -> list[Rule]:
    breaches = f"sum {by(*s.model)} ({n.CERTAIN_RATE}{AT_GATEWAY})"
    return [
        record(
            n.COLD_REQUEST_RATE,
            f"{breaches} and {_WAS_COLD}\nor 0 * {n.GATEWAY_RATE}",
            "An estimate of the requests that met a cold start: those over budget at such times.",
        ),
        record(
            n.COLD_START_SHARE,
            per(over_time(n.COLD_REQUEST_RATE, "1h"), over_time(n.GATEWAY_RATE, "1h")),
            "Their share of the last hour's requests.",
        ),
    ]
