"""Opens text files as people really save them: gzipped, UTF-16, with a BOM or CRLF."""

import contextlib
import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from ttft_exporter.model.errors import UnreadableError

MAX_LINE_CHARACTERS = 64 << 20  # a recording holds a whole scrape, escaped, on each line


class CutOffError(UnreadableError):
    """The file ends before its compressed stream does."""


def read_lines(path: str, on_read: Callable[[int], None] | None = None) -> Iterator[str]:
    """The lines of a file, or of standard input for `-`, in constant memory.

    `on_read` is told of each advance through a regular file, in its bytes on disk.
    """
    try:
        with contextlib.ExitStack() as stack:
            raw: Any = (
                sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
            )
            on_disk, position = raw, 0
            on_read = on_read if raw.seekable() else None
            if raw.peek(2).startswith(b"\x1f\x8b"):
                raw = gzip.GzipFile(fileobj=raw)
            encoding = json.detect_encoding(raw.peek(4))
            text = io.TextIOWrapper(raw, encoding=encoding, errors="replace", newline=None)
            while line := text.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise UnreadableError(f"a line is over {MAX_LINE_CHARACTERS >> 20} MiB long")
                if on_read and (advance := on_disk.tell() - position):
                    position += advance
                    on_read(advance)
                yield line
    except EOFError:
        raise CutOffError("the compressed file is cut off") from None
    except (gzip.BadGzipFile, zlib.error):
        raise CutOffError("the compressed file is damaged") from None
    except OSError as error:
        raise UnreadableError((error.strerror or str(error)).lower()) from None


def read_text(lines: Iterable[str], limit: int) -> str:
    text = io.StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > limit:
            size = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
            raise UnreadableError(f"it is over the limit of {size}")
    return text.getvalue()
