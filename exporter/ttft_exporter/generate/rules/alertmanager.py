"""Routing, grouping and inhibition, so that one incident pages once; and the message.

The chart makes its AlertmanagerConfigs of the two files that are written from here.
"""

from collections.abc import Sequence
from typing import Any

from ttft_exporter.generate.rules.alert import BURN, CRITICAL, HEADROOM_LOW, NO_REPLICA, STALLED
from ttft_exporter.generate.rules.promql import Grouping

TEMPLATE_FILE = "ttft.tmpl"
PAGER, TICKETS = "ttft-page", "ttft-ticket"
# They repeat a paging alert. Warnings of a possible cause, such as a hot GPU, are still sent.
_SYMPTOMS = (
    "TTFTBudgetSlowBurn",
    "TTFTPhaseOverBudget",
    "TTFTRequestsFailing",
    "TTFTProbeFailing",
    HEADROOM_LOW,
)


def routing(s: Grouping) -> dict[str, Any]:
    def inhibit(
        source: list[str], target: list[str], equal: Sequence[str] = s.model
    ) -> dict[str, Any]:
        return {"source_matchers": source, "target_matchers": target, "equal": list(equal)}

    def burn(vantages: str) -> list[str]:
        return [*_named([BURN]), f'vantage=~"{vantages}"']

    # A probe's `namespace` is where its prober runs, which says nothing of the engine's.
    anywhere = [label for label in s.model if label != "namespace"]
    inside = [*_named([NO_REPLICA, STALLED, BURN]), 'vantage!="client"']
    ours = 'alertname=~"TTFT.+"'
    paging = {
        "matchers": [ours, f'severity="{CRITICAL}"'],
        "receiver": PAGER,
        # Not by alertname: all of a model's paging alerts are one incident.
        "group_by": list(s.model),
        "group_wait": "15s",
        "group_interval": "2m",
        "repeat_interval": "4h",
    }
    tickets = {
        "matchers": [ours],
        "receiver": TICKETS,
        "group_by": ["alertname", *s.model],
        "group_wait": "2m",
        "group_interval": "30m",
        "repeat_interval": "1d",
    }
    return {
        "templates": [TEMPLATE_FILE],
        "route": {"receiver": TICKETS, "routes": [paging, tickets]},
        "inhibit_rules": [
            inhibit(_named([NO_REPLICA]), _named([STALLED, BURN, "TTFTSidecarBlind"])),
            inhibit(_named([STALLED]), _named([BURN])),
            # What is slow at the engine is slow from further out too.
            inhibit(burn("engine"), burn("gateway")),
            inhibit(inside, [*_named([BURN, "TTFTBudgetSlowBurn"]), 'vantage="client"'], anywhere),
            inhibit(inside, _named(["TTFTProbeFailing"]), anywhere),
            inhibit(_named([NO_REPLICA, STALLED, BURN]), _named(_SYMPTOMS)),
        ],
        "receivers": [{"name": PAGER}, {"name": TICKETS}],
    }


def _named(alerts: Sequence[str]) -> list[str]:
    return [f'alertname=~"{"|".join(alerts)}"']


def template(s: Grouping) -> str:
    """What alerts bring is made plain: it may hold a model's name, which can be any text."""
    plain = r" | reReplaceAll `[\pC\p{Zl}\p{Zp}]+` ` `"  # control characters and line breaks
    # Slack reads <, > and & as markup.
    escaped = ' | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;"'
    place = "".join(
        f"{{{{ with .GroupLabels.{x} }}}} [{{{{ .<safe> }}}}]{{{{ end }}}}" for x in s.place
    )
    form = _TEMPLATE.replace("<place>", place)
    return "".join(
        form.replace("<name>", name).replace("<safe>", safe)
        for name, safe in (("ttft", plain), ("ttft.slack", plain + escaped))
    )


_TEMPLATE = """\

{{ define "<name>.title" -}}
{{ if eq .Status "resolved" }}Resolved: {{ end -}}
{{ with .GroupLabels.model_name }}{{ .<safe> }}: {{ end -}}
{{ (index (or .Alerts.Firing .Alerts) 0).Annotations.summary<safe> }}<place>
{{- end }}

{{ define "<name>.text" -}}
{{ range $index, $_ := .Alerts.Firing }}{{ if lt $index 5 -}}
{{ .Annotations.description<safe> }}
{{ else if eq $index 5 }}And more.
{{ end }}{{ end -}}
{{ with .Alerts.Firing }}{{ with (index . 0).Annotations -}}
{{ if not .phase }}{{ .action }}
{{ end -}}
Runbook: {{ or .runbook_url .runbook }}
{{- with .dashboard_url }}
Dashboard: {{ . }}{{ end }}
{{- end }}{{ else }}No longer firing.{{ end }}
{{- end }}
"""
