"""Remembers what a Service's pods serve, so that one that has never answered is still a model's."""

from collections.abc import Sequence

from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import State
from ttft_exporter.monitor.accounts import EngineAccount

# Until then, a Service whose model was replaced looks like one with two models, one of them down.
REPLACED_AFTER_SECONDS = 3600.0


class ServedModels:
    def __init__(self) -> None:
        self._seen_at: dict[frozenset[Pool], float] = {}

    def share(self, pods: Sequence[EngineAccount], now: float) -> None:
        """Where the pods that answered all served the same, the silent ones are taken to."""
        if answering := {pod.serving for pod in pods if pod.status and pod.status.reading}:
            recent = {s: at for s, at in self._seen_at.items() if now - at < REPLACED_AFTER_SECONDS}
            self._seen_at = recent | dict.fromkeys(filter(None, answering), now)
        for pod in pods:  # one may have answered and died between two calls
            if pod.good_polls and pod.serving:
                self._seen_at.setdefault(pod.serving, now)
        agreed = next(iter(self._seen_at)) if len(self._seen_at) == 1 else frozenset()
        for pod in pods:
            if not (pod.good_polls or pod.engine.model):
                # One that answers with something else may be no engine at all.
                is_other = pod.status is not None and pod.status.state is State.UNREADABLE
                pod.serving = frozenset() if is_other else agreed
