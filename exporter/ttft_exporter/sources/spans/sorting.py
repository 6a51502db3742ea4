"""Sorts records by their finish in bounded memory, whatever order their files are in."""

import heapq
import itertools
import pickle
import tempfile
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import IO

from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.readings import Record

RUN_RECORDS = 20_000
BATCH_RECORDS = 20
_FINISH = attrgetter("finished_at")


def by_finish(records: Iterable[Record], run_records: int = RUN_RECORDS) -> Iterator[Record]:
    """More than one run's worth go through a nameless temporary file."""
    records = iter(records)
    run = sorted(itertools.islice(records, run_records), key=_FINISH)
    if len(run) < run_records:
        yield from run
        return
    try:
        with tempfile.TemporaryFile() as file:
            offsets = [0]
            while run:
                for first in range(0, len(run), BATCH_RECORDS):
                    pickle.dump(run[first : first + BATCH_RECORDS], file)
                offsets.append(file.tell())
                run.clear()
                run = sorted(itertools.islice(records, run_records), key=_FINISH)
            runs = [_read_run(file, *extent) for extent in itertools.pairwise(offsets)]
            yield from heapq.merge(*runs, key=_FINISH)
    except OSError as error:
        raise TtftError(f"cannot sort the spans in a temporary file: {error.strerror}") from None


def _read_run(file: IO[bytes], position: int, end: int) -> Iterator[Record]:
    while position < end:
        file.seek(position)
        batch, position = pickle.load(file), file.tell()
        yield from batch
