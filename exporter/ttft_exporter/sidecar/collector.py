"""Builds /metrics from the monitor, afresh for each scrape. It never waits for an engine."""

from ttft_exporter import __version__
from ttft_exporter import catalogue as c
from ttft_exporter.accounting.accountant import Fate
from ttft_exporter.accounting.tally import Judged
from ttft_exporter.model.phases import in_order
from ttft_exporter.model.readings import Timer
from ttft_exporter.model.status import State
from ttft_exporter.monitor.accounts import EngineAccount
from ttft_exporter.plumbing.notices import Notices
from ttft_exporter.series import export
from ttft_exporter.series.cold_starts import add_starts
from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sidecar.span_results import BatchResult, ForwardResult, Lost
from ttft_exporter.sources.spans import Skipped


class MetricsCollector:
    def __init__(self, monitor: SidecarMonitor) -> None:
        self._monitor, self._notices = monitor, Notices()

    def collect(self) -> Families:
        out, monitor = Families(), self._monitor
        out.add(c.BUILD_INFO, [__version__], 1)
        export.add_budgets(out, monitor.config.budgets)
        with monitor.lock:  # once: among many busy watchers, each taking of it is a long queue
            for name, engine in monitor.engines.items():
                _add_engine(out, name, engine)
                add_starts(out, name, engine.starts)
                self._add_models(out, name, engine)
            if monitor.config.records.enabled:
                self._add_receiver(out)
        for collect in monitor.collectors:
            try:
                collect(out)
            except Exception:  # noqa: BLE001 - it must cost its own series only
                self._notices.report("collecting metrics")
        return out

    def _add_models(self, out: Families, name: str, engine: EngineAccount) -> None:
        config = self._monitor.config
        for pool, account in engine.pools.items():
            labels, tally = (name, *pool), account.tally
            if engine.status and pool in engine.status.pools:
                export.add_gauges(out, labels, engine.status.pools[pool])
            export.add_totals(out, labels, tally)
            has_ttft = Timer.FIRST_TOKEN in tally.timers
            for budget in config.budgets_for(pool.model) if has_ttft else ():
                judged = account.peaks.get(budget.name, Judged())
                export.add_judged(out, labels, budget, judged, in_order(tally.split.phases))
            if config.has_records(engine.engine):
                export.add_details(out, labels, tally)

    def _add_receiver(self, out: Families) -> None:
        monitor = self._monitor
        for result in (*Fate, *Skipped, *Lost):
            out.add(c.SPANS, [result], monitor.spans[result])
        for result in BatchResult:
            out.add(c.SPAN_BATCHES, [result], monitor.batches[result])
        for result in ForwardResult if monitor.config.records.forward else ():
            out.add(c.FORWARDED, [result], monitor.forwarded[result])


def _add_engine(out: Families, name: str, engine: EngineAccount) -> None:
    for state in State if engine.status else ():
        is_present = engine.status is not None and state is engine.status.state
        out.add(c.STATE, [name, state], int(is_present))
    for pool in engine.serving:
        out.add(c.ENGINE_INFO, [name, *pool, engine.kind], 1)
    for source, is_up in engine.sources_up.items():
        out.add(c.SOURCE_UP, [name, source], int(is_up))
    out.add(c.POLLS, [name, "ok"], engine.good_polls)
    out.add(c.POLLS, [name, "failed"], engine.failed_polls)
    out.add(c.POLL_DURATION, [name], engine.poll_took)
    out.add(c.LAST_READ, [name], engine.read_at)
