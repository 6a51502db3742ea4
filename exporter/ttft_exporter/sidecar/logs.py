"""The sidecar's log, as text or as JSON lines, on standard error."""

import contextlib
import json
import logging
import select
import sys
import threading
from datetime import UTC, datetime
from typing import TextIO

from ttft_exporter.plumbing.notices import log


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower().replace("warning", "warn"),
            "msg": record.getMessage(),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _NeverBlocking(logging.StreamHandler[TextIO]):
    """If nobody reads the log, lines are lost: the threads that write them must go on."""

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError, ValueError):  # not every stream can be asked
            if not select.select([], [self.stream], [], 0)[1]:
                return
        super().emit(record)


def set_up_logging(level: str, as_json: bool) -> None:
    handler = _NeverBlocking(sys.stderr)
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter() if as_json else text)
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    threading.excepthook = _log_death


def _log_death(death: threading.ExceptHookArgs) -> None:
    log.error("internal error in a thread; please report it", exc_info=death.exc_value)
