"""The budgets that some traffic would have met: in words, and as config to paste."""

import glob
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from ttft_exporter.config.loader import MAX_BUDGETS
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.review.fitting import MetBudget, rounded_up
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.phases import Phase, in_order
from ttft_exporter.model.text import duration, printable

# A phase's budget is never tighter than this share of the TTFT's, where noise would break it.
LEAST_SHARE = 0.01
# The time between tokens is known only as a mean, which a busier hour exceeds.
PER_TOKEN_MARGIN = 1.25


def fit_facts(report: ModelReport) -> Iterator[tuple[str, str]]:
    fit, sentences = report.fit, []
    if fit.met:
        best = {met.ttft: met.target for met in fit.met}
        budgets = _listed([f"{duration(ttft)} for {_target(best[ttft])}" for ttft in best])
        estimate = " (estimate)" if fit.is_estimate else ""
        sentences.append(f"This traffic would have met {budgets} of requests{estimate}.")
    if fit.out_of_reach:
        target = _target(min(fit.out_of_reach))
        sentences.append(f"Too many got no token for any budget to be met for {target}.")
    if sentences:
        yield "Budgets met", " ".join(sentences)
    if fit.phase_p95:
        phases = ", ".join(f"{phase} {duration(p95)}" for phase, p95 in fit.phase_p95.items())
        others = "" if fit.has_every_phase else ". The other phases need per-request records."
        yield "p95 by phase", f"{phases} (estimate){others}"


def budgets_config(report: Report) -> str:
    """One budget for each model, at its present target. Raises TtftError if there can be none."""
    by_model = defaultdict(list)
    for model in report.models:
        if not model.verdict.idle:
            by_model[model.pool.model].append(model)
    comments = ["The tightest round budgets that this traffic would have met."]
    budgets: list[dict[str, Any]] = []
    for name, models in by_model.items():
        met = [found for model in models if (found := _at_target(model))]
        if len(met) < len(models):
            where = (
                f" in {len(models) - len(met)} of its {len(models)} reports" if models[1:] else ""
            )
            comments.append(f"{name}{where}: {_why_none(models)}.")
        if met and not any(m.budget.target in m.fit.out_of_reach for m in models):
            budgets.append(_budget(name, models, met, len(budgets)))
            comments += _cautions(name, models, max(found.ttft for found in met))
    if not budgets:
        reasons = " ".join(map(printable, comments[1:])) or "There was no request in the window."
        raise TtftError(f"no budget can be suggested. {reasons}")
    if budgets[MAX_BUDGETS:]:
        comments.append(f"A config holds {MAX_BUDGETS} budgets, so the other models are left out.")
    text = yaml.safe_dump({"budgets": budgets[:MAX_BUDGETS]}, sort_keys=False, width=math.inf)
    return "".join(f"# {printable(comment)}\n" for comment in comments) + text


def _at_target(model: ModelReport) -> MetBudget | None:
    return next((met for met in model.fit.met if met.target == model.budget.target), None)


def _why_none(models: Sequence[ModelReport]) -> str:
    if any(model.budget.target in model.fit.out_of_reach for model in models):
        return "too many requests got no token for any budget to be met"
    return "too few first tokens were timed to judge a budget by; use a longer window"


def _budget(
    name: str, models: Sequence[ModelReport], met: Sequence[MetBudget], number: int
) -> dict[str, Any]:
    """A budget covers every pool and vantage of its model, so it is the loosest of theirs."""
    ttft = max(found.ttft for found in met)
    is_plain = name.isprintable() and name[:1].isalnum() and name == name.strip()
    budget: dict[str, Any] = {
        "name": name if is_plain and len(name) <= 200 else f"_model-{number + 1}",
        "model": glob.escape(name) if is_plain else _pattern(name),
        "ttft": _written(ttft),
        "target": _target(min(found.target for found in met)),
    }
    if per_token := max(model.per_token or 0 for model in models):
        budget["per_token"] = _written(rounded_up(PER_TOKEN_MARGIN * per_token))
    if phases := _phases(models, ttft):
        budget["phases"] = {str(phase): _written(seconds) for phase, seconds in phases.items()}
    return budget


def _pattern(name: str) -> str:
    """The loader trims spaces and refuses some first characters, so those become wildcards."""
    return "".join(c if c.isalnum() and c.isprintable() else "?" for c in name) or "*"


def _phases(models: Sequence[ModelReport], ttft: float) -> dict[Phase, float]:
    """Each phase's p95, cut in proportion if together they are over the TTFT's budget."""
    needed: dict[Phase, float] = {}
    if not all(model.fit.has_every_phase for model in models):
        return {}  # a budget for one phase alone would turn the blame on the others
    for model in models:
        for phase, p95 in model.fit.phase_p95.items():
            needed[phase] = max(needed.get(phase, 0), rounded_up(max(p95, LEAST_SHARE * ttft)))
    scale = min(ttft / (sum(needed.values()) or 1), 1)
    return in_order({p: math.floor(s * scale * 1000 + 1e-6) / 1000 for p, s in needed.items()})


def _cautions(name: str, models: Sequence[ModelReport], ttft: float) -> Iterator[str]:
    if any(model.incidents for model in models):
        yield f"{name}: the window has an incident; a healthy one may meet a tighter budget."
    if not all(model.fit.has_every_phase for model in models):
        yield f"{name}: budgets for phases need per-request records, which this source lacks."
    if any(model.fit.is_estimate for model in models):
        surely = max(((met := _at_target(m)) and met.surely) or 0 for m in models)
        proof = f" The engine's buckets prove only {duration(surely)}." if surely > ttft else ""
        yield f"{name}: these are estimates.{proof}"


def _written(seconds: float) -> str:
    return f"{seconds:.10g}s" if seconds >= 1 else f"{seconds * 1000:.10g}ms"


def _target(target: float) -> str:
    return f"{target * 100:.10g}%"


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
