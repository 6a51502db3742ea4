"""The faults. Each sets up a healthy service, and yields; breaks it, and yields; and mends it."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.drills.traces import CHAT, CODE, MOONCAKE
from harness.simulators.batching_engine import API_SECONDS, Job
from ttft_exporter.model.readings import Role


@dataclass(frozen=True)
class Fault:
    name: str
    stage: Callable
    causes: tuple  # what a verdict may name; None alone if the list has no cause for it
    per_second: float = 3.0
    traces: tuple = (CHAT, MOONCAKE)
    budget: float = 2.0
    role: Role | None = None
    vantage: str = "engine"
    is_sudden: bool = False  # a total breach or a stall, which must page within 3 minutes

    @property
    def scales(self):
        """Whether it is the same fault with more traffic on a larger engine."""
        about_prefill = {"long_steps", "lost_cache_hits", "gpu_throttled"} & set(self.causes)
        return self.vantage == "engine" and not about_prefill


FAULTS = []


def fault(name, *causes, **settings):
    return lambda stage: FAULTS.append(Fault(name, stage, causes, **settings))


def _replicas(service, count=2, **tuning):
    return [service.add_pod(**tuning) for _ in range(count)]


def _change(target, **changes):
    healthy = {name: getattr(target, name) for name in changes}
    yield
    for name, value in changes.items():
        setattr(target, name, value)
    yield
    for name, value in healthy.items():
        setattr(target, name, value)


def _retune(service, **changes):
    healthy = {name: getattr(service.pods[0].tuning, name) for name in changes}
    yield
    service.tune(**changes)
    yield
    service.tune(**healthy)


@fault("Traffic triples", "slots_full", per_second=9.0)
def _surge(service):
    _replicas(service, slots=24)
    service.traffic.share = 0.3
    yield from _change(service.traffic, share=1.0)


@fault("Slots cut to 6", "slots_full")
def _few_slots(service):
    _replicas(service)
    yield from _retune(service, slots=6)


@fault("KV cache cut to 3%", "kv_cache_full")
def _small_cache(service):
    _replicas(service)
    yield from _retune(service, kv_tokens=9000)


@fault("KV cache cut to 8%, in busier traffic", "kv_cache_full", per_second=8.0)
def _smaller_cache(service):
    _replicas(service)
    yield from _retune(service, kv_tokens=24_000)


@fault("130,000-token prompts among short ones", "long_steps", "longer_prompts")
def _huge_prompts(service):
    _replicas(service, kv_tokens=1_000_000, tokens_per_step=1024)
    yield
    for second in range(5, 480, 20):
        service.jobs.append(job := Job(service.now + second, 130_000, 0, 20))
        service.send(job)
    yield


@fault("Answers 4 times as long", "decode_starves_prefill")
def _long_answers(service):
    _replicas(service, slots=24)
    yield from _change(service.traffic, output_factor=4)


@fault("Router sends 85% to one of 3", "uneven_routing", per_second=6.0)
def _sticky(service):
    _replicas(service, 3, slots=26)
    yield from _change(service.traffic, first_replica_share=0.85)


@fault("One of 2 restarts, for 7 minutes", "cold_start", per_second=4.0)
def _slow_start(service):
    old, _ = _replicas(service, slots=24)
    yield
    old.takes_traffic = False
    service.add_pod(420, slots=24)
    yield


@fault("Prompts 8 times as long", "longer_prompts", "long_steps", per_second=0.5, budget=0.75)
def _long_prompts(service):
    _replicas(service, tokens_per_step=2048)
    yield from _change(service.traffic, prompt_factor=8)


@fault("Prefix cache busted", "lost_cache_hits", per_second=0.5, budget=0.75)
def _busted(service):
    _replicas(service, tokens_per_step=2048)
    service.traffic.system_prompt = 13_000
    yield from _change(service.traffic, hits_cache=False)


@fault("Prefix cache busted under load", "lost_cache_hits")
def _busted_under_load(service):
    _replicas(service, kv_tokens=2_000_000, tokens_per_step=2048)
    service.traffic.system_prompt = 11_000
    yield from _change(service.traffic, hits_cache=False)


@fault("One GPU of 2 throttled", "gpu_throttled", per_second=0.6, budget=0.75, traces=(CHAT,))
def _throttled(service):
    hot, _ = _replicas(service, tokens_per_step=2048)
    service.traffic.prompt_factor = 2
    yield from _change(hot.tuning, slowdown=4)


@fault("One of 3 takes 4 times as long a step", "slow_replica", per_second=6.0)
def _slow_replica(service):
    slow, *_ = _replicas(service, 3, slots=26)
    yield from _change(slow.tuning, step_seconds=4 * slow.tuning.step_seconds)


@fault("KV from the prefill pool takes 3 s", "kv_transfer", role=Role.DECODE, is_sudden=True)
def _slow_transfer(service):
    _replicas(service, transfer_seconds=0.05)
    service.traffic.is_prefilled = True
    yield from _retune(service, transfer_seconds=3)


@fault(
    "API server takes 3 s",
    "api_server",
    per_second=1.0,
    traces=(CHAT, CODE, MOONCAKE),
    is_sudden=True,
)
def _slow_api(service):
    _replicas(service)
    yield from _retune(service, api_seconds=API_SECONDS + 3)


@fault("One engine of 2 hangs", "stall", is_sudden=True)
def _hang(service):
    stuck, _ = _replicas(service)
    yield from _change(stuck.tuning, frozen=True)


def _slow_path(phase, seconds):
    def stage(service):
        _replicas(service, 1)
        service.add_probe()
        yield from _change(service.traffic, path={**service.traffic.path, phase: seconds})

    return stage


for _name, _phase in (
    ("Gateway takes 3 s", "gateway"),
    ("DNS takes 3 s", "network"),
    ("A proxy holds the stream for 3 s", "delivery"),
):
    fault(_name, None, per_second=1.0, vantage="client")(_slow_path(_phase, 3.0))
