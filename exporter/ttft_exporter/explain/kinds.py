"""Tells a file's kind from its first lines."""

import itertools
import re
import time
from collections.abc import Iterator
from enum import Enum, auto

from ttft_exporter.cold_starts.logs.reader import tells_of_a_start
from ttft_exporter.explain.other_formats import refusal_of_line
from ttft_exporter.explain.record_files import LOOK_AHEAD
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.sources.exposition import MAX_SCRAPE_BYTES
from ttft_exporter.sources.logs.lines import json_message, plain_lines, stamp_of
from ttft_exporter.sources.logs.status import status_line

# Logs have lines that begin with a bracket too.
_JSON = re.compile(r'\{|\[\s*(?:[\[\]{"]|[-\d.]+\s*[,\]]|$)')
_DUMP = re.compile(r'# (?:HELP|TYPE) |HTTP/[\d.]+ \d|[\w:]+\{\w+="|<(?i:!doctype|html)')


class Kind(Enum):
    DUMP = auto()
    JSON = auto()
    LOG = auto()


def recognise(lines: Iterator[str]) -> tuple[Kind, Iterator[str]]:
    """The kind, and all the lines again."""
    head: list[str] = []
    kind, filled, size = None, 0, 0
    for line in itertools.islice(lines, LOOK_AHEAD):
        head.append(line)
        size += len(line)
        if text := line.strip():
            filled += 1
            kind = _kind_of(text, filled)
        if kind or size > MAX_SCRAPE_BYTES:
            break
    if not filled:
        raise UnreadableError("it is empty")
    if kind is None and (refusal := next(filter(None, map(refusal_of_line, head)), None)):
        raise UnreadableError(refusal)
    return kind or Kind.DUMP, itertools.chain(head, lines)


def _kind_of(line: str, number: int) -> Kind | None:
    if line.startswith("{") and json_message(line) is not None:
        return Kind.LOG if _is_from_a_log(line) else Kind.JSON if number == 1 else None
    # The second line too, since `tail -c` or log rotation may have cut the first.
    if (number == 1 and _JSON.match(line)) or (number == 2 and line.startswith('{"')):
        return Kind.JSON
    if _DUMP.match(line):
        return Kind.DUMP
    is_cut_json = number == 1 and line.endswith("}")
    return Kind.LOG if not is_cut_json and _is_from_a_log(line) else None


def _is_from_a_log(line: str) -> bool:
    pieces = plain_lines(line)
    return any(stamp_of(p, time.time()) or tells_of_a_start(p) or status_line(p) for p in pieces)
