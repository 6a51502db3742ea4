"""The first screen of the budget dashboard: the verdict, its reasons, and every budget."""

from collections.abc import Mapping

from ttft_exporter.capacity.outlook import SPARE
from ttft_exporter.diagnosis import advice
from ttft_exporter.generate.dashboard import frame, styles, verdicts
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, Column, Panel, Text, bars, table, tile
from ttft_exporter.generate.dashboard.scopes import ModelScope, grouped
from ttft_exporter.generate.dashboard.standings import STANDING, Action, Standing
from ttft_exporter.generate.dashboard.styles import BAD, DOUBTFUL, GOOD, GREY, NEUTRAL, Style
from ttft_exporter.generate.dashboard.verdicts import NONE, Data, of_worst
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules import words
from ttft_exporter.generate.rules.alert import NO_REPLICA, STALLED, first_steps
from ttft_exporter.model.phases import COLOURS, Phase

_STANDINGS = {
    Standing.IDLE: ("No requests", GREY),
    Standing.WITHIN: ("Within budget", GOOD),
    Standing.WAS_OVER: ("Was over budget", DOUBTFUL),
    Standing.LOW_HEADROOM: ("Low headroom", DOUBTFUL),
    Standing.UNREADABLE: ("Metrics unreadable", DOUBTFUL),
    Standing.NO_REPLICA: ("No replica ready yet", DOUBTFUL),
    Standing.OVER: ("Over budget", BAD),
    Standing.QUEUED: ("Queue over budget", BAD),
    Standing.STALLED: ("Stalled", BAD),
    Standing.OUTAGE: ("No replica ready", BAD),
}
_DATA = {
    Data.WHOLE: ("The recording rules are loaded.", NEUTRAL),
    Data.NO_RULES: ("Recording rules are missing.", BAD),
    Data.NO_SIDECAR: ("No sidecar is scraped.", BAD),
}
# Where unattributed time wins, no phase is named.
_PHASES = {phase.value: (phase.value, colour) for phase, colour in COLOURS.items()} | {
    Phase.UNATTRIBUTED.value: ("not known", COLOURS[Phase.UNATTRIBUTED])
}
_CAUSES = {cause: text[0].upper() + text[1:] for cause, text in words.CAUSES.items()}
# The first colour is that of no value.
_LEFT: Style = {**styles.steps(NEUTRAL, (-1e9, BAD), (0, DOUBTFUL), (0.25, NEUTRAL)), "decimals": 0}
_SHARE: Style = {**styles.coloured(NEUTRAL), "decimals": 1}
_WATERFALL = {**styles.PHASES, "total": styles.TOTAL, "budget": styles.coloured("#8E8E8EB0")}


def first_screen(models: ModelScope) -> Row:
    figures = [_over(models), _abandoned(models), _headroom(models), _left(models)]
    reasons = [_phase(models), _cause(models), _action(models), _replica(models)]
    return Row(
        "",
        [
            Line(4, [_verdict(models), *figures, engines(models, width=3)]),
            Line(4, reasons),
            Line(8, [*_waterfalls(models), data(models, width=2)]),
            Line(6, [budgets(models.all_models())]),
        ],
    )


def _verdict(models: ModelScope) -> Panel:
    about = About(
        "Verdict",
        "The worst of the selected models, at the end of the time range. Every panel but the table "
        "is about that model. It is an estimate without per-request records. Bad: red. Over "
        "budget means that the last 5 minutes missed the target; was over budget, that the time "
        "range as a whole did; queue over budget, that the wait alone is longer than the budget.",
        "none",
        "No verdict",
    )
    look = {**styles.coloured(GREY), **styles.worded(_STANDINGS)}
    queries = {"{{model_name}}": verdicts.standing(models)}
    return tile(about, queries, look=look, filled=True, text=Text.STACKED, width=5)


def _over(models: ModelScope) -> Panel:
    about = About(
        "Requests over budget",
        "An estimate of the share of requests that missed the TTFT budget. Bad: more than the "
        "target allows.",
        "percentunit",
        "Not known",
    )
    shares = {
        "last 5 min": verdicts.over_now(models),
        "time range": verdicts.over_range(models),
        "target allows": verdicts.last_known(models, n.ALLOWED),
    }
    return tile(about, {k: of_worst(models, x) for k, x in shares.items()}, look=_SHARE, width=4)


