"""Recordings: one JSON object per poll and line, optionally gzipped."""

import gzip
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.phases import Phase, Phases
from ttft_exporter.model.readings import Iteration, Poll, Rank, Record, Role
from ttft_exporter.plumbing.json_lines import number
from ttft_exporter.sources.exposition import usable

_OPTIONAL = ("error", "took", "clock_offset", "kind", "model")


def is_poll(entry: Mapping[str, Any]) -> bool:
    return "t" in entry and "status" in entry


def poll_from(entry: Mapping[str, Any]) -> Poll:
    """Raises ValueError, naming the key."""
    status, body = entry.get("status"), entry.get("body") or ""
    if status is not None and type(status) is not int:
        raise ValueError('"status" is neither a whole number nor null')
    if not isinstance(body, str):
        raise ValueError('"body" is not text')
    error = str(entry.get("error") or "")
    return Poll(
        at=number(entry, "t"),
        status=status or None,
        # JSON can spell half a surrogate pair, which no output could encode.
        body=body if body.isascii() else body.encode(errors="replace").decode(),
        error=error or ("" if status else "no answer"),
        # The plain form does not say why a poll failed; a closed port is the usual reason.
        refused=not status and bool(entry.get("refused", not error)),
        took=number(entry, "took", 0.0),
        clock_offset=number(entry, "clock_offset", 0.0),
        kind=str(entry.get("kind") or ""),
        model=str(entry.get("model") or "")[:1024].encode(errors="replace").decode(),
        iteration=_iteration(entry.get("iteration")),
        records=_records(entry.get("records") or []),
    )


def _iteration(entry: object) -> Iteration | None:
    if not isinstance(entry, dict):
        return None
    known = [key for key in Iteration._fields[1:] if entry.get(key) is not None]
    figures: dict[str, Any] = {key: entry.get(key) for key in ("number", *known)}
    with suppress(TypeError):
        ranks = tuple(Rank(*rank) for rank in figures.pop("ranks", ()))
        of_ranks = [value for rank in ranks for value in rank if value is not None]
        if all(isinstance(v, int | float) and usable(v) for v in (*figures.values(), *of_ranks)):
            return Iteration(**figures, ranks=ranks or None)
    raise ValueError('"iteration" holds something that is not a count')


def _records(entries: Any) -> tuple[Record, ...]:
    try:
        return tuple(map(_record, entries))
    except (ValueError, TypeError, LookupError, AttributeError):
        raise ValueError('"records" holds something that is not a request\'s times') from None


def _record(entry: Mapping[str, Any]) -> Record:
    polled, role, blocks = (entry.get(key) for key in ("polled", "role", "cache_blocks"))
    record = Record(
        number(entry, "arrived_at"),
        number(entry, "ttft"),
        number(entry, "duration"),
        _phases(entry["phases"]),
        polled=_phases(polled) if polled else None,
        role=Role(role) if role else None,
        cache_blocks=(blocks[0], blocks[1]) if blocks else None,
    )
    figures = [*record.phases.values(), *(record.polled or {}).values(), *(blocks or ())]
    adds_up = math.isclose(sum(record.phases.values()), record.ttft, abs_tol=1e-6)
    if not (record.phases and adds_up and all(map(usable, [*figures, record.duration]))):
        raise ValueError
    return record


def _phases(seconds: Mapping[str, Any]) -> Phases:
    return {Phase(name): number(seconds, name) for name in seconds}


def _known(fields: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value not in (None, "")}


class RecordingWriter:
    def __init__(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        self._stream = stream

    def write(self, poll: Poll) -> None:
        entry: dict[str, object] = {"t": poll.at, "status": poll.status, "body": poll.body}
        entry |= {key: getattr(poll, key) for key in _OPTIONAL if getattr(poll, key)}
        if poll.refused:
            entry["refused"] = True
        if poll.iteration:
            entry["iteration"] = _known(poll.iteration._asdict())
        if poll.records:
            entry["records"] = [_known(record._asdict()) for record in poll.records]
        self._stream.write(json.dumps(entry).encode() + b"\n")
        self._stream.flush()  # so that a crash loses at most this line


@contextmanager
def new_recording(path: Path) -> Iterator[RecordingWriter]:
    try:
        with path.open("xb") as file:
            is_gzip = path.suffix == ".gz"
            with gzip.GzipFile(filename="", fileobj=file, mode="wb") if is_gzip else file as stream:
                yield RecordingWriter(stream)
    except FileExistsError:
        raise TtftError(f"{path} exists; a recording is never overwritten") from None
    except OSError as error:
        raise TtftError(f"cannot write {path}: {error.strerror}") from None
