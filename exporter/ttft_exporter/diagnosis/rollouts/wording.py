"""A comparison's sentences."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ttft_exporter.diagnosis.rollouts.findings import DECODE, PartResult, Ruling, Yardstick
from ttft_exporter.diagnosis.rollouts.traffic import TrafficRatio, Trait, TraitPair
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.text import counted, duration, percent

SAVED_SCRAPE = (
    "a saved scrape has only totals, which cannot tell a change from chance. "
    "Record each side with `ttft record`."
)
OTHER_PHASES = "the two sides divide TTFT into different phases, so these cannot be compared."
_LONGER = "Compare a longer time, or send both sides the same traffic."
_NAMES = {
    Phase.QUEUE.value: "the queue",
    Phase.KV_TRANSFER.value: "KV transfer",
    Phase.COLD_START.value: "cold start",
    Phase.UNATTRIBUTED.value: "unattributed time",
}


def changed(findings: Sequence[PartResult]) -> str:
    return f"{findings[0].result.capitalize()}: {_listed([_told(f) for f in findings])}."


def same(traffic: Mapping[Trait, TraitPair], tolerance: float) -> str:
    engine = f"the engine is the same, or no more than {percent(tolerance)} slower"
    differences = _differences(traffic)
    return f"Same: {differences}; {engine}." if differences else f"Same: {engine}."


def undecided(doubts: Sequence[str]) -> str:
    return "Undecided: " + " Also, ".join(doubts)


def stalled(seconds: float) -> str:
    return f"Worse: the engine stalled for {duration(seconds)} after, and not at all before."


def one_sided(*, is_new: bool) -> str:
    had, lacked = ("after", "before") if is_new else ("before", "after")
    return undecided([f"this model had requests {had}, but none {lacked}."])


def too_few_requests(side: str, finished: float, needed: int) -> str:
    return f"{counted(finished, 'request')} finished {side}, and it takes at least {needed}."


def too_few_scrapes(side: str, needed: int) -> str:
    return (
        f"there are too few scrapes {side}; it takes at least {needed + 1}. Compare a longer time."
    )


def down(share: float) -> str:
    return f"the replicas after were down or unreadable for {percent(share)} of the time."


def swamped(side: str) -> str:
    return (
        f"the engine was overloaded {side}, with more traffic than the other side had, so its "
        "speed cannot be compared. Send both sides the same traffic."
    )


def open_questions(findings: Sequence[PartResult], tolerance: float, *, is_heavier: bool) -> str:
    cause = "the heavier traffic" if is_heavier else "chance"
    return f"{_listed([_doubted(f, tolerance, cause) for f in findings])}. {_LONGER}"


def remarks(
    result: Ruling,
    findings: Sequence[PartResult],
    traffic: Mapping[Trait, TraitPair],
    ratio: TrafficRatio,
) -> Iterator[str]:
    if result is not Ruling.SAME and (differences := _differences(traffic)):
        yield f"The traffic differs, and the comparison allows for it: {differences}."
    if ratio.is_burstier or ratio.is_smoother:
        yield f"Requests came more in bursts {'after' if ratio.is_burstier else 'before'}."
    if result is Ruling.WORSE and (gains := [f for f in findings if f.result is Ruling.BETTER]):
        yield f"On the other hand, {_listed([_told(finding) for finding in gains])}."
    if Trait.PROMPT_TOKENS not in traffic:
        yield "The source does not give prompt lengths, so they are taken to be alike."
    elif Trait.PREFIX_CACHE_HIT_RATIO not in traffic:
        yield "The source does not give prefix cache hits, so they are taken to be alike."
    if all(finding.part != DECODE for finding in findings):
        yield "The source gives no time between tokens, so decode is not compared."


def _told(finding: PartResult) -> str:
    size = finding.change.estimate if finding.change else 0.0
    more = f"{percent(abs(size))} {'more' if size > 0 else 'less'} time"
    if finding.basis is Yardstick.PER_TOKEN:
        return (
            f"prefill is {percent(size)} slower per token"
            if size > 0
            else f"prefill takes {more} per token"
        )
    if finding.part == DECODE:
        return (
            f"a decode step is {percent(size)} slower"
            if size > 0
            else f"a decode step takes {more}"
        )
    return _moved(finding)


def _moved(finding: PartResult) -> str:
    if finding.basis is Yardstick.OF_REQUESTS:
        return (
            f"{percent(finding.after)} of requests failed, against {percent(finding.before)} before"
        )
    name = _NAMES.get(finding.part, finding.part)
    return f"{name} went from {duration(finding.before)} to {duration(finding.after)}"


def _doubted(finding: PartResult, tolerance: float, cause: str) -> str:
    if finding.basis in (Yardstick.OF_TTFT, Yardstick.OF_REQUESTS):
        return f"{_moved(finding)}, which {cause} could explain"
    if finding.change is None:
        return f"{finding.part} cannot be told apart from its traffic"
    estimate, _, high = finding.change
    looks = f"{percent(estimate)} slower" if estimate > tolerance / 2 else "no slower"
    most = f"{percent(math.ceil(high * 100) / 100)} slower"  # never the tolerance itself
    if estimate > tolerance:
        return f"{finding.part} looks {looks}, but that is not sure"
    return f"{finding.part} looks {looks}, but could be up to {most}"


def _differences(traffic: Mapping[Trait, TraitPair]) -> str:
    return _listed([_differs(trait, shift) for trait, shift in traffic.items() if shift.differs])


def _differs(trait: Trait, shift: TraitPair) -> str:
    if trait is Trait.PREFIX_CACHE_HIT_RATIO:
        return f"prefix cache hits went from {percent(shift.before)} to {percent(shift.after)}"
    has_grown = shift.after > shift.before
    size = percent(abs(shift.after / shift.before - 1)) if shift.before else "far"
    if trait is Trait.REQUESTS_PER_SECOND:
        return f"each replica gets {size} {'more' if has_grown else 'fewer'} requests"
    what = "prompts" if trait is Trait.PROMPT_TOKENS else "answers"
    return f"{what} are {size} {'longer' if has_grown else 'shorter'}"


def _listed(parts: Sequence[str]) -> str:
    return ", and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))
