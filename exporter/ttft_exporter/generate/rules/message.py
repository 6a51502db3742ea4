"""What the burn alert says. Its facts are looked up as it is sent, so they can change midway."""

from ttft_exporter.diagnosis.advice import (
    ONE_REPLICA,
    OVERRUN,
    PHASE_ADVICE,
    PLACES,
    QUEUE_WITH_TRANSFER,
)
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules import words
from ttft_exporter.generate.rules.alert import (
    AS_PERCENT,
    END,
    FOUND_REPLICA,
    FOUND_REPLICA_ID,
    MODEL,
    REPLICAS_NAMED,
    choice,
    found,
    listed,
    lookup,
    matchers,
)
from ttft_exporter.generate.rules.capacity import sizing
from ttft_exporter.generate.rules.promql import Grouping
from ttft_exporter.model.phases import Phase

_UNSPLIT = "No phase is named, because these metrics do not split TTFT into phases."
_VERDICT = f'{n.VERDICT}{{phase!="{Phase.UNATTRIBUTED}",%s}}'


def fields(s: Grouping) -> dict[str, str]:
    """For programs. Each is what `explain --json` gives, and empty when unknown."""
    judged = matchers("judged", s.judged)
    return {
        "phase": judged + lookup(_VERDICT, "$judged") + '{{ label "phase" . }}' + END,
        "cause": judged + lookup(_VERDICT, "$judged") + '{{ label "cause" . }}' + END,
        "replica": judged + _blamed(FOUND_REPLICA_ID),
        "window": "5m",
    }


def summary(s: Grouping) -> str:
    """It never says "is": Alertmanager can send a line minutes after it was written."""
    finding = (
        ': {{ label "phase" . }}{{ with label "cause" . }} ('
        + choice(".", words.CAUSES, "{{ . }}")
        + "){{ end }}"
        '{{ if match "phase" (label "doubt" .) }}, probably{{ end }}'
    )
    return (
        matchers("judged", s.judged)
        + f"TTFT {{{{ if {_is_ongoing()} }}}}over budget"
        + "{{ else }}was over budget{{ end }}\n"
        + lookup(_VERDICT, "$judged")
        + f"{finding}{END}."
    )


def description(s: Grouping, hold_minutes: int) -> str:
    whose = choice(
        "$labels.vantage", {"client": "probes", "gateway": "requests at the gateway"}, "requests"
    )
    over = (
        " About"
        + f" {{{{ value . | {AS_PERCENT} }}}} of {whose} missed the"
        + _fact(n.BUDGET, " {{ value . | humanizeDuration }}")
        + " TTFT budget in the last 5 minutes"
        + _fact(n.breach_ratio("1m"), f", and {{{{ value . | {AS_PERCENT} }}}} in the last minute")
        + _fact(n.ALLOWED, f"; the target allows {{{{ value . | {AS_PERCENT} }}}}")
        + "."
    )
    queueing = (
        lookup(f"{n.BACKLOG}{{%s}} and ignoring (budget, vantage) {n.LONG_QUEUE}", "$pool")
        + " The wait in the queue was longer than the budget, with"
        + ' {{ value . | printf "%.0f" }} requests waiting.'
        + END
    )
    ended = (
        f"\n{{{{- if not {_is_ongoing()} }}}} It has ended, or the sidecars cannot be scraped; "
        f"this alert resolves within {hold_minutes} minutes.{{{{ end }}}}"
    )
    where = _blamed(FOUND_REPLICA)
    blamed = f"\n{{{{- if $blamed }}}} The slow requests are mostly on {where}.{{{{ end }}}}"
    return (
        matchers("pool", s.pool)
        + matchers("judged", s.judged)
        + f"{{{{- $blamed := query (printf `{n.BLAMED_REPLICAS}{{%s}}` $judged) -}}}}\n"
        + f"{MODEL}:\n{lookup(n.breach_ratio('5m') + '{%s} > 0', '$judged')}{over}{END}\n"
        + f"{queueing}{ended}{blamed}\n{_finding(s)}"
    )


def _finding(s: Grouping) -> str:
    decode = f'and (eq $phase "{Phase.QUEUE}") (eq $labels.serving_role "decode")'
    usual = choice("$phase", {str(phase): text for phase, text in PHASE_ADVICE.items()})
    share = lookup(n.OVERRUN_SHARE + "{phase=%q,%s}", "$phase", "$judged")
    share += f'{{{{ $share = printf "%s of {OVERRUN}" (value . | {AS_PERCENT}) }}}}{END}'
    doubt = (
        '\n{{- with label "doubt" . }} The histogram buckets of the engine are too coarse to be '
        "sure of the "
        '{{ reReplaceAll "," " or the " . | reReplaceAll "budget" "share" }}; `ttft check` gives '
        "the flag that settles it.{{ end }}"
    )
    return (
        f"{{{{- with query (printf `{n.VERDICT}{{%s}}` $judged) }}}}{{{{ with first . }}}}"
        '{{ $phase := label "phase" . }}\n'
        f'{{{{- if eq $phase "{Phase.UNATTRIBUTED}" }}}} {_UNSPLIT}\n'
        '{{- else }}{{ $share := "The most time" }}\n'
        f'{{{{- if eq (label "basis" .) "overrun" }}}}{share}{{{{ end }}}}'
        f" {{{{ $share }}}} was spent {choice('$phase', PLACES, 'in {{ $phase }}')}.{{{{ end }}}}\n"
        f'{{{{- if and $blamed (not (label "cause" .)) }}}} {ONE_REPLICA}\n'
        f'{{{{- else if label "advice" . }}}} {found("advice")}\n'
        f"{{{{- else if {decode} }}}} {QUEUE_WITH_TRANSFER}\n"
        f'{{{{- else if ne $phase "{Phase.UNATTRIBUTED}" }}}} {usual}{{{{ end }}}}\n'
        f'{{{{- if and (eq $phase "{Phase.QUEUE}") (not $blamed) }}}}\n{sizing()}{{{{ end }}}}'
        f"{doubt}"
        f"{{{{ end }}}}\n{{{{- else }}}} {_UNSPLIT}{{{{ end }}}}"
    )


def _is_ongoing() -> str:
    """Probes come a minute apart, so the last share that there is counts."""
    breaches = f"last_over_time({n.breach_ratio('1m')}{{%[1]s}}[75s]) > {n.ALLOWED}"
    return f"(query (printf `{breaches} or {n.LONG_QUEUE}{{%[1]s}} > {n.PAGE_AT}` $judged))"


def _fact(series: str, text: str) -> str:
    return f"\n{lookup(f'last_over_time({series}{{%s}}[1m])', '$judged')}{text}{END}"


def _blamed(name: str) -> str:
    worst = f"sort_desc(topk({REPLICAS_NAMED}, {n.BLAMED_REPLICAS}{{%s}}))"
    return listed(f"query (printf `{worst}` $judged)", name)
