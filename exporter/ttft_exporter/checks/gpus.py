"""What `ttft check` finds of the GPUs. NVML can hang, so every call has a time limit."""

from collections.abc import Iterator
from functools import cache

from ttft_exporter.checks import Finding, Level
from ttft_exporter.config import Config
from ttft_exporter.sources.gpu.owners import Owner
from ttft_exporter.sources.gpu.source import GpuSource


def check_gpus(config: Config) -> Iterator[Finding]:
    """None is a failure: TTFT is measured without GPUs, and the check may run elsewhere."""
    if not config.gpus:
        yield Finding(Level.NOTE, "GPUs are switched off")
        return
    source = GpuSource()
    try:
        snapshot = source.read()
        yield Finding(Level.OK if snapshot.has_values else Level.NOTE, str(snapshot))
        yield from (Finding(Level.NOTE, text) for text in (*snapshot.problems, *snapshot.gaps()))
        pids = cache(source.pids)
        for engine in config.engines if snapshot.gpus else ():
            claim = Owner(engine).claim(snapshot, True, pids)
            is_joined = claim.uuids and claim.uuids <= snapshot.gpus.keys()
            yield Finding(Level.OK if is_joined else Level.NOTE, f"{engine.name} {claim}")
            yield from (Finding(Level.NOTE, f"{engine.name}: {text}") for text in claim.problems)
    finally:
        source.close()
