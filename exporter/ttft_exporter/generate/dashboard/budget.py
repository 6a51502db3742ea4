"""TTFT budget: where a paging alert's link leads."""

from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import causes, frame, headline, selection, styles, verdicts
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard.causes import HEIGHT, NO_PROBE
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, graph, heatmap
from ttft_exporter.generate.dashboard.scopes import ModelScope
from ttft_exporter.model.phases import Phase

# Each area has the colour of its best-known phase.
_AREA_LOOKS = {
    "waiting": styles.PHASES[Phase.QUEUE],
    "computing": styles.PHASES[Phase.PREFILL],
    "streaming": styles.PHASES[Phase.DELIVERY],
}


def build(monitoring: Monitoring) -> dict[str, Any]:
    models = ModelScope(monitoring, one_role=True, one_model=True)
    rows = [
        headline.first_screen(models),
        _over_time(models),
        causes.queue(models, collapsed=True),
        causes.prefill(models, collapsed=True),
        causes.decode(models, collapsed=True),
        _outside(models),
        _failures(models),
    ]
    variables = [*selection.place_and_model(models), *selection.focus(models)]
    question = "Is time to first token within budget, and if not, which phase is guilty?"
    return frame.assemble(frame.BUDGET, question, models, variables, rows)


def _over_time(models: ModelScope) -> Row:
    empty = causes.unreported(models)
    phases = causes.stack(
        models,
        {phase.value: q.time_in(models, phase) for phase in Phase},
        "Mean TTFT by phase (estimate)",
        "Phases outside the engine are a probe's or a gateway's, added to the engine's.",
        width=2,
    )
    areas = graph(
        About(
            "Waiting, computing, streaming (estimate)",
            "The same mean, up to the first token, in three areas; unattributed time is in none. "
            "Bad: waiting grows, which a faster GPU may not mend.",
            "s",
            empty,
        ),
        q.areas(models),
        _AREA_LOOKS,
        stacked=True,
    )
    breaches = graph(
        About(
            "Requests over budget (estimate)",
            "For the budget with the largest share, from each vantage. Bad: above the "
            "dashed line, the share that is allowed.",
            "percentunit",
            empty,
        ),
        {
            "{{vantage}}": verdicts.over_by_vantage(models),
            "allowed": models.limit(c.BUDGET_TARGET),
        },
        {"allowed": styles.LIMIT},
    )
    spread = heatmap(
        About(
            "TTFT of every request (estimate)",
            "Requests by TTFT. With records, and exemplars on in Prometheus, each dot leads to a "
            "trace. Bad: a second band above the usual one: one replica, or one kind of prompt.",
            "s",
            empty,
        ),
        models.per("le").rate(c.FIRST_TOKEN, suffix="_bucket"),
        verdicts.exemplars(models),
    )
    lines = [Line(8, [phases, areas]), Line(8, [breaches, causes.quantiles(models), spread])]
    return Row("Since when? ${shown}", lines)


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
