"""SIGTERM, SIGINT and SIGHUP, taken by a thread of their own, since any other may be stuck."""

import os
import signal
import threading
import time
from collections.abc import Callable

EXIT_WITHIN_SECONDS = 1.2


class Signals:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.on_hangup: Callable[[], None] = lambda: None
        self._numbers, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        threading.Thread(target=self._take, name="signals", daemon=True).start()

    def _take(self) -> None:
        while (number := os.read(self._numbers, 1)[0]) not in (signal.SIGTERM, signal.SIGINT):
            if number == signal.SIGHUP:
                self.on_hangup()
        self.stop.set()
        time.sleep(EXIT_WITHIN_SECONDS)
        os._exit(0)
