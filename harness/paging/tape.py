"""Scraped samples, as promtool's input. A steady stretch can be played again, to save CPU."""

import json
from collections import defaultdict

from harness.simulators.vllm_metrics import T0

SCRAPE_SECONDS = 15
# Samples lie on a finer grid than evaluations, so that a scrape can be of any age at one.
GRID_SECONDS = 3
_RISING = ("_total", "_sum", "_count", "_bucket")


class Tape:
    """Simulated seconds are those that the sidecar lived. Played seconds include the replays."""

    def __init__(self):
        self._series = defaultdict(dict)  # (name, labels, offset): value by simulated round
        self._played, self._rounds = [], 0

    @property
    def seconds_played(self):
        return len(self._played) * SCRAPE_SECONDS

    def add(self, offset, name, labels, value):
        """To the round that is under way. `offset` is the target's second within each round."""
        self._series[name, labels, offset][self._rounds] = value

    def end_round(self):
        self._played.append(self._rounds)
        self._rounds += 1

    def replay(self, lap, seconds):
        """The last `lap` seconds, over and over, until at least `seconds` more have been played."""
        rounds = range(self._rounds - lap // SCRAPE_SECONDS, self._rounds)
        self._played += [*rounds] * -(-seconds // lap)

    def total(self, name):
        """Of a counter over all targets, as last scraped, without replays."""
        return sum(values[max(values)] for key, values in self._series.items() if key[0] == name)

    def input_series(self, **labels):
        gap = f" _x{SCRAPE_SECONDS // GRID_SECONDS - 1} "
        return [
            {
                "series": f"{name}{{{_written([*labels.items(), *own])}}}",
                "values": "_ " * (offset // GRID_SECONDS) + gap.join(self._words(name, values)),
            }
            for (name, own, offset), values in self._series.items()
        ]

    def _words(self, name, values):
        shift, previous = 0.0, -1
        last = max(n for n, simulated in enumerate(self._played) if simulated in values)
        for position, simulated in enumerate(self._played[: last + 2]):
            if name.endswith(_RISING) and simulated <= previous:
                shift += values.get(previous, 0) - values.get(simulated - 1, 0)
            elif name.endswith("_timestamp_seconds"):  # promtool's clock starts at 0
                shift = (position - simulated) * SCRAPE_SECONDS - T0
            if simulated in values:
                yield f"{values[simulated] + shift:f}"
            else:
                yield "stale" if previous in values else "_"
            previous = simulated


def _written(labels):
    return ",".join(f"{name}={json.dumps(value)}" for name, value in labels)
