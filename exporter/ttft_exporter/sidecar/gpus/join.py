"""Joins GPUs to engines: whose they are, and whether they were slowed while an engine was busy."""

import logging
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from ttft_exporter.accounting.tally import Tally, Total
from ttft_exporter.model.text import printable
from ttft_exporter.monitor.accounts import EngineAccount
from ttft_exporter.plumbing.notices import Notices, log
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sources.gpu.owners import Claim, Owner
from ttft_exporter.sources.gpu.readings import Clocks, Snapshot
from ttft_exporter.sources.gpu.source import GpuSource


@dataclass(slots=True)
class _Followed:
    account: EngineAccount
    owner: Owner
    claim: Claim = field(default_factory=Claim)
    told: str = ""
    tokens: float | None = None

    def was_busy(self) -> bool:
        """Since it was last asked. The gauge alone misses short requests, and not all have it."""
        status, before, self.tokens = self.account.status, self.tokens, None
        if status is None or status.reading is None:
            return False
        ranks, self.tokens = status.reading.series.values(), status.reading.tokens
        return any(rank.running for rank in ranks) or (before is not None and self.tokens > before)


class Join:
    def __init__(self, monitor: SidecarMonitor, source: GpuSource) -> None:
        self._monitor, self._source = monitor, source
        self._engines: dict[str, _Followed] = {}
        self._notices = Notices()

    @property
    def has_any(self) -> bool:
        return any(followed.claim.uuids for followed in self._engines.values())

    def owners(self, snapshot: Snapshot) -> dict[str, dict[str, str]]:
        """By UUID, each target that runs on the GPU and how that is known."""
        with self._monitor.lock:
            accounts = dict(self._monitor.engines)
        self._engines = {name: self._follow(account) for name, account in accounts.items()}
        owners: defaultdict[str, dict[str, str]] = defaultdict(dict)
        pids = cache(self._source.pids)
        for name, followed in self._engines.items():
            status = followed.account.status
            is_answering = bool(status and status.reading)
            claim = followed.claim = followed.owner.claim(snapshot, is_answering, pids)
            if is_answering:  # until then, its file and its processes are not expected
                self._tell(name, followed)
            for uuid in claim.uuids:
                owners[uuid][name] = claim.known_by
        return dict(owners)

    def sample(self, snapshot: Snapshot, seconds: float) -> None:
        """Lets this instant's clocks stand for the `seconds` before it."""
        busy = [each for each in self._engines.values() if each.claim.uuids and each.was_busy()]
        working = {uuid for uuid, gpu in snapshot.gpus.items() if gpu.up}
        clocks = self._source.clocks({uuid for each in busy for uuid in each.claim.uuids & working})
        for followed in busy:
            if (is_slowed := _any_slowed(followed.claim, snapshot, clocks)) is not None:
                tally, account, now = Tally(), followed.account, time.time()
                tally.totals.add(Total.GPU_WATCHED_SECONDS, seconds)
                tally.totals.add(Total.GPU_THROTTLED_SECONDS, seconds * is_slowed)
                self._monitor.book(account, [(pool, now, tally) for pool in account.serving])

    def _follow(self, account: EngineAccount) -> _Followed:
        followed = self._engines.get(account.engine.name)
        if followed and followed.account is account and followed.owner.engine == account.engine:
            return followed
        return _Followed(account, Owner(account.engine))

    def _tell(self, name: str, followed: _Followed) -> None:
        for problem in followed.claim.problems:
            self._notices.say(logging.WARNING, f"{name}: {problem}")
        told, followed.told = followed.told, str(followed.claim)
        if followed.told != told and (followed.claim.uuids or followed.owner.is_local):
            log.info("%s", printable(f"{name} {followed.told}"))


def _any_slowed(claim: Claim, snapshot: Snapshot, clocks: Mapping[str, Clocks]) -> bool | None:
    """One slow GPU holds up the rest. To say that none is takes all of them."""
    findings = set()
    for uuid in claim.uuids:
        gpu = snapshot.gpus.get(uuid)
        if gpu is None or not gpu.identity.parent:  # an instance has its parent's clock
            findings.add(gpu.is_slowed(clocks[uuid]) if gpu and uuid in clocks else None)
    return True if True in findings else None if None in findings else False
