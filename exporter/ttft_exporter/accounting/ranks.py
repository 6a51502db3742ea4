"""Names the schedulers that share one page of metrics: data-parallel ranks, or federated pods."""

from collections.abc import Sequence
from functools import lru_cache

from ttft_exporter.accounting.steps import Step
from ttft_exporter.model.readings import SeriesKey

_RANK_LABELS = ("engine", "dp_rank")
_BEST_NAMES = ("pod", "pod_name", "ReplicaId", "instance")


def rank_names(steps: Sequence[Step]) -> dict[SeriesKey, str]:
    """Empty for a lone scheduler. Some of a model's series belong to no scheduler at all."""
    keys = tuple(step.scheduler for step in steps if step.first_tokens is not None)
    return _names(keys) if keys[1:] else {}


@lru_cache(maxsize=256)
def _names(keys: tuple[SeriesKey, ...]) -> dict[SeriesKey, str]:
    """By the fewest labels that tell them apart."""
    labelled = [dict(key) for key in keys]
    others = sorted({name for labels in labelled for name in labels} - {*_RANK_LABELS})
    parts: list[tuple[str, ...]] = [()] * len(keys)
    for name in (*(n for n in _BEST_NAMES if n in others), *_RANK_LABELS, *others):
        prefix = "rank " if name in _RANK_LABELS else ""
        values = [prefix + labels[name] if name in labels else "" for labels in labelled]
        longer = [(*part, value) for part, value in zip(parts, values, strict=True)]
        if len(set(longer)) > len(set(parts)):
            parts = longer
    return {key: " ".join(filter(None, part)) for key, part in zip(keys, parts, strict=True)}
