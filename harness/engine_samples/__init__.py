"""One file for each engine, with a list `SAMPLES`. The contract suite finds them by itself."""

import importlib
import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.captures import DATA

REAL = DATA / "engine-samples"
_RISING = re.compile(
    r"^(\S*(?:_total|_sum|_count|_bucket|_success|_failure|_us|histogram_ms))(\{.*\}) (\S+)$", re.M
)


@dataclass(frozen=True)
class Sample:
    name: str  # its row in the support table
    evidence: str  # live, capture or source
    source: Path | Callable[[], str]
    kind: str
    requests: int
    phases: dict  # means, worked out from the scrape's own sums
    role: str = "both"
    hit_ratio: float | None = None
    per_token: float | None = None

    def scrape_text(self, times=1):
        """As it would be after that many times the same traffic."""
        if isinstance(self.source, Path) and not self.source.exists():
            pytest.skip(f"needs the real sample {self.source.name}; see CONTRIBUTING.md")
        text = self.source.read_text() if isinstance(self.source, Path) else self.source()
        if times == 1:
            return text
        return _RISING.sub(lambda m: f"{m[1]}{m[2]} {float(m[3]) * times}", text)


def every_sample():
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [sample for module in modules for sample in importlib.import_module(module).SAMPLES]
