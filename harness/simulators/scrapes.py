"""What a scraper collects in simulated time."""

import json
from collections import defaultdict


class Scrapes:
    """Samples as a scraper would keep them: by series, then by whole Unix second."""

    def __init__(self):
        self._targets = defaultdict(lambda: defaultdict(dict))

    def add(self, at, text, **labels):
        target = self._targets[",".join(f"{k}={json.dumps(v)}" for k, v in labels.items())]
        for line in text.splitlines():
            if line[0] != "#":
                series, _, value = line.rpartition(" ")
                target[series][round(at)] = value

    def __iter__(self):
        for labels, target in self._targets.items():
            for series, samples in target.items():
                name, _, own = series.partition("{")
                yield name, f"{name}{{{labels}{',' if own else '}'}{own}", samples

    def lines(self, unit=1):
        for _, series, samples in self:
            yield from (f"{series} {v} {at * unit}\n" for at, v in samples.items())
