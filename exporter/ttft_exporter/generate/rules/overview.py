"""The split, the tail, quantiles, the prefix cache, tokens and outcomes of each model."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import Grouping, Rule, block, by, per, record

QUANTILES = ("0.5", "0.95", "0.99")


def split(s: Grouping) -> list[Rule]:
    return [
        record(n.ATTRIBUTED_RATE, s.rate(c.ATTRIBUTED, s.pool)),
        record(n.PHASE_RATE, s.rate(c.PHASE_SECONDS, (*s.pool, "phase"))),
        record(n.PHASE_MEAN, per(n.PHASE_RATE, n.ATTRIBUTED_RATE, "phase")),
        record(n.PREEMPTION_RATE, s.rate(c.PREEMPTIONS, s.pool)),
    ]


def overview(s: Grouping) -> list[Rule]:
    def mean(histogram: c.Metric) -> str:
        return per(s.rate(f"{histogram}_sum", s.pool), s.rate(f"{histogram}_count", s.pool))

    tail = s.rate(c.TAIL_PHASE_SECONDS, (*s.pool, "over", "phase"))
    slow = s.rate(c.SLOW_PHASE_SECONDS, (*s.judged, "phase"))
    cached, prompts = (
        f"sum {by(*s.pool)} ({n.PROMPT_TOKEN_RATE}{x})" for x in ('{source!="computed"}', "")
    )
    tokens = f"{n.OUTPUT_TOKEN_RATE} - {s.rate(f'{c.FIRST_TOKEN}_count', s.pool)}"
    per_token = per(s.rate(f"{c.INTER_TOKEN}_sum", s.pool), f"({tokens})")
    return [
        record(n.TAIL_RATE, s.rate(c.TAIL_REQUESTS, (*s.pool, "over"))),
        record(n.TAIL_PHASE_MEAN, per(tail, n.TAIL_RATE, "phase")),
        record(n.SLOW_PHASE_MEAN, per(slow, n.SLOW_RATE, "phase")),
        record(n.TTFT_MEAN, mean(c.FIRST_TOKEN)),
        record(n.PROMPT_TOKEN_RATE, s.rate(c.PROMPT_TOKENS, (*s.pool, "source"))),
        record(n.HIT_RATIO, per(cached, prompts)),
        record(n.OUTPUT_TOKEN_RATE, s.rate(c.OUTPUT_TOKENS, s.pool)),
        record(n.INTER_TOKEN_MEAN, mean(c.INTER_TOKEN)),
        record(
            n.PER_TOKEN_MEAN,
            f"{block(per_token)} < {n.INTER_TOKEN_MEAN}\nor {n.INTER_TOKEN_MEAN}",
            "Per token, not per step: under speculative decoding a step gives several.",
        ),
        record(n.OUTCOME_RATE, s.rate(c.REQUESTS, (*s.pool, "outcome"))),
    ]


def quantiles(s: Grouping) -> list[Rule]:
    return [
        record(n.TTFT_BUCKETS, s.rate(f"{c.FIRST_TOKEN}_bucket", (*s.pool, "le"))),
        *(
            # With no request the quantile is NaN, which the comparison drops.
            record(n.TTFT_QUANTILE, f"histogram_quantile({q}, {n.TTFT_BUCKETS}) >= 0", quantile=q)
            for q in QUANTILES
        ),
    ]
