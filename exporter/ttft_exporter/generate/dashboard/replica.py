"""TTFT replica: one engine, its GPUs and its sidecar. It needs no recording rule."""

from typing import Any

from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import causes, frame, selection, styles
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard import replica_queries as r
from ttft_exporter.generate.dashboard.causes import HEIGHT, NO_RECORDS
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, Panel, graph, tile
from ttft_exporter.generate.dashboard.scopes import ModelScope, ReplicaScope
from ttft_exporter.generate.dashboard.styles import BAD, GREY, NEUTRAL
from ttft_exporter.model.phases import Phase

_NO_REPLICA = "Is a replica selected, and is its sidecar scraped?"
_NO_GPU = "No GPU is known to be this engine's, or it lacks this reading. Run ttft check."


def build(monitoring: Monitoring) -> dict[str, Any]:
    models, one = ModelScope(monitoring), ReplicaScope(monitoring, just_one=True)
    phases = {phase.value: q.engine_time(one, phase) for phase in q.INSIDE}
    stack = causes.stack(one, phases, "Mean TTFT by phase", "The phases add up to its TTFT.")
    rows = [
        Row("", [Line(4, _headline(one)), Line(8, [stack, causes.quantiles(one), _tails(one)])]),
        causes.queue(one, collapsed=False),
        causes.prefill(one, collapsed=True),
        causes.decode(one, collapsed=True),
        Row("Errors: who got no token at all?", [Line(HEIGHT, causes.traffic(one))], True),
        Row("GPUs: is the hardware holding it back?", _gpus(one)),
        Row("The sidecar: can these figures be trusted?", [Line(HEIGHT, _sidecar(one))]),
    ]
    variables = [*selection.place_and_model(models), *selection.replica(ReplicaScope(monitoring))]
    question = "Why is this one engine slow to its first token?"
    return frame.assemble(frame.REPLICA, question, models, variables, rows)


def _headline(one: ReplicaScope) -> list[Panel]:
    state = tile(
        About(
            "State, and time in each",
            "The share of the time range. Bad: stalled (requests are in it and no token comes), "
            "down, or unreadable (it answers, but not with metrics).",
            "percentunit",
            _NO_REPLICA,
        ),
        r.states_over_range(one),
        {f"/^{name}.*/": look for name, look in styles.STATES.items()},
        look={**styles.coloured(GREY), "decimals": 0},
        filled=True,
    )
    whole = one.over_range()
    over = tile(
        About(
            "Requests over budget in the time range",
            "The true share lies between the two bounds, which meet with per-request "
            "records. Bad: above the model's other replicas.",
            "percentunit",
            "No requests",
        ),
        {
            name: q.per(whole, breaches, c.BUDGET_REQUESTS, q.ENGINE)
            for name, breaches in (
                ("estimate", c.BREACHES),
                ("at least", c.CERTAIN_BREACHES),
                ("at most", c.POSSIBLE_BREACHES),
            )
        },
        look={**styles.coloured(NEUTRAL), "decimals": 1},
    )
    sidecar = tile(
        About(
            "Sidecar",
            "Its config and optional sources. Bad: failing; its log says why.",
            "none",
            _NO_REPLICA,
        ),
        {
            "config": f"min({one.select(c.CONFIG_OK)})",
            "{{source}}": f"min by (source) ({one.select(c.SOURCE_UP)})",
        },
        look={**styles.coloured(NEUTRAL), **styles.worded({0: ("failing", BAD), 1: ("ok", "")})},
    )
    return [state, over, sidecar]


def _tails(one: ReplicaScope) -> Panel:
    about = About(
        "Each phase's own p95 (estimate)",
        "From records. They are of different requests, so they do not add up to TTFT's p95. Bad: "
        "a phase whose p95 is far above its mean.",
        "s",
        NO_RECORDS,
    )
    phases = (phase for phase in q.INSIDE if phase is not Phase.UNATTRIBUTED)
    p95 = {p.value: q.quantile(one, 0.95, c.PHASE_DURATION, q.one_of([p])) for p in phases}
    return graph(about, p95)


