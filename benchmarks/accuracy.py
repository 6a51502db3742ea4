"""How near the truth the product comes on real vLLM captures, beside plain PromQL."""

from statistics import mean, median

from benchmarks.tables import ms, table
from harness import scores
from harness.captures import CAPTURES, RIG_CAPTURES, captures_in


def verdict(score):
    right = score.verdict == score.true_verdict and score.is_budget_judged_rightly
    return score.verdict if right else f"WRONG: {score.verdict}"


def split_row(capture):
    score, windows = scores.from_metrics(capture), list(scores.windows(capture))
    return {
        "Capture": capture.name,
        "Requests": f"{score.requests}/{score.true_requests}",
        "Mean TTFT": ms(score.ttft, 0),
        "Worst phase error": ms(score.worst_error),
        "Allowed": ms(score.allowed_error),
        "Verdict": verdict(score),
        "Overhead error in 10 s windows": ms(mean(abs(w[0]["overhead"] - w[1]) for w in windows)),
        "PromQL's": ms(mean(abs(w[2] - w[1]) for w in windows)),
        "Lowest overhead": ms(min(w[0]["overhead"] for w in windows)),
        "PromQL's lowest": ms(min(w[2] for w in windows)),
    }


def records_row(capture):
    score, tail_error, exact = scores.with_records(capture)
    return {
        "Capture": capture.name,
        "Counted / exact / completed": f"{score.requests} / {exact} / {score.true_requests}",
        "Worst phase error": ms(score.worst_error, 3),
        "In the tail": ms(tail_error, 3),
        "Verdict": verdict(score),
    }


def tail_row(capture):
    score = scores.tail_from_metrics(capture)
    return {
        "Capture": capture.name,
        "Tail share, points": f"{score.share_points:.1f}",
        "Over budget, points": f"{score.over_points:+.1f}",
        "Its bounds, %": "{:.0f} to {:.0f}".format(*score.bounds),
        "p95, %": f"{score.p95_percent:+.1f}",
        "`histogram_quantile`, %": f"{score.promql_p95_percent:+.0f}",
    }


def rate_row(captures, times):
    found = [scores.tail_at_rate(capture, times) for capture in captures]

    def spread(values):
        values = [abs(value) for value in values]
        return f"{median(values):.1f} / {max(values):.1f}"

    return {
        "Rate": f"{times}x",
        "Tail share, points": spread(s.share_points for s in found),
        "Over budget, points": spread(s.over_points for s in found),
        "Width of its bounds": spread(s.bounds[1] - s.bounds[0] for s in found),
        "Both within their bounds": f"{sum(s.bounds_hold for s in found)}/{len(found)}",
        "Right phase": f"{sum(s.is_verdict_right for s in found)}/{len(found)}",
        "p95, %": spread(s.p95_percent for s in found),
        "`histogram_quantile`, %": spread(s.promql_p95_percent for s in found),
    }


def main():
    captures = captures_in(CAPTURES) + captures_in(RIG_CAPTURES)
    if not captures:
        print(f"No captures in {CAPTURES}. `make test-vllm` records some.")
        return
    table("The split, from /metrics alone (ms)", map(split_row, captures))
    table("With records (ms)", map(records_row, captures))
    table("The tail without records: error against the truth", map(tail_row, captures))
    rows = (rate_row(captures, times) for times in (1, 10, 100))
    table("The same at higher rates: median / worst error over the captures", rows)


if __name__ == "__main__":
    main()
