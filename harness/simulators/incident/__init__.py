"""An incident whose truth is known, as the real sidecar's code sees it in simulated time.

CHAT's KV cache fills, its requests queue, and a third replica is started. DOCUMENTS keeps its
budget, though its few slow requests overrun by more than CHAT's do, and in prefill.
"""

import contextlib
import random
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache

from prometheus_client.parser import text_string_to_metric_families

from harness.real import remote_write, stores
from harness.real.rule_history import backfill, rule_groups
from harness.simulators.incident import surroundings as around
from harness.simulators.incident.facts import (
    BUDGETS,
    CHAT,
    DOCUMENTS,
    EARLIER,
    LENGTH,
    LOOKALIKE,
    SCALED_UP,
    SPLIT,
    START_SECONDS,
    STEP,
    TROUBLE,
)
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.vllm_metrics import Rank, Request, drop, record_of, scrape_text
from ttft_exporter.config import Config, Engine, Records
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Poll, Role


@dataclass
class Replica:
    model: str
    each_step: int  # requests
    role: Role = Role.BOTH
    born: int | None = None  # seconds before the end; None: long ago
    served: list = field(default_factory=list)


class Incident:
    def __init__(self, end):
        self.end = end - end % 60
        self.start = self.end - LENGTH
        self.replicas = {
            "10.0.1.11": Replica(CHAT, 10),
            "10.0.1.12": Replica(CHAT, 14),
            "10.0.1.13": Replica(CHAT, 5, born=6 * 60),
            "10.0.2.11": Replica(DOCUMENTS, 25),
            "10.0.3.11": Replica(SPLIT, 4, Role.PREFILL),
            "10.0.3.12": Replica(SPLIT, 4, Role.DECODE),
            "10.0.4.11": Replica(SCALED_UP, 3, born=20 * 60),
            "10.0.4.12": Replica(SCALED_UP, 3, born=60),
            "10.0.5.11": Replica(LOOKALIKE, 2),
        }
        self.samples = defaultdict(list)  # by address and series
        self.exemplars = defaultdict(dict)
        for address, replica in self.replicas.items():
            self._watch(address, replica)
        around.add(self)

    def times(self, replica=None):
        born = self.start if replica is None or replica.born is None else self.end - replica.born
        return range(born, self.end + 1, STEP)

    def served(self, model, since, until=0):
        """The requests that finished between so many seconds before the end."""
        everything = (x for r in self.replicas.values() if r.model == model for x in r.served)
        return [x for x in everything if until <= self.end - x.finished_at < since]

    def scrape(self, at, address, lines):
        """Takes OpenMetrics. prometheus_client would need most of a minute for all of it."""
        for line in lines:
            sample, _, exemplar = line.partition(" # ")
            series, _, value = sample.rpartition(" ")
            self.samples[address, series].append((at, value))
            if exemplar:
                trace, value, seen_at = exemplar.split()
                self.exemplars[address, series][float(seen_at)] = (trace.split('"')[1], value)

    def write_to(self, store, labels, every=STEP, names=None):
        """`every` is the time between scrapes, and `names` has other values for labels."""
        encoded = (
            remote_write.encode_series(
                {k: (names or {}).get(v, v) for k, v in labels_of(*key).items()} | labels,
                remote_write.encode_samples(remote_write.with_ends(points, every, self.end)),
                b"".join(
                    remote_write.encode_exemplar({"trace_id": trace}, at, value)
                    for at, (trace, value) in sorted(self.exemplars.get(key, {}).items())
                ),
            )
            for key, every_point in self.samples.items()
            if (points := [point for point in every_point if point[0] % every == 0])
        )
        remote_write.write(store, encoded)

    @contextlib.contextmanager
    def in_prometheus(self, folder, monitoring, labels, **scraping):
        """With the history of every rule and alert."""
        with stores.writable_prometheus(folder) as store:
            self.write_to(store, labels, **scraping)
            backfill(store, rule_groups(monitoring), self.start, self.end)
            yield store

    def _watch(self, address, replica):
        engine = Engine.at("http://127.0.0.1:8000")
        has_records = replica.model == CHAT or replica.role is Role.DECODE
        records = Records(http=("127.0.0.1", 4318)) if has_records else Records()
        times = self.times(replica)
        sidecar = OfflineSidecar(
            Config((engine,), BUDGETS, records),
            times[0],
            stall_after=4 * STEP,
            model=replica.model,
            serving_role=replica.role,
        )
        rank = Rank(replica.model).with_prompt_sizes()
        ready_at = times[0] + START_SECONDS if replica.born else 0
        chance = random.Random(address)
        for at in times:
            if at < ready_at:
                sidecar.take(Poll(at, None, error="connection refused", refused=True))
            else:
                is_first = at < max(times[0], ready_at) + STEP
                for request in [] if is_first else self._requests(replica, at, chance):
                    _serve(rank, request)
                    replica.served.append(request)
                    if has_records:
                        sidecar.offer(_record(request, replica, address))
                self._load(rank, replica, at, chance)
                text = scrape_text(rank, started_at=times[0] if replica.born else self.start - 9000)
                if replica.model == LOOKALIKE:  # an engine that does not split its TTFT
                    text = drop(text, "request_queue_time", "request_prefill_time")
                sidecar.take(Poll(at, 200, text, took=chance.uniform(0.004, 0.006)))
            real = sidecar.families()
            self.scrape(at, address, around.with_others(real, self, replica, engine.name, at))

    def is_bad(self, replica, at):
        return replica.model == CHAT and replica.born is None and at > self.end - TROUBLE

    def _is_earlier(self, at):
        return EARLIER[0] > self.end - at >= EARLIER[1]

    def _is_stalled(self, replica, at):
        return replica.model == LOOKALIKE and self._is_earlier(at)

    def _requests(self, replica, at, chance):
        for number in range(0 if self._is_stalled(replica, at) else replica.each_step):
            prompt = chance.randrange(200, 3000)
            timing = {"queue": chance.uniform(0, 0.08), "prefill": 0.1 + prompt / 6000}
            if self.is_bad(replica, at) and number % 2:
                timing["queue"] = chance.uniform(2.6, 4.6)
            if replica.role is Role.PREFILL and self._is_earlier(at):
                timing["prefill"] = chance.uniform(3, 4)
            if replica.model == DOCUMENTS:
                timing["prefill"] = 120 if number == 0 else chance.uniform(1, 4)
            request = Request(
                overhead=chance.uniform(0.02, 0.05),
                decode=chance.uniform(2, 4),
                prompt=prompt,
                cached=prompt // 4,
                tokens=101,
                **timing,
            )
            finished_at = at - 1 - number * (STEP - 2) / replica.each_step
            yield replace(request, at=finished_at - request.decode - request.ttft)

    def _load(self, rank, replica, at, chance):
        if self.is_bad(replica, at):
            rank.set(chance.randrange(20, 24), chance.randrange(1, 4), chance.uniform(0.96, 0.99))
            rank.values["num_preemptions_total"] += 2
        elif self._is_stalled(replica, at):
            rank.set(3, 2, 0.3)
        else:
            rank.set(chance.randrange(8, 14), 0, chance.uniform(0.4, 0.5))


@cache
def labels_of(address, series):
    ((sample,),) = (family.samples for family in text_string_to_metric_families(f"{series} 0\n"))
    scraped = {"job": "ttft", "instance": f"{address}:10076", "pod": around.pod_of(address)}
    return {"__name__": sample.name, **sample.labels, **scraped}


def _serve(rank, request):
    rank.first_token(request)
    rank.finish(request)
    for part, amount in (("sum", request.tokens), ("count", 1)):
        name = f"request_generation_tokens_{part}"
        rank.values[name] = rank.values.get(name, 0) + amount
    rank.values.setdefault('prompt_tokens_by_source_total|source="external_kv_transfer"', 0)
    rank.values.setdefault('request_success_total|finished_reason="error"', 0)


def _record(request, replica, address):
    record = record_of(request, int(address.replace(".", "")) * 10**6 + len(replica.served))
    if replica.role is not Role.DECODE:
        return record
    half = request.overhead / 2
    return record._replace(phases={**record.phases, Phase.OVERHEAD: half, Phase.KV_TRANSFER: half})
