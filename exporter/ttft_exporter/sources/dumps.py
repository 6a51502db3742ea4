"""A saved scrape, with or without the headers that `curl -i` puts before it."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.plumbing.files import read_text
from ttft_exporter.sources.exposition import MAX_SCRAPE_BYTES

_STATUS_LINE = re.compile(r"HTTP/[\d.]+ (\d{3})")


@dataclass(frozen=True, slots=True)
class Dump:
    text: str
    at: float | None  # from the Date header, if it was saved with `curl -i`


def read_dump(lines: Iterable[str]) -> Dump:
    """A saved scrape, less any HTTP headers: one block of them for each redirect."""
    text, status, at = read_text(lines, MAX_SCRAPE_BYTES), "200", None
    while status_line := _STATUS_LINE.match(text.lstrip()):
        headers, _, text = text.lstrip().partition("\n\n")
        status = status_line[1]
        if date := re.search(r"^date:(.+)$", headers, re.IGNORECASE | re.MULTILINE):
            with contextlib.suppress(ValueError, OverflowError):
                at = parsedate_to_datetime(date[1].strip()).timestamp()
    if status != "200":
        raise UnreadableError(f"it is a saved HTTP {status} answer, not a scrape")
    return Dump(text, at)
