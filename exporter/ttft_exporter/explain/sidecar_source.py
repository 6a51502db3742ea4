"""Reads a sidecar's own /metrics back into tallies, so that `explain` can be pointed at one."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

from ttft_exporter import catalogue as c
from ttft_exporter.attribution import entries
from ttft_exporter.attribution.accountant import Book
from ttft_exporter.attribution.report import ModelReport, absence, report_model
from ttft_exporter.attribution.starts import ColdStart
from ttft_exporter.attribution.steps import Discard, Load, Step
from ttft_exporter.attribution.sums import Sums
from ttft_exporter.attribution.tally import (
    TAIL_THRESHOLDS,
    Caveat,
    Judged,
    Prefills,
    Split,
    Tally,
    Total,
)
from ttft_exporter.attribution.tracker import State, Status
from ttft_exporter.attribution.verdict import Now
from ttft_exporter.config import Budget, Config, ModelBudgets
from ttft_exporter.errors import UnreadableError
from ttft_exporter.outputs.series import COUNTS, bound_label
from ttft_exporter.phases import Phase
from ttft_exporter.readings import OUTCOMES, TOKEN_SOURCES, Histogram, Pool, Role
from ttft_exporter.sources import exposition
from ttft_exporter.sources.exposition import Samples

_METRICS = list(itertools.chain(*c.SECTIONS.values()))
_RISING = {m.name for m in _METRICS if m.kind == "counter"} | {
    m.name + part
    for m in _METRICS
    if m.kind == "histogram"
    for part in ("_bucket", "_sum", "_count")
}
GAUGES_HOLD_SECONDS = 5.0
FEW_REQUESTS = 10
_WANTED = _RISING | {metric.name for metric in _METRICS}


def is_sidecar_page(text: str) -> bool:
    return c.BUILD_INFO.name in text or f"\n{c.FIRST_TOKEN}_bucket" in text


def last_read(text: str) -> float:
    return _View(exposition.parse(text, {c.LAST_READ.name})).largest(c.LAST_READ) or 0.0


class _View:
    """The samples that have these labels."""

    def __init__(self, samples: Samples, **labels: str) -> None:
        self._samples, self._labels = samples, labels

    def where(self, **labels: str) -> "_View":
        return _View(self._samples, **self._labels, **labels)

    def of(self, pool: Pool) -> "_View":
        return self.where(model_name=pool.model, serving_role=pool.role)

    def pools(self) -> list[Pool]:
        judged = self.where(vantage="engine")
        return [
            Pool(model, role)
            for role in Role
            for model in judged.where(serving_role=role).by(c.BUDGET_REQUESTS, "model_name")
        ]

    def _matching(self, metric: c.Metric) -> Iterator[tuple[dict[str, str], float]]:
        for labels, value in self._samples.get(metric.name, {}).items():
            if self._labels.items() <= (named := dict(labels)).items() and exposition.usable(value):
                yield named, value

    def by(self, metric: c.Metric, label: str) -> Sums[str]:
        sums: Sums[str] = Sums()
        for labels, value in self._matching(metric):
            sums.add(labels.get(label, ""), value)
        return sums

    def get(self, metric: c.Metric) -> float | None:
        return self.by(metric, "").get("")

    def largest(self, metric: c.Metric) -> float | None:
        return max((value for _, value in self._matching(metric)), default=None)

    def phases(self, metric: c.Metric) -> Sums[Phase]:
        seconds = self.by(metric, "phase")
        return Sums({phase: seconds[phase] for phase in Phase if phase in seconds})

    def split(self, requests: c.Metric, seconds: c.Metric) -> Split:
        return Split(self.get(requests) or 0, self.phases(seconds))

    def histogram(self, metric: c.Metric) -> Histogram | None:
        for labels, histogram in exposition.histograms(self._samples, metric.name).items():
            if self._labels.items() <= dict(labels).items():
                return histogram
        return None


class SidecarSource:
    def __init__(self, config: Config | None, book: Book) -> None:
        """With a config, requests are judged again by its budgets."""
        self._config, self._book = config, book
        self._page: Samples = {}
        self._at: float | None = None
        self.has_read = self.restarted = False
        self.cold_starts: list[ColdStart] = []

    def count_from_zero(self) -> None:
        self.has_read = True

    def take(self, text: str, at: float) -> bool:
        try:
            page = exposition.parse(text, _WANTED)
        except UnreadableError:
            return False
        if c.BUILD_INFO.name not in page or exposition.ends_abruptly(text):
            return False
        increase = _increase(page, self._page if self.has_read else page)
        if increase is None:
            self.restarted, increase = True, _increase(page, {}) or {}
        elapsed = max(at - self._at, 0.0) if self._at is not None else 0.0
        self._page, self._at, self.has_read = page, at, True
        for target in _View(page).by(c.COLD_STARTS, "target"):
            now, added = _View(page, target=target), _View(increase, target=target)
            seconds, ready_at = now.get(c.LAST_COLD_START), now.get(c.READY_AT)
            if added.get(c.COLD_STARTS) and seconds is not None and ready_at is not None:
                estimated = bool(now.get(c.LAST_COLD_START_ESTIMATED))
                self.cold_starts.append(ColdStart(seconds, ready_at, estimated))
            # Gauges speak for the time since the last page only if that was short.
            is_stalled = now.where(state=State.STALLED).get(c.STATE) or 0
            stalled = elapsed * is_stalled if 0 < elapsed <= GAUGES_HOLD_SECONDS else None
            for pool in now.pools():
                self._book(pool, at, self._tally(pool, now.of(pool), added.of(pool), stalled))
        return True

    def statuses(self) -> dict[str, Status]:
        return {
            target: Status(state)
            for state in State
            for target, present in _View(self._page, state=state).by(c.STATE, "target").items()
            if present
        }

    def report_model(self, pool: Pool, tally: Tally) -> ModelReport:
        view = _View(self._page).of(pool)
        kinds = list(view.by(c.ENGINE_INFO, "engine"))
        targets = view.by(c.ENGINE_INFO, "target")
        states = [status.state for name, status in self.statuses().items() if name in targets]
        now = Now(
            view.get(c.WAITING),
            view.get(c.RUNNING),
            view.largest(c.KV_USAGE),
            view.largest(c.LONGEST_WAIT) or 0.0,
            stalled=State.STALLED in states,
            absent=absence(states),
            deferred=view.get(c.DEFERRED),
            role=pool.role,
            engine=kinds[0] if len(kinds) == 1 else None,
        )
        return report_model(pool, tally, self._budgets(pool.model), now)

    def _budgets(self, model: str) -> ModelBudgets:
        if self._config:
            return ModelBudgets((), self._config.budgets_for(model).unsized)
        budgets = []
        for name in _View(self._page, model_name=model).by(c.BUDGET_REQUESTS, "budget"):
            view = _View(self._page, budget=name)
            ttft, target = view.get(c.BUDGET), view.get(c.BUDGET_TARGET)
            if ttft and target and target < 1:
                per_token, phases = view.get(c.BUDGET_PER_TOKEN), view.phases(c.BUDGET_PHASE)
                budgets.append(Budget(name, model, None, ttft, target, per_token, phases))
        return ModelBudgets(tuple(budgets[:-1]), budgets[-1] if budgets else Budget())

    def _tally(self, pool: Pool, now: _View, added: _View, stalled: float | None) -> Tally:
        tally, budgets = Tally(), self._budgets(pool.model)
        step = _step(pool, now, added, stalled)
        entries.enter_step(tally, step)
        tally.split = added.split(c.ATTRIBUTED, c.PHASE_SECONDS)
        tally.totals.add(Total.DECODED_REQUESTS, tally.split.requests)
        tally.totals.add(Total.EXACT_REQUESTS, 0 if self._config else added.get(c.EXACT) or 0)
        tally.caveats.add(Caveat.FROM_SIDECAR)
        if step.first_tokens:
            entries.enter_quantiles(tally, step.first_tokens)
            entries.enter_breaches(tally, step.first_tokens, budgets.unsized)
        _enter_bands(tally, added, budgets.unsized)
        for size, requests in added.by(c.SIZED_REQUESTS, "up_to_tokens").items():
            if requests:
                sized = added.where(up_to_tokens=size)
                tokens, seconds = sized.get(c.SIZED_TOKENS), sized.get(c.SIZED_SECONDS)
                tally.by_prompt[float(size)] = Prefills(requests, tokens or 0, seconds or 0)
        if self._config is None:  # the sidecar's own counts are better than these estimates
            for budget in budgets:
                tally.budgets[budget.name] = _judged(added.where(budget=budget.name))
        else:  # its buckets are estimates themselves, so they prove no bound
            tally.caveats.add(Caveat.BREACHES_UNBOUNDED)
        return tally


def _increase(page: Samples, earlier: Samples) -> Samples | None:
    """None if a counter fell."""
    increase: Samples = defaultdict(dict)
    for name in _RISING & page.keys():
        for labels, value in page[name].items():
            increase[name][labels] = value - earlier.get(name, {}).get(labels, 0)
            if increase[name][labels] < 0 and earlier:
                return None
    return increase


def _step(pool: Pool, now: _View, added: _View, stalled: float | None) -> Step:
    named = added.by(c.REQUESTS, "outcome") | added.by(c.PROMPT_TOKENS, "source")
    counts = {count: named[count] for count in (*OUTCOMES, *TOKEN_SOURCES) if count in named}
    counts |= {n: value for n, m in COUNTS.items() if (value := added.get(m)) is not None}
    discarded = added.by(c.DISCARDED, "reason")
    gauges = [None if stalled is None else now.get(m) for m in (c.WAITING, c.RUNNING, c.KV_USAGE)]
    waiting, running, kv_usage = gauges
    return Step(
        pool,
        (),
        0,
        0,
        first_tokens=added.histogram(c.FIRST_TOKEN),
        inter_token=added.histogram(c.INTER_TOKEN),
        decode_seconds=added.get(c.DECODE_SECONDS),
        discarded={reason: round(discarded.get(reason, 0)) for reason in Discard},
        counts=counts,
        load=Load(
            waiting,
            running,
            kv_usage,
            added.get(c.WAITING_SECONDS),
            stalled_seconds=stalled,
            deferred_seconds=added.get(c.DEFERRED_SECONDS),
        ),
    )


def _enter_bands(tally: Tally, added: _View, budget: Budget) -> None:
    """The requests between each tail threshold and the next, each at their mean."""
    tails = [
        added.where(over=bound_label(over)).split(c.TAIL_REQUESTS, c.TAIL_PHASE_SECONDS)
        for over in TAIL_THRESHOLDS
    ]
    edges = itertools.pairwise([0, *TAIL_THRESHOLDS, math.inf])
    splits = itertools.pairwise([tally.split, *tails, Split()])
    for (low, high), (wider, narrower) in zip(edges, splits, strict=True):
        band = Split(wider.requests - narrower.requests, Sums(wider.phases))
        band.phases.merge(narrower.phases, -1)
        if band.requests < 1e-6:
            continue
        means = band.means()
        if low < budget.ttft < high and band.requests > FEW_REQUESTS:
            # Their mean cannot say how many of so many were over; the first tokens can.
            breaches = tally.budgets[budget.name].breaches
            slow = min(max(breaches - narrower.requests, 0), band.requests)
            scale = max(budget.ttft * 1.001 / sum(means.values()), 1)
            if slow:
                entries.enter_finished(
                    tally, {p: s * scale for p, s in means.items()}, slow, budget
                )
            rest = min(sum(means.values()), budget.ttft)
            entries.enter_finished(tally, means, band.requests - slow, budget, rest)
        else:
            entries.enter_finished(tally, means, band.requests, budget)


def _judged(added: _View) -> Judged:
    counters = (c.BUDGET_REQUESTS, c.BREACHES, c.CERTAIN_BREACHES, c.POSSIBLE_BREACHES)
    requests, breaches, certain, possible = (added.get(metric) or 0 for metric in counters)
    slow = added.split(c.SLOW_REQUESTS, c.SLOW_PHASE_SECONDS)
    return Judged(requests, breaches, certain, possible, slow, added.phases(c.OVERRUN))
