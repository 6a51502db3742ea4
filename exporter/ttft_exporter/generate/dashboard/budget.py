"""TTFT budget: where a paging alert's link leads."""

from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import (
    capacity,
    causes,
    frame,
    headline,
    rollout,
    selection,
    styles,
    verdicts,
)
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard.causes import HEIGHT, NO_PROBE
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, graph, heatmap
from ttft_exporter.generate.dashboard.scopes import ModelScope, ReplicaScope
from ttft_exporter.model.phases import Phase


def build(monitoring: Monitoring) -> dict[str, Any]:
    models = ModelScope(monitoring, one_role=True, one_model=True)
    rows = [
        headline.first_screen(models),
        _over_time(models),
        capacity.row(models),
        rollout.row(monitoring),
        causes.queue(models, collapsed=True),
        causes.prefill(models, collapsed=True),
        causes.decode(models, collapsed=True),
        _outside(models),
        _failures(models),
        _requests(monitoring),
    ]
    variables = [*selection.place_and_model(models), *selection.focus(models)]
    variables.append(rollout.variable(monitoring))
    question = "Is time to first token within budget, and if not, why, and what should change?"
    return frame.assemble(frame.BUDGET, question, models, variables, rows)


def _over_time(models: ModelScope) -> Row:
    phases = causes.stack(
        models,
        {phase.value: q.time_in(models, phase) for phase in Phase},
        "Mean TTFT by phase (estimate)",
        "Phases outside the engine come from a probe or a gateway, and are added to the engine's.",
    )
    breaches = graph(
        About(
            "Requests over budget (estimate)",
            "The share over 5 minutes, as the engine, a gateway and a probe (client) see it. Of "
            "several budgets, the highest is drawn. Bad: above the dashed line.",
            "percentunit",
            causes.UNREPORTED,
        ),
        {
            "{{vantage}}": verdicts.over_by_vantage(models),
            "target allows": models.limit(c.BUDGET_TARGET),
        },
        {"target allows": styles.LIMIT},
    )
    return Row("Since when? ${shown}", [Line(8, [breaches, phases, causes.quantiles(models)])])


def _requests(monitoring: Monitoring) -> Row:
    """Exemplars hang on the replicas' own buckets, so this row reads those."""
    replicas = ReplicaScope(monitoring, ("le",), shown_model=True)
    spread = heatmap(
        About(
            "Requests by TTFT (estimate)",
            "With per-request records, and exemplars on in Prometheus, each dot leads to a trace. "
            "Bad: a second band above the usual one, which is one replica or one kind of prompt.",
            "s",
            causes.UNREPORTED,
        ),
        replicas.rate(c.FIRST_TOKEN, suffix="_bucket"),
    )
    return Row("Traces: which requests were slow?", [Line(8, [spread])], collapsed=True)


def _outside(models: ModelScope) -> Row:
    symptoms = {
        Phase.NETWORK: "DNS, connect, TLS and one round trip. Bad: one location rises alone.",
        Phase.GATEWAY: "Auth, rate limits, routing and the gateway's queue; a probe needs "
        "`direct` to see it. Bad: every location rises while the engine stays fast.",
        Phase.DELIVERY: "From the first token to its first byte at the client. Bad: seconds: a "
        "proxy is holding the stream back.",
    }
    panels = [
        graph(
            About(f"{phase.capitalize()} by location", symptom, "s", NO_PROBE),
            {"probe {{origin}}": q.probe_time_by_origin(models, phase)},
        )
        for phase, symptom in symptoms.items()
    ]
    return Row("Outside the engine: is it the path?", [Line(HEIGHT, panels)], collapsed=True)


def _failures(models: ModelScope) -> Row:
    probes = graph(
        About(
            "Failed at the client",
            "The share of probes, timeouts included. Bad: any while the engine shows none: look "
            "at the gateway.",
            "percentunit",
            NO_PROBE,
        ),
        {"{{outcome}}": q.failures(models, c.PROBE_REQUESTS)},
    )
    line = Line(HEIGHT, [*causes.traffic(models), probes])
    return Row("Errors and timeouts: who got no token at all?", [line], collapsed=True)
