"""The JSON form of a report. Its keys are public; one whose value is unknown is left out."""

import math
from dataclasses import asdict
from typing import Any

from ttft_exporter.accounting.tally import Judged
from ttft_exporter.capacity.outlook import Outlook
from ttft_exporter.capacity.remedies import Lever, SizedRemedy
from ttft_exporter.cold_starts.wording import start_json
from ttft_exporter.diagnosis.doubts import InDoubt
from ttft_exporter.diagnosis.episodes import Episode
from ttft_exporter.diagnosis.moments import Score
from ttft_exporter.diagnosis.report import ModelReport, Report
from ttft_exporter.diagnosis.review.days import Attainment, Review
from ttft_exporter.diagnosis.review.fitting import BudgetFit
from ttft_exporter.diagnosis.review.replicas import ReplicaRow
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import in_order

VERSION = 1


def report_json(report: Report) -> dict[str, Any]:
    document = {
        "version": VERSION,
        "window": {"from": report.start, "to": report.end},
        "models": [_model(model) for model in report.models],
        "budgets_met": [_fit(m) for m in report.models if m.fit != BudgetFit()] or None,
        "cold_starts": [start_json(start) for start in report.cold_starts] or None,
        "engines": [
            {"target": name, "state": status.state, "problem": status.problem}
            for name, status in report.engines.items()
        ]
        or None,
        "notes": list(report.notes) or None,
    }
    known: dict[str, Any] = _known(document)
    return known


def _model(report: ModelReport) -> dict[str, Any]:
    phases = report.split.means()
    tail, gauges, verdict = report.tail, report.gauges, report.verdict
    advice = verdict.advice_beside_incidents if report.incidents else verdict.advice
    met, saved = report.what_if.phase_met_budget, report.what_if.faster_gpu_saves
    return {
        **_subject(report),
        "fidelity": report.fidelity,
        # A source with no TTFT, such as a log, does not count requests either.
        "requests": round(report.split.requests) if report.judged or phases else None,
        "abandoned": None if report.abandoned is None else round(report.abandoned),
        "exact_requests": round(report.exact_requests) or None,
        "ttft": {"mean": sum(phases.values()) if phases else None, **report.quantiles},
        "ttft_bounds": {name: list(bounds) for name, bounds in report.quantile_bounds.items()},
        "phases": phases,
        "whole_path": dict(report.whole_path or {}),
        "budget": _budget(report.budget, report.judged, report.has_bounds),
        "budgets": [_budget(*account, report.has_bounds) for account in report.budgets]
        if report.budgets[1:]
        else None,
        "tail": tail
        and {
            "over": tail.over,
            "requests": max(round(tail.split.requests), 1),
            "phases": tail.split.means(),
        },
        "decode": {"mean": report.decode_mean, "per_token": report.per_token},
        "prefix_cache_hit_ratio": report.hit_ratio,
        "prefill": {
            **report.prefill,
            "by_size": [
                {
                    "up_to_tokens": size if math.isfinite(size) else None,
                    "requests": round(row.requests),
                    "prompt_tokens": row.tokens / row.requests,
                    "mean": row.seconds / row.requests,
                }
                for size, row in report.by_prompt.items()
            ]
            or None,
        },
        "backlog": {
            "waiting": None if gauges.waiting is None else round(gauges.waiting),
            "deferred": None if gauges.deferred is None else round(gauges.deferred),
            "running": None if gauges.running is None else round(gauges.running),
            "longest_wait": gauges.longest_wait or None,
            "kv_cache_usage": gauges.kv_usage,
        },
        "slowest": [
            {
                "at": record.arrived_at,
                "ttft": record.ttft,
                "phases": in_order(record.phases),
                "prompt_tokens": record.prompt_tokens,
                "trace_id": record.trace_id or None,
            }
            for record in report.slowest
        ]
        or None,
        "error_budget_spent": _error_budget(report),
        "coverage": report.coverage,
        "worst_stretch": dict(zip(("from", "to"), report.worst_stretch or (), strict=False)),
        "incidents": report.incidents and [_incident(episode) for episode in report.incidents],
        "replicas": [_replica(row) for row in report.replicas] or None,
        "review": report.review and _review(report.review),
        "what_if": {
            "phase_met_budget": met._asdict() if met else None,
            "faster_gpu_saves": saved._asdict() if saved else None,
        },
        "capacity": _capacity(report.outlook),
        "capacity_unknown": report.outlook.declined or None,
        "remedies": [_remedy(remedy) for remedy in report.outlook.remedies] or None,
        "assumptions": list(report.outlook.assumptions) or None,
        "estimated": list(report.estimated),
        "verdict": {
            "within_budget": verdict.within_budget,
            "phase": verdict.phase,
            "cause": verdict.cause,
            "in_doubt": _in_doubt(verdict.in_doubt) if verdict.in_doubt else None,
            "replicas": list(verdict.replicas) or None,
            "advice": f"{verdict.headline} {advice}",
            "evidence": list(verdict.evidence) or None,
        },
        "notes": list(report.notes) or None,
    }


