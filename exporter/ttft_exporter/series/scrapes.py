"""Follows a sidecar's /metrics from scrape to scrape, so that `explain` can be pointed at one."""

import itertools
import math
from collections import defaultdict

from ttft_exporter import catalogue as c
from ttft_exporter.accounting.history import History
from ttft_exporter.accounting.polls.backlog import watched_between
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.window import Window
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.series.cold_starts import starting_notes_of
from ttft_exporter.series.reader import SeriesReader
from ttft_exporter.series.verdicts import verdicts_on_ranks
from ttft_exporter.series.view import View
from ttft_exporter.sources import exposition
from ttft_exporter.sources.engines.adapter import histogram_names
from ttft_exporter.sources.exposition import Samples

_METRICS = list(itertools.chain(*c.SECTIONS.values()))
_HISTOGRAMS = histogram_names(*(m.name for m in _METRICS if m.kind == "histogram"))
_RISING = {m.name for m in _METRICS if m.kind == "counter"} | _HISTOGRAMS
_GAUGES = {m.name for m in _METRICS if m.kind == "gauge"} | {c.FAILED_STARTS.name}
_WANTED = _RISING | _GAUGES


def is_sidecar_scrape(text: str) -> bool:
    return c.BUILD_INFO.name in text or f"\n{c.FIRST_TOKEN}_bucket" in text


def last_read(text: str) -> float:
    return View.of_scrape(exposition.parse(text, {c.LAST_READ.name})).largest(c.LAST_READ) or 0.0


class SidecarScrapes:
    def __init__(self, config: Config | None, history: History, instance: str = "") -> None:
        """With a config, requests are judged again by its budgets.

        `instance` tells this sidecar from others that have the same history.
        """
        self._labels = {"instance": instance} if instance else {}
        self._reader = SeriesReader(history, config)
        self._samples: Samples = {}
        self._gauges, self._at = View(), -math.inf
        self.has_read = self.restarted = False

    def count_from_zero(self) -> None:
        self.has_read = True

    def take(self, text: str, at: float) -> bool:
        """Returns whether it could be read."""
        try:
            samples = exposition.parse(text, _WANTED)
        except UnreadableError:
            return False
        if c.BUILD_INFO.name not in samples or exposition.ends_abruptly(text):
            return False
        increase = _increase(samples, self._samples if self.has_read else samples)
        if increase is None:
            self.restarted, increase = True, _increase(samples, {}) or {}
        seconds, added = watched_between(self._at, at), View.of_scrape(increase, **self._labels)
        self._samples, self._at, self.has_read = samples, at, True
        gauges = {name: samples[name] for name in samples.keys() & _GAUGES}
        self._gauges = View.of_scrape(gauges, **self._labels)
        self._reader.take(at, seconds, added, self._gauges)
        if seconds:
            self._reader.sample(at, seconds, self._gauges, added)
        return True

    def window(
        self, since: float = -math.inf, *, is_timed: bool = True, problem: str = ""
    ) -> Window:
        verdicts = {math.inf: verdicts_on_ranks(self._gauges)} if is_timed else {}
        return self._reader.window(
            since, self._gauges, is_timed=is_timed, problem=problem, verdicts=verdicts
        )

    def starting_notes(self) -> list[str]:
        replicas = self._gauges.by_replica().items()
        return [note for name, view in replicas for note in starting_notes_of(name, view, self._at)]


def _increase(samples: Samples, earlier: Samples) -> Samples | None:
    """None if a counter fell."""
    increase: Samples = defaultdict(dict)
    for name in _RISING & samples.keys():
        for labels, value in samples[name].items():
            increase[name][labels] = value - earlier.get(name, {}).get(labels, 0)
            if increase[name][labels] < 0 and earlier:
                return None
    return increase
