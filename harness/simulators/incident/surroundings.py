"""The incident's series that need hardware, a network or other programs, from the catalogue."""

import json
import math
import re

from harness.simulators.incident.facts import CHAT, CHAT_BUDGET, START_SECONDS, START_STEPS, TROUBLE
from ttft_exporter import catalogue as c
from ttft_exporter.accounting.tally import Judged, Split
from ttft_exporter.model.phases import Phase
from ttft_exporter.series import export
from ttft_exporter.series.families import Families

PATHS = {
    "frankfurt": {Phase.NETWORK: 0.01, Phase.GATEWAY: 0.1, Phase.DELIVERY: 0.15},
    "dublin": {Phase.NETWORK: 0.03, Phase.GATEWAY: 0.1, Phase.DELIVERY: 0.15},
}
GATEWAY_SECONDS = 0.1
CAPACITY = (1.2, 0.6)  # of each of CHAT's replicas, before the trouble and in it
CAPACITY_ADVICE = "Raise the KV cache to about 1.6 times its size."
POD_STEPS = {"scheduling": 40, "init": 5, "image_pull": 55}
_GATEWAY = "gen_ai_server_time_to_first_token_seconds"


def pod_of(address):
    """A model's third replica is of a newer ReplicaSet."""
    model, number = address.split(".")[2:]
    return f"engine{model}-{'7c6b4d9f5' if number == '13' else '5d9f8b6c7'}-x{number}kq"


def with_others(real, incident, replica, target, at):
    """Adds to what the sidecar's collector gave, in place of any of the same name."""
    out = Families()
    out.add(c.CONFIG_OK, [], 1)
    if replica.model == CHAT:
        out.add(c.SOURCE_UP, [target, "log"], 1)
        _add_gpus(out, replica, target, at - incident.start, incident.is_bad(replica, at))
        if not replica.born or at > incident.end - replica.born + START_SECONDS:
            _add_capacity(out, [target, replica.model, replica.role], at > incident.end - TROUBLE)
    if replica.born:
        _add_start(out, target, incident.end - replica.born, at)
    out.add(c.FAILED_STARTS, [target], 0)
    others = _lines(out)
    names = tuple({re.match(r"\w+.", line)[0] for line in others})
    return [line for line in _lines(real) if not line.startswith(names)] + others


def add(incident):
    requests = incident.served(CHAT, math.inf)
    _add_probes(incident, CHAT, CHAT_BUDGET, sorted(requests, key=lambda r: r.finished_at))
    _add_gateway(incident, CHAT, requests)
    _add_pods(incident)


def _add_capacity(out, labels, is_bad):
    out.add(c.CAPACITY, labels, CAPACITY[is_bad])
    out.add(c.CAPACITY_INFO, [*labels, "kv_cache", CAPACITY_ADVICE], 1)


def _add_gpus(out, replica, target, age, is_busy):
    for number, uuid in enumerate(("GPU-5f1c09aa-0001", "GPU-b7e24d13-0002")):
        wobble = math.sin(age / 70 + 2 * number) / 50
        gauges = {
            c.GPU_UTILIZATION: (0.96 if is_busy else 0.7) + wobble,
            c.GPU_MEMORY_USED: 72e9,
            c.GPU_MEMORY_TOTAL: 80e9,
            c.GPU_POWER: 700 * ((0.95 if is_busy else 0.7) + wobble),
            c.GPU_POWER_LIMIT: 700,
            c.GPU_TEMPERATURE: (74 if is_busy else 63) + 3 * number,
            c.GPU_CLOCK: 1.98e9 * (0.97 + wobble),
            c.GPU_MAX_CLOCK: 1.98e9,
            c.GPU_PCIE_WIDTH: 16,
            c.GPU_PCIE_MAX_WIDTH: 16,
        }
        for metric, value in gauges.items():
            out.add(metric, [target, uuid], value)
        out.add(c.GPU_THROTTLED, [target, uuid, "power_cap"], age / 10)
        out.add(c.GPU_ECC_ERRORS, [target, uuid, "uncorrected"], 0)
        out.add(c.GPU_XID_ERRORS, [target, uuid, "gpu"], 0)
    out.add(c.GPU_WATCHED, [target, replica.model, replica.role], age)
    out.add(c.GPU_SLOWED, [target, replica.model, replica.role], 0)