def _subject(report: ModelReport) -> dict[str, Any]:
    return {
        "model": report.pool.model,
        "serving_role": report.pool.role,
        "labels": dict(report.labels),
        "vantage": report.vantage,
    }


def _incident(episode: Episode) -> dict[str, Any]:
    return {
        "from": episode.start,
        "to": episode.end,
        "ongoing": episode.is_ongoing,
        "phase": episode.phase,
        "cause": episode.cause,
        **_score(episode.score),
        "outage_seconds": episode.outage_seconds or None,
        "replicas": list(episode.replicas) or None,
    }


def _score(score: Score) -> dict[str, int]:
    requests = round(score.requests)
    return {"requests": requests, "breaches": min(max(round(score.breaches), 0), requests)}


def _replica(row: ReplicaRow) -> dict[str, Any]:
    return {
        "name": row.name,
        "state": row.state,
        "requests": round(row.requests),
        "over_budget": row.over_budget,
        "mean_ttft": row.mean_ttft,
        "mean_prefill": row.mean_prefill,
        "per_token": row.per_token,
        "waiting": row.waiting,
        "prefix_cache_hit_ratio": row.hit_ratio,
    }


def _review(review: Review) -> dict[str, Any]:
    peak = review.peak
    return {
        **_attainment(review.whole),
        "days": [_attainment(day) for day in review.days],
        "error_budget_spent_on": [asdict(spending) for spending in review.spending],
        "peak_load": peak
        and {
            "from": peak.start,
            "to": peak.end,
            "per_second": peak.per_second,
            "mean_per_second": peak.mean_per_second,
            "capacity": _capacity(Outlook(peak.headroom)),
            "capacity_unknown": peak.declined or None,
        },
        "before": review.before and _attainment(review.before),
    }


def _attainment(period: Attainment) -> dict[str, Any]:
    return {
        "from": period.start,
        "to": period.end,
        **_score(period.score),
        "attainment": period.within_budget,
        "mean_ttft": period.mean_ttft,
    }


def _fit(report: ModelReport) -> dict[str, Any]:
    fit = report.fit
    estimated = {"met": fit.met and fit.is_estimate, "phase_p95": fit.phase_p95}
    return {
        **_subject(report),
        "met": [asdict(budget) for budget in fit.met],
        "targets_out_of_reach": list(fit.out_of_reach) or None,
        "phase_p95": dict(fit.phase_p95),
        "estimated": [name for name, is_estimate in estimated.items() if is_estimate],
    }


def _capacity(outlook: Outlook) -> dict[str, Any] | None:
    if (headroom := outlook.headroom) is None:
        return None
    return {
        "offered_per_second": headroom.offered,
        "max_per_second": headroom.most,
        "bounds": headroom.bounds and list(headroom.bounds),
        "limit": headroom.limit,
        "replicas_needed": outlook.replicas_needed,
    }


def _remedy(remedy: SizedRemedy) -> dict[str, Any]:
    is_count = remedy.lever in (Lever.SLOTS, Lever.REPLICAS)
    return {
        "change": remedy.lever,
        "from": round(remedy.before) if is_count else remedy.before,
        "to": round(remedy.after) if is_count else remedy.after,
        "over_budget": remedy.over_budget,
        "answer_time_ratio": remedy.slowdown,
    }


def _error_budget(report: ModelReport) -> dict[str, float | None]:
    period = report.period
    return {"window": report.error_budget_spent, "period": period.spent} if period else {}


def _in_doubt(doubt: InDoubt) -> dict[str, Any]:
    return {
        "about": list(doubt.about),
        "over_budget": list(doubt.over_budget) if doubt.over_budget else None,
        "other_phases": list(doubt.other_phases) or None,
        "text": f"{doubt.text} {doubt.flag}".rstrip(),
        "flag": doubt.flag or None,
    }


def _budget(budget: Budget, judged: Judged | None, has_bounds: bool) -> dict[str, Any]:
    stated = {"name": budget.name, "ttft": budget.ttft, "target": budget.target}
    if judged is None:
        return stated
    return stated | {
        "requests": round(judged.requests),
        "breaches": round(judged.breaches),
        "certain_breaches": round(judged.certain) if has_bounds else None,
        "possible_breaches": round(judged.possible) if has_bounds else None,
        "overruns": in_order(judged.overruns),
    }


def _known(value: Any) -> Any:
    if isinstance(value, dict):
        pairs = ((str(key), _known(item)) for key, item in value.items())
        return {key: item for key, item in pairs if item is not None and item != {}}
    return [_known(item) for item in value] if isinstance(value, list) else value
