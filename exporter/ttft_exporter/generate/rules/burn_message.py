"""What the burn alert says. The phase is looked up as it is sent, so it can change midway."""

from ttft_exporter.diagnosis.advice import PHASE_ADVICE, QUEUE_WITH_TRANSFER, Cause
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import AS_PERCENT, END, MODEL, PERCENT, lookup, matchers
from ttft_exporter.generate.rules.promql import Grouping
from ttft_exporter.model.phases import Phase

_CAUSES = {
    Cause.KV_CACHE_FULL: (
        "the KV cache is full. Add replicas or KV memory, or shorten contexts; more slots will "
        "not help."
    ),
    Cause.LONG_STEPS: (
        "long prompts fill the engine's steps. Send them elsewhere, shorten them, or add replicas."
    ),
    Cause.SLOTS_FULL: (
        "every slot is taken and the KV cache has room. Raise the engine's limit on running "
        "requests, or add replicas."
    ),
}


def phase(s: Grouping) -> str:
    return _finding(s) + "{{ $phase }}"


def cause(s: Grouping) -> str:
    return _finding(s) + "{{ $cause }}"


def description(s: Grouping) -> str:
    budget = lookup(n.BUDGET + "{%s}", "$judged") + " {{ value . | humanizeDuration }}" + END
    whose = _choice(
        "$labels.vantage", {"client": "probes", "gateway": "requests at the gateway"}, "requests"
    )
    wait = (
        lookup(n.QUEUE_WAIT + "{%s}", "$pool")
        + ", for about {{ value . | humanizeDuration }}"
        + END
    )
    # The alert's value is the share over budget, or 0 when only the backlog shows the incident.
    headline = (
        f"{{{{ if gt $value 1e-6 }}}}at least {PERCENT} of {whose} are over the\n"
        f"{{{{- else }}}}requests are queueing\n{wait}, beyond the{{{{ end }}}}\n"
        f"{budget} TTFT budget."
    )
    share = lookup(n.OVERRUN_SHARE + "{phase=%q,%s}", "$phase", "$judged")
    share += " {{ value . | " + AS_PERCENT + " }} of" + END
    evidence = _choice(
        "$basis",
        {
            "overrun": f"\n{share}" + " the overrun is {{ $phase }}",
            "backlog": " The wait in the queue alone breaks it, so the phase is queue",
            "mean": " Most of the mean TTFT is {{ $phase }}",
        },
    )
    advice = _choice("$phase", {str(phase): f". {text}" for phase, text in PHASE_ADVICE.items()})
    decode = f'and (eq $phase "{Phase.QUEUE}") (eq $labels.serving_role "decode")'
    remedy = _choice(
        "$cause",
        {str(cause): f"; {text}" for cause, text in _CAUSES.items()},
        f"\n{{{{- if {decode} }}}}. {QUEUE_WITH_TRANSFER}\n{{{{- else }}}}{advice}{{{{ end }}}}",
    )
    return (
        f"{_finding(s)}{MODEL}: {headline}\n"
        f"{{{{- if $phase }}}}{evidence}{remedy}\n"
        "{{- else }} No phase is named: what is seen from here does not split this time.{{ end }}"
    )


def _finding(s: Grouping) -> str:
    """Sets $phase, $basis and $cause, each empty when unknown."""
    of_queue = f'and (eq $phase "{Phase.QUEUE}") (eq $labels.vantage "engine")'
    return (
        matchers("pool", s.pool)
        + matchers("judged", s.judged)
        + '{{- $phase := "" }}{{ $basis := "" }}{{ $cause := "" }}\n'
        + lookup(n.GUILTY + "{%s}", "$judged")
        + f'{{{{ $phase = label "phase" . }}}}{{{{ $basis = label "basis" . }}}}{END}\n'
        + f"{{{{- if {of_queue} }}}}\n"
        + lookup(n.QUEUE_CAUSE + "{%s}", "$pool")
        + f'{{{{ $cause = label "cause" . }}}}{END}{{{{ end -}}}}\n'
    )


def _choice(variable: str, texts: dict[str, str], otherwise: str = "") -> str:
    cases = "\n{{- else ".join(
        f'if eq {variable} "{key}" }}}}{text}' for key, text in texts.items()
    )
    return f"{{{{ {cases}\n{{{{- else }}}}{otherwise}{{{{ end }}}}"