def _abandoned(models: ModelScope) -> Panel:
    about = About(
        "Clients that gave up",
        "An estimate of the requests that were abandoned before a first token. They are in no "
        "latency histogram. Bad: any, while requests wait in the queue.",
        "locale",
        "Not reported",
    )
    return tile(about, verdicts.abandoned(models), look=styles.steps(NEUTRAL, (1, BAD)), width=4)


def _headroom(models: ModelScope) -> Panel:
    about = About(
        "Capacity (estimate)",
        "Headroom is the share of the capacity that the load leaves unused. The replicas needed "
        f"leave {SPARE:.0%} at the peak of the last 10 minutes. There is no estimate at low load, "
        "just after a start, or for prefill and decode pools. Bad: more are needed than are ready.",
        "none",
        "No estimate",
    )
    needed = models.select(n.REPLICAS_NEEDED)
    figures = {
        "headroom": models.select(n.HEADROOM),
        "replicas needed": needed,
        "replicas ready": f"{models.select(n.SERVING)} and {needed}",
    }
    low = styles.steps(BAD, (0, DOUBTFUL), (SPARE, NEUTRAL))
    queries = {name: verdicts.of_worst_pool(models, query) for name, query in figures.items()}
    looks = {"headroom": {**low, "unit": "percentunit", "decimals": 0}}
    return tile(about, queries, looks, width=4)


def _left(models: ModelScope) -> Panel:
    about = About(
        "Error budget",
        "An estimate of how many of the slow requests that the target allows are still unused. It "
        f"covers {models.monitoring.period_days} days, or as much of them as the data source has "
        "kept. Bad: near zero. Below zero, the target has been missed for that period.",
        "percentunit",
        "Not known",
    )
    queries = {
        "left": of_worst(models, verdicts.budget_left(models)),
        "data covers": of_worst(models, verdicts.seconds_counted(models)),
    }
    looks = {"left": _LEFT, "data covers": {"unit": "s"}}
    return tile(about, queries, looks, width=4)


def _in_words(texts: Mapping[str, str]) -> dict[str, Style]:
    return {str(name): {"displayName": text} for name, text in texts.items()}


def _phase(models: ModelScope) -> Panel:
    about = About(
        "Guilty phase",
        "An estimate of the phase in which most of the time over budget was spent, as in the "
        "alert. For an incident that has ended, it is the one named most. Bad: any; open its row.",
        "none",
        "None",
    )
    looks = {
        phase: {**styles.coloured(colour), "displayName": text}
        for phase, (text, colour) in _PHASES.items()
    }
    queries, look = {"{{phase}}": verdicts.finding(models, "phase")}, styles.coloured(GREY)
    return tile(about, queries, looks, look=look, filled=True, text=Text.NAME, width=3)


def _cause(models: ModelScope) -> Panel:
    about = About(
        "Cause",
        "Why that phase was slow. None is named on weak evidence; `ttft explain` on a sidecar "
        "shows the evidence. Bad: any.",
        "none",
        "None named",
    )
    looks = _in_words(_CAUSES | {NONE: "None named"})
    queries = {"{{cause}}": verdicts.finding(models, "cause")}
    return tile(about, queries, looks, text=Text.NAME, width=4)


def _action(models: ModelScope) -> Panel:
    about = About(
        "What to do",
        "The advice that the alert gives. Bad: anything but nothing to do.",
        "none",
        "Not known",
    )
    texts: dict[str, str] = {
        NONE: "Nothing is known of the selected models. See the Data panel.",
        Action.NOTHING: "There is nothing to do.",
        Action.ENDED: "The incident has ended. To see what was advised, end the time range in it.",
        Action.ADD_HEADROOM: "The budget holds, but the load is close to the capacity. Run the "
        "replicas needed, or raise the limit that the Capacity row names.",
        Action.CHECK_METRICS: first_steps()["TTFTSidecarBlind"],
        Action.FIND_REPLICAS: first_steps()[NO_REPLICA],
        Action.RESTART: first_steps()[STALLED],
        Action.ONE_REPLICA: advice.ONE_REPLICA,
        Action.DECODE_QUEUE: advice.QUEUE_WITH_TRANSFER,
        Phase.UNATTRIBUTED: "This time is not split into phases. If it is seen from a gateway or "
        "a client, set Seen from to engine. Otherwise run ttft check on the engine.",
    }
    looks = _in_words(texts | {str(phase): text for phase, text in advice.PHASE_ADVICE.items()})
    queries = {"{{action}}": verdicts.action(models)}
    return tile(about, queries, looks, text=Text.SENTENCES, width=11)


