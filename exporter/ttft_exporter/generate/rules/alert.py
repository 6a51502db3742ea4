"""What every alert has, and the pieces of its Go templates that Prometheus and vmalert share."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

from ttft_exporter.generate.rules.promql import Grouping, Rule

RUNBOOKS = "alerts/runbooks.md"
CRITICAL, WARNING = "critical", "warning"
BURN, STALLED, NO_REPLICA = "TTFTBudgetBurn", "TTFTEngineStalled", "TTFTNoReadyReplica"
HEADROOM_LOW = "TTFTHeadroomLow"
AS_PERCENT = 'printf "%.2g" | humanizePercentage'
PERCENT = "{{ $value | " + AS_PERCENT + " }}"
DURATION = "{{ $value | humanizeDuration }}"
HOW_MANY_ARE = '{{ value . | printf "%.0f" }} {{ if eq (value .) 1.0 }}is{{ else }}are{{ end }}'
# Other people's text must not break a line or drive a terminal.
PLAIN = r'reReplaceAll `\pC+` " "'

REPLICAS_NAMED = 5


def printed(value: str) -> str:
    return f"{{{{ {value} | {PLAIN} }}}}"


def plain(*labels: str, otherwise: str = "") -> str:
    """The first of these labels that the alert has."""
    choices = " ".join(f"$labels.{label}" for label in labels)
    return printed(f'or {choices} "{otherwise}"')


def found(label: str) -> str:
    """A label of the series that a template's own query found."""
    return printed(f'label "{label}" .')


def listed(series: str, name: str) -> str:
    return "{{ range $index, $_ := " + series + " }}{{ if $index }}, {{ end }}" + name + "{{ end }}"


def choice(variable: str, texts: dict[str, str], otherwise: str = "") -> str:
    cases = "\n{{- else ".join(
        f'if eq {variable} "{key}" }}}}{text}' for key, text in texts.items()
    )
    return f"{{{{ {cases}\n{{{{- else }}}}{otherwise}{{{{ end }}}}"


MODEL = (
    plain("model_name", otherwise="An unnamed model")
    + '{{ with $labels.serving_role }}{{ if ne . "both" }} ({{ . }} pool){{ end }}{{ end }}'
)
SIDECAR = plain("pod", "instance")
REPLICA = f"{plain('target')} at {SIDECAR}"
FOUND_REPLICA = found("target") + " at " + printed('or (label "pod" .) (label "instance" .)')
FOUND_REPLICA_ID = f"{found('instance')}/{found('target')}"  # as `explain --json` names it
_VARIABLES = {"model_name": "model", "serving_role": "role"}


@dataclass(frozen=True, slots=True)
class Alert:
    name: str
    query: str
    lasting: str
    summary: str
    description: str
    dashboard: str = "ttft-budget"
    more: Mapping[str, str] = field(default_factory=dict)
    comment: str = ""

    def rule(self, s: Grouping, severity: str) -> Rule:
        annotations = {"summary": self.summary, "description": self.description, **self.more}
        # No address is known by default, so the alert itself says what to do and where to read.
        anchor = self.name.lower()
        annotations |= {"action": first_steps()[self.name], "runbook": f"{RUNBOOKS}#{anchor}"}
        if s.monitoring.runbook_url:
            annotations["runbook_url"] = f"{s.monitoring.runbook_url}#{anchor}"
        if s.monitoring.grafana_url:
            annotations["dashboard_url"] = self._dashboard_url(s)
        fields: dict[str, object] = {"alert": self.name, "expr": self.query, "for": self.lasting}
        fields |= {"labels": {"severity": severity}, "annotations": annotations}
        return Rule(fields, self.comment)

    def _dashboard_url(self, s: Grouping) -> str:
        labels = (*s.judged, *(("instance", "target") if self.dashboard == "ttft-replica" else ()))
        variables = "".join(
            f"{{{{ with $labels.{x} }}}}&var-{_VARIABLES.get(x, x)}=" + "{{ urlquery . }}{{ end }}"
            for x in labels
        )
        return f"{s.monitoring.grafana_url}/d/{self.dashboard}?from=now-1h{variables}"


def firing(name: str, *matchers: str) -> str:
    """For an alert that stays on while it is fading: vmalert has no `keep_firing_for`."""
    return "ALERTS{" + ", ".join((f'alertname="{name}"', 'alertstate="firing"', *matchers)) + "}"


def matchers(variable: str, labels: Iterable[str]) -> str:
    """Sets a variable to the alert's labels. %q keeps a model's name text inside a query."""
    pattern = ",".join(f"{label}=%q" for label in labels)
    # Where a label is missing, vmalert gives nil for $labels.name, but "" for this.
    values = " ".join(f'(index $labels "{label}")' for label in labels)
    return f'{{{{- ${variable} := printf "{pattern}" {values} -}}}}\n'


def lookup(query: str, *arguments: str) -> str:
    """Opens a block in which `.` is the first series of a query that has %s for each argument."""
    return f"{{{{- with query (printf `{query}` {' '.join(arguments)}) }}}}{{{{ with first . }}}}"


END = "{{ end }}{{ end }}"


def runbooks() -> str:
    return resources.files(__package__).joinpath("runbooks.md").read_text(encoding="utf-8")


@cache
def first_steps() -> dict[str, str]:
    steps = re.findall(r"^## (\w+)$.*?^\*\*Do first\.\*\* (.*?)\n\n", runbooks(), re.M | re.S)
    return {name: " ".join(text.split()) for name, text in steps}
