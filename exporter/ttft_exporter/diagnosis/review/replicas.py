"""The replicas of one pool, side by side."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ttft_exporter.accounting.workload import Work, Workload
from ttft_exporter.diagnosis.moments import Score
from ttft_exporter.model.status import State, Status


@dataclass(frozen=True, slots=True)
class ReplicaRow:
    name: str
    requests: float  # first tokens
    over_budget: float | None
    mean_ttft: float | None
    mean_prefill: float | None
    per_token: float | None  # the mean time between tokens
    waiting: float | None  # the mean length of its queue
    hit_ratio: float | None
    state: State | None  # at the end; None if it had gone, or the source does not say
    is_blamed: bool


def replica_rows(
    works: Mapping[str, Workload],
    seconds: Mapping[str, float],
    statuses: Mapping[str, Status],
    blamed: Collection[str],
) -> list[ReplicaRow]:
    """Worst first, and none for a lone replica. `seconds`: for how long each served."""
    rows = []
    for name in sorted({*works, *seconds}):
        work = Workload({**works.get(name, {}), Work.SECONDS: seconds.get(name, 0.0)})
        rows.append(
            ReplicaRow(
                name,
                work.get(Work.REQUESTS, 0),
                Score(work.get(Work.JUDGED, 0), work.get(Work.BREACHES, 0)).over_budget,
                work.ratio(Work.TTFT_SECONDS, Work.REQUESTS),
                work.ratio(Work.PREFILL_SECONDS, Work.FINISHED),
                work.ratio(Work.TOKEN_GAP_SECONDS, Work.TOKEN_GAPS),
                work.ratio(Work.WAITING_SECONDS, Work.SECONDS),
                work.hit_ratio,
                statuses[name].state if name in statuses else None,
                name in blamed,
            )
        )
    return sorted(rows, key=_badness, reverse=True) if rows[1:] else []


def _badness(row: ReplicaRow) -> tuple[float, ...]:
    is_out = row.state in (State.STALLED, State.DOWN, State.UNREADABLE)
    return row.is_blamed, is_out, round(row.over_budget or 0, 9), round(row.mean_ttft or 0, 6)
