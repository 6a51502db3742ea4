"""The first screen of the budget dashboard: the verdict, and the table of every budget."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.dashboard import frame, styles, verdicts
from ttft_exporter.generate.dashboard import queries as q
from ttft_exporter.generate.dashboard.frame import Line, Row
from ttft_exporter.generate.dashboard.panels import About, Column, Panel, Text, bars, table, tile
from ttft_exporter.generate.dashboard.scopes import ModelScope
from ttft_exporter.generate.dashboard.styles import BAD, DOUBTFUL, GOOD, GREY, NEUTRAL, Style
from ttft_exporter.generate.dashboard.verdicts import Basis, Data, Standing
from ttft_exporter.model.phases import COLOURS, Phase

_STANDINGS = {
    Standing.WITHIN: ("Within budget", GOOD),
    Standing.WAS_OVER: ("Was over budget", DOUBTFUL),
    Standing.OVER: ("Over budget", BAD),
    Standing.QUEUED: ("Queue over budget", BAD),
    Standing.STALLED: ("Stalled", BAD),
    Standing.NO_ENGINE: ("No engine ready", DOUBTFUL),
}
_DATA = {
    Data.WHOLE: ("Rules loaded", NEUTRAL),
    Data.NO_RULES: ("Recording rules missing", BAD),
    Data.NO_SIDECAR: ("No sidecar scraped", BAD),
}
_BASES = {
    Basis.BACKLOG: ("by the backlog", ""),
    Basis.MEAN: ("by the mean", ""),
    Basis.SIGNS: ("likely cause", ""),
}
_NOT_SPLIT = "not split"  # where unattributed time wins, no phase is named
_GUILTY = {phase: (phase.value, colour) for phase, colour in COLOURS.items()} | {
    Phase.UNATTRIBUTED: (_NOT_SPLIT, COLOURS[Phase.UNATTRIBUTED])
}
# The first colour is that of no value.
_LEFT: Style = {**styles.steps(NEUTRAL, (-1e9, BAD), (0, DOUBTFUL), (0.25, NEUTRAL)), "decimals": 0}
_WATERFALL = {
    **styles.PHASES,
    "total": styles.coloured(NEUTRAL),
    "budget": styles.coloured("#8E8E8EB0"),
}


def first_screen(models: ModelScope) -> Row:
    tiles = [_verdict(models), _guilty(models), _overrun(models), _over(models), _left(models)]
    tiles.append(engines(models, width=3))
    below = [budgets(models.all_models(), width=7), data(models)]
    return Row("", [Line(4, tiles), Line(8, _waterfalls(models)), Line(6, below)])


def _verdict(models: ModelScope) -> Panel:
    about = About(
        "Verdict",
        "On the worst of the selected budgets, whose model it names. All but the table is of "
        "that model too. An estimate without records. "
        "Bad: over budget (in the last 5 minutes of the time "
        "range), the queue alone over it, was over (across the range), stalled, or no engine "
        "ready.",
        "none",
        "No verdict",
    )
    look = {**styles.coloured(GREY), **styles.worded(_STANDINGS)}
    queries = {"{{model_name}}": verdicts.standing(models)}
    return tile(about, queries, look=look, filled=True, text=Text.STACKED, width=5)


def _guilty(models: ModelScope) -> Panel:
    about = About(
        "Guilty phase (estimate)",
        "The phase that took slow requests furthest past its own budget, as an alert names it; "
        "exact with records. None is named while the budget holds. Bad: any. Open its row below.",
        "none",
        "None named",
    )
    blamed = verdicts.renamed(verdicts.blamed(models), _NOT_SPLIT)
    # A tile that shows names has no text for an empty result.
    queries = {"{{phase}}": f"{blamed} or on () {q.named('vector(0)', 'phase', 'none named')}"}
    looks = {text: styles.coloured(colour) for text, colour in _GUILTY.values()}
    look = styles.coloured(GREY)
    return tile(about, queries, looks, look=look, filled=True, text=Text.NAME, width=4)


def _overrun(models: ModelScope) -> Panel:
    about = About(
        "Largest overrun (estimate)",
        "That phase's share of the time by which slow requests overran. Until they finish, a long "
        "backlog names the queue. Bad: the two lines differ: the range holds two incidents.",
        "percentunit",
        "None known",
    )
    whole_range = verdicts.guilty(verdicts.of_worst(models).over_range())
    queries = {
        "{{phase}}, last 5 min": verdicts.renamed(verdicts.guilty_now(models), _NOT_SPLIT),
        "{{cause}}": verdicts.queue_cause(models),
        "{{phase}}, whole range": verdicts.renamed(whole_range, _NOT_SPLIT),
    }
    look = {**styles.coloured(NEUTRAL), **styles.worded(_BASES), "decimals": 0}
    return tile(about, queries, look=look, width=5)


def _over(models: ModelScope) -> Panel:
    about = About(
        "Over budget (estimate)",
        "The share of requests. Bad: more than is allowed.",
        "percentunit",
        "Not known",
    )
    worst = verdicts.of_worst(models)
    queries = {
        "last 5 min": verdicts.over(worst),
        "whole range": verdicts.over(worst.over_range()),
        "allowed": verdicts.allowed(worst),
    }
    return tile(about, queries, look={**styles.coloured(NEUTRAL), "decimals": 1}, width=4)


def _left(models: ModelScope) -> Panel:
    days = models.monitoring.period_days
    about = About(
        "Error budget left",
        f"Of the slow requests that are allowed in {days} days, or in as much of that as has been "
        "recorded. An estimate without records. Bad: near zero; below zero it is overspent.",
        "percentunit",
        "Unknown",
    )
    queries = {f"of {days} days": verdicts.budget_left(verdicts.of_worst(models))}
    return tile(about, queries, look=_LEFT, text=Text.STACKED, width=3)


def engines(models: ModelScope, width: int = 4) -> Panel:
    about = About(
        "Engines",
        "In every pool, by state. Bad: stalled, down or unreadable.",
        "none",
        "None known",
    )
    queries = {"{{state}}": verdicts.engines(models.all_roles().per("state"))}
    return tile(about, queries, styles.STATES, width=width)


def data(models: ModelScope, width: int = 1) -> Panel:
    about = About(
        "Data",
        "Why other panels may be empty. Bad: the recording rules are missing; load every file "
        "that `ttft generate` writes under alerts/. Or Prometheus scrapes no sidecar here.",
        "none",
        "The data source does not answer",
    )
    look = {**styles.coloured(NEUTRAL), **styles.worded(_DATA)}
    return tile(about, {"data": verdicts.data(models)}, look=look, text=Text.NOTE, width=width)


def _waterfalls(models: ModelScope) -> list[Panel]:
    typical = About(
        "Typical request (estimate)",
        "The mean over the time range for the verdict's model. Phases outside the engine appear "
        "with a probe or a gateway's metrics, and are added to the engine's. "
        "Bad: the total nears the budget.",
        "s",
        f"No request finished. {models.hint}",
    )
    slow = About(
        "Slow request (estimate)",
        "The mean of the requests that broke the budget, from one vantage; exact with records. "
        "Only the budget shows if none has finished. Bad: the bar that has outgrown its twin in "
        "the typical request.",
        "s",
        f"No slow request finished. {models.hint}",
    )
    return [
        bars(typical, verdicts.typical(models), _WATERFALL),
        bars(slow, verdicts.slow(models), _WATERFALL),
    ]


def budgets(models: ModelScope, width: int = 1) -> Panel:
    about = About(
        "Every budget, in every pool, from every vantage (estimate)",
        "Burn is the share of requests over budget divided by the share allowed; now means the "
        "last 5 minutes, and left is of the error budget. Bad: burn above 1. Click a model to "
        "make that line the verdict.",
        "none",
        f"No requests. {models.hint}",
    )
    each = verdicts.each_budget(models)
    link = frame.link_from_row(
        frame.BUDGET, models, {"model": "model_name", "role": "serving_role", "vantage": "vantage"}
    )
    labels = frame.pool_columns(models, styles.linked("Judge this one", link)) | {
        "budget": ("Budget", {}),
        "vantage": ("Seen from", {}),
        "phase": (
            "Guilty",
            {**styles.worded(_GUILTY), **styles.FILLED_CELL, **styles.coloured("transparent")},
        ),
    }
    guilty = verdicts.guilty(each.over_range())
    columns = [
        Column("TTFT", each.over_range().limit(c.BUDGET), "s"),
        Column("Over", verdicts.over(each.over_range()), "percentunit", {"decimals": 1}),
        Column("Burn", verdicts.burn(each.over_range()), "suffix:x", styles.BURN),
        Column("Burn now", verdicts.burn(each), "suffix:x", styles.BURN),
        Column(
            "Left",
            verdicts.budget_left(each),
            "percentunit",
            {**_LEFT, **styles.COLOURED_TEXT},
        ),
        Column("", f"{guilty} and ignoring (phase) ({verdicts.broken(each)})", "none"),
    ]
    return table(about, labels, columns, worst="Burn now", width=width)
