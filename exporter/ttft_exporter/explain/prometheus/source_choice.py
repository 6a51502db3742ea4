"""Where Prometheus has both an engine's series and its sidecar's, one of them tells the story."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ttft_exporter.series.engines.targets import ScrapedEngine

# Sidecars know more, so they are used if they saw this share of what the engines' series cover.
ENOUGH = 0.9

Service = tuple[tuple[str, ...], str]  # the values of `group_by`, and a model
Watched = tuple[Mapping[str, str], set[int]]  # a sidecar's engine: its labels, and when it was seen


@dataclass(slots=True)
class SourceChoice:
    engines: list[ScrapedEngine] = field(default_factory=list)  # to be read
    overruled: set[Service] = field(default_factory=set)  # whose sidecars are not
    notes: list[str] = field(default_factory=list)


def choose_sources(
    engines: Sequence[ScrapedEngine],
    watched: Sequence[Watched],
    group_by: Sequence[str],
    window: set[int],
) -> SourceChoice:
    """A sidecar can call its engine anything, so a model is never made up from both sources."""
    sidecars = defaultdict[Service, set[tuple[str, str, int]]](set)
    at = defaultdict[tuple[str, ...], list[tuple[Service, set[int]]]](list)
    for labels, seen in watched:
        service = tuple(labels.get(name, "") for name in group_by), labels.get("model_name", "")
        instance, target = labels.get("instance", ""), labels.get("target", "")
        sidecars[service] |= {(instance, target, index) for index in seen & window}
        beside = f"{instance.rpartition(':')[0]}:{target.rpartition(':')[2]}"
        is_local = target.startswith(("127.", "localhost", "[::1]"))
        at[labels.get("cluster", ""), beside if is_local else target].append((service, seen))
    services = defaultdict[Service, list[ScrapedEngine]](list)
    for engine in engines:
        services[tuple(map(engine.label, group_by)), engine.model].append(engine)
    choice = SourceChoice()
    for service, own in services.items():
        same = {service} | {
            other
            for engine in own
            for other, seen in at[engine.label("cluster"), engine.label("instance")]
            if seen & engine.answered
        }
        theirs = sum(len(sidecars[other]) for other in same)
        ours = sum(len(engine.answered & window) for engine in own)
        if theirs < ENOUGH * ours:
            choice.engines += own
            choice.overruled |= same
            if theirs:
                choice.notes.append(
                    f"Sidecars saw only some of {service[1]}'s replicas or of the window, so their "
                    "series of it are left out."
                )
    return choice
