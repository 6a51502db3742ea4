"""How many of a gateway's requests were over budget: at least, at most, and the best estimate."""

from ttft_exporter.config.monitoring import Gateway
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.gateways.histograms import HISTOGRAMS
from ttft_exporter.generate.rules.gateways.series import (
    AT_GATEWAY,
    JOINED,
    MARGIN,
    SAME_REQUESTS,
    VANTAGE,
    RateWindow,
)
from ttft_exporter.generate.rules.promql import Grouping, Rule, block, by, on, record
from ttft_exporter.model.budgets import PAGE_FACTOR

# TTFTs thin out towards a bucket's top, so a breach in it overruns by about a third of what it
# could. This is also the most by which the estimate can be too high, so a service that keeps a
# target of 80% or more stays under the default page_at.
SPREAD = PAGE_FACTOR - 1


def rules(s: Grouping, w: RateWindow) -> list[Rule]:
    requests, certain = f"max without (gateway) ({w.requests})", w.certain + AT_GATEWAY
    possible, estimates = w.step("possible_breaches"), w.step("estimated_breaches")
    of_engines = f'{w.breaches}{{vantage="engine", serving_role="both"}}'
    best = f"max without (basis) ({estimates} or {certain})"
    return [
        *(rule for gateway in s.monitoring.gateways for rule in _histogram(s, w, gateway)),
        record(
            w.certain,
            f"clamp_min(max without (gateway, le) ({_beyond(w, '>= 0')}), 0)",
            "The fewest that were over budget: those beyond the first bound at or above it.",
            **VANTAGE,
        ),
        record(
            w.judged,
            f"{requests}\nand {certain}",
            "Requests are judged only while that is known, or they would pass for good ones.",
            **VANTAGE,
        ),
        record(
            possible,
            f"clamp_min(min without (gateway, le) ({_beyond(w, '<= 0')}), 0)\nor {requests}",
            "The most: those beyond the last bound at or below it.",
        ),
        *_from_the_sum(w, estimates),
        record(
            estimates,
            f"max {by(*s.model, 'budget')} ({of_engines})\n"
            f"and {on(*s.model, 'budget')} {certain}\nand {on(*s.model)} {SAME_REQUESTS}",
            "A second estimate: what was over budget at the engines was over it here too.",
            basis="engines",
            **VANTAGE,
        ),
        record(
            w.breaches,
            f"{best} < {possible}\nor {possible} and {certain}",
            "The best estimate, which alerts rest on: the larger of the two, kept between the "
            "fewest and the most.",
            **VANTAGE,
        ),
    ]


def _beyond(w: RateWindow, margin: str) -> str:
    return f"{w.beyond} and ignoring (gateway) {MARGIN} {margin}"


def _histogram(s: Grouping, w: RateWindow, gateway: Gateway) -> list[Rule]:
    """Gives one gateway's histogram the names and labels that all of them share."""
    histogram = HISTOGRAMS[gateway]
    buckets, count, seconds = map(histogram.series, ("bucket", "count", "sum"))

    def shared(name: str, comment: str, query: str, *labels: str) -> Rule:
        named = histogram.by_model(s, "sum", query, *labels)
        joined = f'{named}\n* {on(*s.model)} group_left (budget) {JOINED}{{gateway="{gateway}"}}'
        query = f"sum without ({histogram.model_label}) {block(joined)}"
        return record(name, query, comment, gateway=gateway, **VANTAGE)

    beyond = (
        f"{block(w.rate(count))}\n- ignoring (le) group_right ()\n{block(w.rate(buckets))}\n"
        f"and count_over_time({buckets}[3m])\n"
        f"== ignoring (le) group_left () count_over_time({count}[3m])"
    )
    return [
        shared(w.requests, f"Requests a second at {gateway}, over {w.words}.", w.rate(count)),
        shared(w.seconds, "The sum of their TTFTs.", w.rate(seconds)),
        shared(
            w.beyond,
            "Those slower than each bucket's bound. A bucket that lacks samples is left out, as "
            'when Prometheus 3 renames le="1" to "1.0".',
            beyond,
            "le",
        ),
    ]


def _from_the_sum(w: RateWindow, estimates: str) -> list[Rule]:
    certain, overrun = w.certain + AT_GATEWAY, w.step("overrun_seconds")
    requests, seconds = (f"max without (gateway) ({name})" for name in (w.requests, w.seconds))
    within = f"{requests}\n- ignoring (le) group_right () max without (gateway) ({w.beyond})"
    spared = f"max without (le) {block(f'{block(within)} * clamp_min(-{MARGIN}, 0)')}"
    empty_above = f"{MARGIN} >= 0 and ignoring (gateway) {w.beyond} <= 0"
    unexplained = f"{overrun}\n- {certain} * min without (le) ({empty_above})"
    return [
        record(
            overrun,
            f"{seconds}\n- {requests} * {n.BUDGET}{AT_GATEWAY}\n+ {spared}",
            "The least time that was spent over budget: the sum, less the budget for each request, "
            "plus what the requests under a lower bound cannot have used of theirs.",
        ),
        record(
            estimates,
            f"{certain} + {SPREAD} * {block(unexplained)}\n/ min without (le) ({MARGIN} > 0)",
            "An estimate from that time. What the certain breaches cannot have spent was spent in "
            "the budget's own bucket, by requests that each take a third of the way to its top. It "
            f"is never over {SPREAD} times the truth, so it cannot page a service that keeps a "
            "target of 80% or more at the default page_at.",
            basis="sum",
        ),
    ]
