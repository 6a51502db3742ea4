"""Takes an OTLP message from either receiver and hands each request to its engine's watcher."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Sequence

from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Interval
from ttft_exporter.plumbing.notices import Notices
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.otlp.field_limit import check_fields
from ttft_exporter.sidecar.otlp.forwarder import Forwarder
from ttft_exporter.sidecar.span_results import BatchResult, Lost
from ttft_exporter.sidecar.watcher import Watcher
from ttft_exporter.sources.spans import TARGET, Batch, Seen, Skipped, protobuf

MAX_MESSAGE_BYTES = 8 << 20
TOO_LARGE = f"it is over {MAX_MESSAGE_BYTES >> 20} MiB"


class RefusedError(Exception):
    def __init__(self, result: BatchResult, cause: str) -> None:
        super().__init__(cause)
        self.result = result


class Intake:
    def __init__(
        self,
        monitor: SidecarMonitor,
        watchers: Callable[[], Sequence[Watcher]],
        forwarder: Forwarder | None,
    ) -> None:
        self._monitor, self._watchers, self._forwarder = monitor, watchers, forwarder
        self._seen, self._notices = Seen(), Notices()
        self._lock = threading.Lock()  # one message in memory in decoded form at a time

    def accept(self, message: bytes, sender: str) -> None:
        """Raises RefusedError, which the receiver passes to `note_refusal`."""
        results: Counter[str] = Counter()
        with self._lock:
            try:
                check_fields(message)
                batches = protobuf.decode(message)
            except UnreadableError as error:
                raise RefusedError(BatchResult.MALFORMED, str(error)) from None
            for batch in batches:
                self._deliver(batch, sender, results)
        self._monitor.count(self._monitor.batches, BatchResult.ACCEPTED)
        for result, spans in results.items():
            self._monitor.count(self._monitor.spans, result, spans)
        if self._forwarder:
            self._forwarder.offer(message)

    def note_refusal(self, refusal: RefusedError) -> None:
        self._monitor.count(self._monitor.batches, refusal.result)
        self._notices.say(logging.WARNING, f"refused a batch of spans: {refusal}")

    def _deliver(self, batch: Batch, sender: str, results: Counter[str]) -> None:
        watcher = self._watcher_for(batch.target, sender)
        for span in batch.spans:
            if isinstance(span, Skipped):
                results[span] += 1
            elif watcher is None:
                results[Lost.UNASSIGNED] += 1
            elif isinstance(span, Interval):
                results[Skipped.OTHER if watcher.offer(span) else Lost.DROPPED] += 1
            elif self._seen.is_repeat(span):
                results[Skipped.DUPLICATE] += 1
            elif not watcher.offer(span):
                results[Lost.DROPPED] += 1
        if results.get(Lost.UNASSIGNED):
            self._notices.say(
                logging.WARNING,
                "cannot tell which engine some spans are from; start each with "
                f"OTEL_RESOURCE_ATTRIBUTES={TARGET}=<its name>",
            )

    def _watcher_for(self, target: str | None, sender: str) -> Watcher | None:
        found = self._watchers()
        if target:
            found = [watcher for watcher in found if watcher.engine.name == target]
        elif len(found) > 1:
            host = sender.removeprefix("::ffff:")
            found = [w for w in found if _literal(w.engine.address.host) == host]
        return found[0] if len(found) == 1 else None


def _literal(host: str) -> str:
    return "127.0.0.1" if host == "localhost" else host
