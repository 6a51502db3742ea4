"""Polls one configured engine: its metrics, and the further sources that were asked for."""

import time
from dataclasses import replace

from ttft_exporter.config import Drain, Engine
from ttft_exporter.model.errors import TtftError, naming
from ttft_exporter.model.readings import Poll
from ttft_exporter.sources.discovery import look_up, pods_of
from ttft_exporter.sources.engines import tensorrt_llm
from ttft_exporter.sources.polling import Poller
from ttft_exporter.sources.trtllm.readers import Clock, Iterations, RecordEndpoint, RecordFiles

MOST_PODS_NAMED = 3


def only_pod(engine: Engine) -> Engine:
    """For a command that watches one engine. One pod of several cannot speak for the rest."""
    if not engine.dns:
        return engine
    with naming(engine.address.host):
        pods = pods_of(engine, look_up(engine.address.host))
    if pods[1:]:
        some = ", ".join(pod.address.server for pod in pods[:MOST_PODS_NAMED])
        raise TtftError(
            f"{engine.address.host} stands for {len(pods)} pods (dns: true); give the URL of "
            f"their sidecar, or of one pod, such as {some}"
        )
    return pods[0]


class EnginePoller(Poller):
    def __init__(self, engine: Engine, *, filtered: bool = True) -> None:
        super().__init__(engine.address, filtered=filtered)
        self._engine = engine
        self._records: RecordEndpoint | RecordFiles | None = None
        self._iterations: Iterations | None = None
        self._clock = Clock()
        self._has_baseline = False

    @property
    def problems(self) -> dict[str, str | None]:
        """For each further source in use, why its last read failed."""
        return {s.name: s.problem for s in (self._records, self._iterations) if s is not None}

    def notes(self) -> list[str]:
        """For someone who gave a command the config that a running sidecar may have too."""
        taken = [name for name in self.problems if name in self._engine.drain]
        notes = [f"Not read: {problem}." for problem in self.problems.values() if problem]
        if taken:
            notes.append(
                f"This empties the engine's {' and '.join(taken)}, as `drain` in the config says. "
                "A sidecar that drains them too loses them meanwhile; give its URL instead."
            )
        return notes

    def poll(self) -> Poll:
        poll = super().poll()
        if not (self._engine.drain or self._engine.records_path):
            return poll
        if poll.kind != tensorrt_llm.KIND or poll.error or poll.status != 200:
            if self._iterations:  # what comes up next may be another process, or another kind
                self._iterations.close()
                self._iterations = None
            return poll
        self._open()
        records = []
        if self._records:
            records = self._clock.dated(self._records.entries(), time.time() + poll.clock_offset)
        # What the first read finds is from before the first scrape, and in no count.
        had_baseline, self._has_baseline = self._has_baseline, True
        return replace(
            poll,
            iteration=self._iterations.last if self._iterations else None,
            records=tuple(records) if had_baseline else (),
        )

    def close(self) -> None:
        super().close()
        for source in (self._records, self._iterations):
            if source is not None:
                source.close()

    def _open(self) -> None:
        engine = self._engine
        if self._records is None and engine.records_path:
            self._records = RecordFiles(engine.records_path)
        elif self._records is None and Drain.RECORDS in engine.drain:
            self._records = RecordEndpoint(self._client, engine.address.root)
        if self._iterations is None and Drain.ITERATIONS in engine.drain:
            self._iterations = Iterations(engine.address)
