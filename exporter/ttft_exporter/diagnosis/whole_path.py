"""The whole path as one waterfall: what probes saw around the engine, and the engine's split."""

from collections.abc import Sequence
from dataclasses import replace

from ttft_exporter.diagnosis.report import ModelReport
from ttft_exporter.model.phases import Phase, Phases, in_order
from ttft_exporter.model.readings import Role

_AROUND_THE_ENGINE = (Phase.NETWORK, Phase.GATEWAY, Phase.COLD_START, Phase.DELIVERY)


def with_whole_paths(models: Sequence[ModelReport]) -> list[ModelReport]:
    """Gives each client's report the whole path, if it is clear which engines served it."""
    return [
        _with_whole_path(m, models) if m.vantage == "client" and not m.whole_path else m
        for m in models
    ]


def _with_whole_path(client: ModelReport, models: Sequence[ModelReport]) -> ModelReport:
    engines = [m for m in models if m.vantage == "engine" and m.pool.model == client.pool.model]
    # A prober often runs elsewhere than the engines do.
    engines = [m for m in engines if m.labels.items() <= client.labels.items()] or engines
    # Prefill and decode pools time overlapping parts of one request, so they are never added.
    if [m.pool.role for m in engines] != [Role.BOTH]:
        return client
    if not (client.split.requests and engines[0].split.requests):
        return client
    whole = _whole_path(client.split.means(), engines[0].split.means())
    return replace(client, whole_path=whole, estimated=[*client.estimated, "whole_path"])


def _whole_path(client: Phases, engine: Phases) -> Phases:
    around = {phase: client[phase] for phase in _AROUND_THE_ENGINE if phase in client}
    whole = {**engine, **around}
    # With no direct probe the gateway is not measured: it is in what the engine does not explain.
    rest = sum(client.values()) - sum(whole.values())
    if Phase.GATEWAY not in client and rest > 0:
        whole[Phase.UNATTRIBUTED] = whole.get(Phase.UNATTRIBUTED, 0) + rest
    return in_order(whole)