def _add_start(out, target, born_at, at):
    is_over = at >= born_at + START_SECONDS
    for step, seconds in START_STEPS.items():
        out.add(c.COLD_START_STEP_SECONDS, [target, step], seconds * is_over)
        out.add(c.LAST_COLD_START_STEP, [target, step], seconds if is_over else None)
    out.add(c.COLD_START_PENALTY, [target], 1.5 if is_over else None)
    out.add(c.STARTING_SINCE, [target], None if is_over else born_at)


def _add_probes(incident, model, budget, requests):
    """A probe's time in the engine is that of the request that finished last before it."""
    for number, (location, path) in enumerate(PATHS.items()):
        judged, split = Judged(), Split()
        for at in incident.times()[1:]:
            request = next(r for r in reversed(requests) if r.finished_at < at - number)
            phases = {**path, Phase.COLD_START: 0.0, Phase.UNATTRIBUTED: request.ttft}
            split.merge(Split(1, phases))
            is_slow = int(sum(phases.values()) > budget.ttft)
            slow = (Split(1, phases), budget.overruns(phases)) if is_slow else ()
            judged.merge(Judged(1, is_slow, is_slow, is_slow, *slow))
            out, probe = Families(), ["chat", model, location, location]
            export.add_budgets(out, [budget])
            export.add_judged(out, ["chat", model, "both"], budget, judged, phases, "client")
            for phase, seconds in split.phases.items():
                out.add(c.PROBE_PHASE_SECONDS, [*probe, phase], seconds)
            out.add(c.PROBE_REQUESTS, [*probe, "ok"], split.requests)
            out.add(c.PROBE_REQUESTS, [*probe, "timeout"], 0)
            labels = dict(zip(c.PROBE, probe, strict=True))
            count = _line(f"{c.PROBE_FIRST_TOKEN}_count", labels, split.requests)
            incident.scrape(at, f"10.0.9.{number + 1}", [*_lines(out), count])


def _add_gateway(incident, model, requests):
    named = {"gen_ai_request_model": model}
    for at in incident.times():
        times = [r.ttft + GATEWAY_SECONDS for r in requests if r.finished_at <= at]
        samples = [
            (f"{_GATEWAY}_count", named, len(times)),
            (f"{_GATEWAY}_sum", named, sum(times)),
            *(
                (f"{_GATEWAY}_bucket", named | {"le": le}, sum(t <= float(le) for t in times))
                for le in ("1.0", "2.5", "+Inf")
            ),
        ]
        incident.scrape(at, "10.0.8.1", [_line(*sample) for sample in samples])


def _add_pods(incident):
    for address, replica in incident.replicas.items():
        for at in incident.times(replica) if replica.born else ():
            started = incident.end - replica.born
            initialized = started - POD_STEPS["image_pull"]
            scheduled = initialized - POD_STEPS["init"]
            times = {
                "kube_pod_created": scheduled - POD_STEPS["scheduling"],
                "kube_pod_status_scheduled_time": scheduled,
                "kube_pod_status_initialized_time": initialized,
                "kube_pod_container_state_started": started,
            }
            incident.scrape(at, address, [_line(name, {}, t) for name, t in times.items()])


def _lines(families):
    text = families.text(openmetrics=True).decode()
    return [line for line in text.splitlines() if not line.startswith("#")]


def _line(name, labels, value):
    pairs = ",".join(f"{label}={json.dumps(text)}" for label, text in labels.items())
    return f"{name}{{{pairs}}} {value}"
