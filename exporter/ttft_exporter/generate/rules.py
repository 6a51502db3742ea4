"""The burn alert and the recording rules under it."""

import re
from typing import Any, NamedTuple

from ttft_exporter import catalogue as c
from ttft_exporter.attribution.verdict import PHASE_ADVICE

GROUP = ("cluster", "namespace", "model_name", "serving_role", "budget", "vantage")
MIN_BREACHES = 10  # so that a few slow requests on a quiet night page nobody

ALLOWED = "model:ttft_budget_allowed_breaches:ratio"
BUDGET = "model:ttft_budget_seconds:max"
OVERRUN = "model:ttft_budget_overrun_seconds:rate5m"


class Burn(NamedTuple):
    long: str
    short: str
    factor: float


BURNS = (Burn("1h", "5m", 14.4), Burn("6h", "30m", 6))
_BY = f"by ({', '.join(GROUP)})"


def budget_rules() -> dict[str, Any]:
    windows = [window for burn in BURNS for window in (burn.short, burn.long)]
    recorded = {
        ALLOWED: _per_model(f"(1 - {c.BUDGET_TARGET})"),
        BUDGET: _per_model(c.BUDGET.name),
        **{_breach_ratio(window): _breach_ratio_query(window) for window in windows},
        OVERRUN: f"sum by ({', '.join(GROUP)}, phase) (rate({c.OVERRUN}[5m]))",
    }
    alert = {
        "alert": "TTFTBudgetBurn",
        "expr": "\nor\n".join(map(_burning, BURNS)),
        "for": "2m",
        "labels": {"severity": "critical"},
        "annotations": {
            "summary": "Too many requests are over the TTFT budget.",
            "description": _description(),
        },
    }
    rules = [*({"record": name, "expr": query} for name, query in recorded.items()), alert]
    return {"groups": [{"name": "ttft-budget", "rules": rules}]}


def _per_model(budget_gauge: str) -> str:
    """Each sidecar's own budget, put on the models that it judges. In a rollout the looser wins."""
    extra = ", ".join(label for label in c.BUDGET_REQUESTS.labels if label not in c.BUDGET.labels)
    joined = f"0 * {c.BUDGET_REQUESTS}\n  + ignoring ({extra}) group_left ()\n  {budget_gauge}"
    return f"max {_BY} (\n  {joined}\n)"


def _breach_ratio(window: str) -> str:
    return f"model:ttft_budget_certain_breaches_per_requests:ratio_rate{window}"


def _breach_ratio_query(window: str) -> str:
    breaches = f"sum {_BY} (rate({c.CERTAIN_BREACHES}[{window}]))"
    return f"{breaches}\n/\n(sum {_BY} (rate({c.BUDGET_REQUESTS}[{window}])) > 0)"


def _burning(burn: Burn) -> str:
    # At a low target the factor alone would ask for over 100%, so halfway to 100% also counts.
    def over(window: str) -> str:
        ratio = _breach_ratio(window)
        limits = (f"{burn.factor:g} * {ALLOWED}", f"(1 + {ALLOWED}) / 2")
        return "(\n    " + "\n    or ".join(f"{ratio} > {limit}" for limit in limits) + "\n  )"

    enough = f"sum {_BY} (increase({c.CERTAIN_BREACHES}[{burn.long}])) >= {MIN_BREACHES}"
    return f"(\n  {over(burn.short)}\n  and {over(burn.long)}\n  and {enough}\n)"


# A Go template. %q quotes a label's value, so that a model's name stays text inside a query.
_DESCRIPTION = """\
{{- $of := printf "{<matchers>}" <values> -}}
{{- $overrun := printf "<overrun>%s" $of -}}
{{- $whole := printf "ignoring (phase) group_left () sum without (phase) (%s)" $overrun -}}
{{ $labels.model_name }}: at least {{ $value | humanizePercentage }} of requests are over the
{{- with query (printf "<budget>%s" $of) }} {{ . | first | value | humanizeDuration }}
{{- end }} TTFT budget.
{{- with query (printf "topk(1, %s > 0) / %s" $overrun $whole) }}
{{- $phase := . | first | label "phase" }}
{{- if eq $phase "unattributed" }} The engine does not say where the time goes.
{{- else }} {{ . | first | value | humanizePercentage }} of the overrun is {{ $phase }}.{{ end }}
<advice>
{{- else }} No slow request has finished in 5 minutes, so no phase is named.{{ end }}"""


def _description() -> str:
    blanks = {
        "matchers": ",".join(f"{label}=%q" for label in GROUP),
        "values": " ".join(f"$labels.{label}" for label in GROUP),
        "overrun": OVERRUN,
        "budget": BUDGET,
        "advice": "\n".join(
            '{{- if eq $phase "' + phase + '" }} ' + advice + "{{ end }}"
            for phase, advice in PHASE_ADVICE.items()
        ),
    }
    return re.sub(r"<(\w+)>", lambda blank: blanks[blank[1]], _DESCRIPTION)
