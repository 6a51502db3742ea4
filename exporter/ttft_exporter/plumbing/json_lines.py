"""Streams the objects of a JSON-lines file, also one that a crash cut off."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import LATEST_TIME
from ttft_exporter.plumbing.files import MAX_LINE_CHARACTERS, CutOffError, read_text

Entry = tuple[int, Mapping[str, Any]]  # line number, object


def entries(lines: Iterator[str], warn: Callable[[str], None]) -> Iterator[Entry]:
    """A damaged line is skipped with a warning. A single document may span many lines."""
    damaged: list[int] = []
    read = 0
    try:
        for line_number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            if not read and not damaged and _opens_a_document(line):
                yield from _document(itertools.chain([line], lines))
                return
            if isinstance(entry := parsed(line.lstrip("\ufeff")), dict):
                read += 1
                yield line_number, entry
            elif len(damaged) < 1000:
                damaged.append(line_number)
            else:
                raise UnreadableError("over 1000 lines are not JSON objects")
    except CutOffError as error:
        if not read:
            raise
        warn(f"{error}; what comes before that was read")
    if damaged and not read:
        raise UnreadableError("it is cut off, or not JSON", damaged[0])
    if damaged:
        more = f" and {len(damaged) - 1} more" if damaged[1:] else ""
        warn(f"skipped line {damaged[0]}{more}: cut off, or not JSON")


def number(entry: Mapping[str, Any], key: str, default: float | None = None) -> float:
    value = entry.get(key, default)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f'"{key}" is not a number')
    if not abs(value) < LATEST_TIME:
        raise ValueError(f'"{key}" is not a time in seconds')
    return float(value)


def _opens_a_document(line: str) -> bool:
    return line.lstrip().startswith("[") or line.rstrip().endswith(("{", "["))


def _document(lines: Iterator[str]) -> Iterator[Entry]:
    """Indented JSON as `jq .` writes it: one value, an array of them, or several in a row."""
    text = read_text(lines, MAX_LINE_CHARACTERS)
    decoder, position, line_number = json.JSONDecoder(), 0, 1
    while True:
        start = position
        while position < len(text) and text[position].isspace():
            position += 1
        if position == len(text):
            return
        line_number += text.count("\n", start, position)
        try:
            value, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "lineno", line_number)
            raise UnreadableError("it is cut off, or not JSON", where) from None
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield line_number, item
        line_number += text.count("\n", position, end)
        position = end


def parsed(text: str | bytes | bytearray) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
