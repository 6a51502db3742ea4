"""Headroom and remedies in the words that the terminal, the pages and the alerts share."""

from ttft_exporter.capacity.outlook import Headroom, Outlook
from ttft_exporter.capacity.remedies import Lever, SizedRemedy
from ttft_exporter.capacity.simulation import Bottleneck
from ttft_exporter.diagnosis.advice import setting
from ttft_exporter.model.text import counted, percent

LIMIT_WORDS: dict[str, str] = {
    Bottleneck.SLOTS: "slots",
    Bottleneck.KV_CACHE: "KV cache",
    Bottleneck.COMPUTE: "GPU compute",
}
_NOTICEABLE = 0.05


def rate(per_second: float) -> str:
    return f"{per_second:,.0f}" if per_second >= 10 else f"{per_second:.2g}"


def load(headroom: Headroom) -> str:
    count = headroom.replicas
    serve = "the replica serves" if count == 1 else f"the {count:,} replicas serve"
    bounds = f" ({' to '.join(map(rate, headroom.bounds))})" if headroom.bounds else ""
    return (
        f"{rate(headroom.offered)} requests a second are offered, and {serve} about "
        f"{rate(headroom.most)}{bounds} within budget."
    )


def headroom_text(outlook: Outlook) -> str:
    if not (headroom := outlook.headroom):
        return f"Not estimated. {outlook.declined}" if outlook.declined else ""
    left = f"About {percent(round(headroom.ratio, 2))}." if headroom.ratio >= 0.005 else "None."
    first = f" A replica runs out of {LIMIT_WORDS[headroom.limit]} first." if headroom.limit else ""
    return f"{left} {load(headroom)}{first}"


def warning(headroom: Headroom) -> str:
    if headroom.ratio < 0.005:
        return "But by an estimate, there is no headroom left."
    return f"But only about {percent(round(headroom.ratio, 2))} headroom is left."


def action(remedy: SizedRemedy, engine: str | None) -> str:
    """In the imperative, in lower case."""
    before, after = remedy.before, remedy.after
    today = "" if before == 1 else f" as today, and not {before:g} times"  # in a plan
    return {
        Lever.CACHE_HITS: f"bring cache hits from {before:.0%} to {after:.0%} of prompt tokens",
        Lever.SLOTS: f"raise {setting(engine, 'slots')} from {before:,.0f} to {after:,.0f}",
        Lever.KV_SCALE: f"make the KV cache {after:g} times as large{today}",
        Lever.REPLICAS: f"run {counted(after, 'replica')} in place of {before:,.0f}",
        Lever.GPU_SPEED: f"move to GPUs that are {after:g} times as fast{today}",
    }[remedy.lever]


def remedy_text(remedy: SizedRemedy, engine: str | None) -> str:
    """With its predicted result and its price."""
    results = []
    if remedy.over_budget is not None:
        share = f"about {remedy.over_budget:.0%}" if remedy.over_budget >= 0.005 else "almost none"
        results.append(f"{share} of the requests would miss the budget")
    if price := _price(remedy):
        results.append(price)
    said = action(remedy, engine)
    return f"{said[0].upper()}{said[1:]}{': ' if results else ''}{', and '.join(results)}."


def remedies_text(outlook: Outlook, engine: str | None) -> str:
    each = " ".join(remedy_text(remedy, engine) for remedy in outlook.remedies)
    if outlook.remedies[1:]:
        return f"{each} Any one is enough. These are estimates."
    return each and f"{each} This is an estimate."


def first_remedies(outlook: Outlook, engine: str | None) -> str:
    aim = "for more room" if outlook.is_precaution else "this would be enough"
    actions = ", or ".join(action(remedy, engine) for remedy in outlook.remedies[:2])
    if outlook.sidecars_say:
        return f"Or {actions}."
    return f"By an estimate, {aim}{',' if outlook.is_precaution else ':'} {actions}."


def own_remedy(outlook: Outlook, engine: str | None) -> str:
    """For an alert's label. A sidecar does not know how many replicas there are; the rules do."""
    own = (r for r in outlook.remedies if r.lever not in (Lever.REPLICAS, Lever.GPU_SPEED))
    if (remedy := next(own, None)) is None:
        return ""
    # Coarsely, since each new text is a new series.
    price = _price(remedy._replace(slowdown=round(remedy.slowdown or 1, 1)))
    return f"By an estimate, it is enough to {action(remedy, engine)}{price and f'; {price}'}."


def _price(remedy: SizedRemedy) -> str:
    slower = (remedy.slowdown or 1) - 1
    return f"answers would take about {slower:.0%} longer" if slower >= _NOTICEABLE else ""