def _gpus(one: ReplicaScope) -> list[Line]:
    def of_gpus(title: str, description: str, unit: str, query: str) -> Panel:
        return graph(About(title, description, unit, _NO_GPU), {"{{gpu}}": r.short_names(query)})

    def share(part: c.Metric, whole: c.Metric) -> str:
        return q.ratio(r.gpu(one, part), r.gpu(one, whole))

    load = [
        of_gpus(
            "Utilisation",
            "The share of time in which any kernel ran, which is not saturation. Bad: low while "
            "requests wait: the GPU is not the bottleneck.",
            "percentunit",
            r.gpu(one, c.GPU_UTILIZATION),
        ),
        of_gpus(
            "Clock, of its maximum",
            "Bad: well below the engine's other GPUs under load; the slowest sets the pace.",
            "percentunit",
            share(c.GPU_CLOCK, c.GPU_MAX_CLOCK),
        ),
        of_gpus(
            "Power, of its limit",
            "A healthy busy GPU sits near it. Bad: at the limit while the clock falls.",
            "percentunit",
            share(c.GPU_POWER, c.GPU_POWER_LIMIT),
        ),
        of_gpus(
            "Temperature",
            "Bad: rising while the clock falls.",
            "celsius",
            r.gpu(one, c.GPU_TEMPERATURE),
        ),
    ]
    faults = [
        graph(
            About(
                "Time throttled, by reason",
                "On the worst GPU. power_cap is usual under load. Bad: any other reason.",
                "percentunit",
                _NO_GPU,
            ),
            {"{{reason}}": f"max by (reason) ({one.per('gpu', 'reason').rate(c.GPU_THROTTLED)})"},
        ),
        graph(
            About(
                "Hardware errors",
                "The sidecar's log has each XID's number. Bad: any uncorrected ECC error, or an "
                "XID that is the GPU's fault.",
                "short",
                _NO_GPU,
            ),
            {
                "ECC, {{kind}}": r.events(one, c.GPU_ECC_ERRORS, "kind"),
                "XID, {{fault}}": r.events(one, c.GPU_XID_ERRORS, "fault"),
            },
        ),
    ]
    return [Line(HEIGHT, load), Line(HEIGHT, faults)]


def _sidecar(one: ReplicaScope) -> list[Panel]:
    attributed = one.rate(c.ATTRIBUTED)
    return [
        graph(
            About(
                "Polls of the engine",
                "Bad: failed ones outside a start; nothing is known of those moments.",
                "suffix:/s",
                _NO_REPLICA,
            ),
            {"{{result}}": one.per("result").rate(c.POLLS)},
            {"ok": styles.coloured(GREY), "failed": styles.coloured(BAD)},
        ),
        graph(
            About(
                "Time that a poll takes",
                "Bad: a rise: the engine's API server is short of CPU, which adds to overhead too.",
                "s",
                _NO_REPLICA,
            ),
            {"last poll": f"max({one.select(c.POLL_DURATION)})"},
        ),
        graph(
            About(
                "How well requests are split",
                "Shares of the requests split into phases. Exact ones had a record. Bad: any left "
                "out, because the engine's sums contradicted each other.",
                "percentunit",
                causes.UNREPORTED,
            ),
            {
                "exact": q.ratio(one.rate(c.EXACT), attributed),
                "left out": q.ratio(one.rate(c.DISCARDED), attributed),
            },
        ),
        graph(
            About(
                "Spans received",
                "By what became of them. Bad: mostly unmatched, unassigned or dropped.",
                "suffix:/s",
                NO_RECORDS,
            ),
            {"{{result}}": f"{one.per('result').rate(c.SPANS)} > 0"},
        ),
    ]