def _replica(models: ModelScope) -> Panel:
    about = About(
        "Replica to blame",
        "One that is stalled, or that misses the budget far more often than the others, with an "
        "estimate of its share of requests over budget. Bad: any; click it.",
        "percentunit",
        "None stands out",
    )
    link = frame.link_from_series(frame.REPLICA, models, frame.OF_REPLICA)
    look = {
        **styles.steps(NEUTRAL, (verdicts.STALLED, BAD)),
        **styles.worded({verdicts.STALLED: ("stalled", BAD)}),
        "decimals": 0,
    }
    queries = {"{{target}} at {{where}}": verdicts.blamed_replicas(models)}
    looks = {"/ at /": styles.linked("Open this replica", link)}
    return tile(about, queries, looks, look=look, text=Text.SMALL_LIST, width=6)


def engines(models: ModelScope, width: int = 4) -> Panel:
    about = About(
        "Replicas",
        "The replicas of every pool, by state. Bad: any that is stalled, down or unreadable.",
        "none",
        "None seen",
    )
    queries = {"{{state}}": verdicts.engines(models.all_roles().per("state"))}
    return tile(about, queries, styles.STATES, width=width)


def data(models: ModelScope, width: int = 1) -> Panel:
    about = About(
        "Data",
        "Says why other panels may be empty. Bad: Prometheus scrapes no sidecar here, or rules are "
        "missing. Load every file that `ttft generate` writes under alerts/.",
        "none",
        "The data source does not answer.",
    )
    look = {**styles.coloured(NEUTRAL), **styles.worded(_DATA)}
    return tile(about, {"data": verdicts.data(models)}, look=look, text=Text.NOTE, width=width)


def _waterfalls(models: ModelScope) -> list[Panel]:
    typical = About(
        "Mean of all requests in the time range (estimate)",
        "Phases outside the engine come from a probe or a gateway's metrics, and are added to the "
        "engine's. Bad: the total is close to the budget.",
        "s",
        "No finished request was seen.",
    )
    slow = About(
        "Mean of the requests over budget in the time range (estimate)",
        "It is exact with per-request records. Bad: a phase that is much longer here than in the "
        "mean of all requests.",
        "s",
        "None was seen.",
    )
    return [
        bars(typical, verdicts.typical(models), _WATERFALL, width=11),
        bars(slow, verdicts.slow(models), _WATERFALL, width=11),
    ]


def budgets(models: ModelScope) -> Panel:
    about = About(
        "Every budget, worst first",
        "Over is an estimate of the share of requests over budget, in the last 5 minutes and in "
        "the time range. Click a model to open that line on the budget dashboard. Bad: a verdict "
        "in red.",
        "none",
        "No budget is known. See the Data panel.",
    )
    keys = verdicts.keys(models)
    link = frame.link_from_row(
        frame.BUDGET, models, {"model": "model_name", "role": "serving_role", "vantage": "vantage"}
    )
    phases = {
        **styles.worded(_PHASES),
        **styles.FILLED_CELL,
        **styles.coloured("transparent"),
    }
    labels = frame.pool_columns(models, styles.linked("Open this budget", link)) | {
        "budget": ("Budget", styles.wide(90)),
        "vantage": ("Seen from", styles.wide(88)),
        "phase": ("Guilty phase", {**phases, **styles.wide(102)}),
    }

    def column(title: str, query: str, pixels: int, look: Style = _SHARE) -> Column:
        look = {**look, **styles.wide(pixels)}
        return Column(title, grouped("max", keys, query), "percentunit", look)

    verdict = {**styles.worded(_STANDINGS), **styles.COLOURED_TEXT, "unit": "none"}
    guilty = models.all_roles().select(STANDING, 'phase!=""')
    columns = [
        column("Verdict", f"floor({verdicts.ranks(models)})", 150, verdict),
        column("TTFT budget", verdicts.last_known(models, n.BUDGET), 105, {"unit": "s"}),
        column("Over, 5 min", verdicts.over_now(models), 98),
        column("Over, range", verdicts.over_range(models), 98),
        column(
            "Error budget left",
            verdicts.budget_left(models),
            130,
            {**_LEFT, **styles.COLOURED_TEXT},
        ),
        Column("", grouped("group", (*keys, "phase"), guilty), "none"),
    ]
    return table(about, labels, columns, worst="Verdict")
