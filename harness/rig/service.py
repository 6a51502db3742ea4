"""A vLLM service and its traffic as one value, so that a test can change one thing and rerun."""

import contextlib
import json
from dataclasses import dataclass, replace

from harness.real.processes import free_port, post
from harness.rig.layouts import RANK_HEADER, data_parallel, started_together
from harness.rig.load import Ask, Load
from harness.rig.server import vllm_server

BLOCK_TOKENS = 64


@dataclass(frozen=True)
class Engine:
    """What a server is started with."""

    slots: int = 64
    kv_tokens: int = 131_072
    ranks: int = 1
    api_servers: int = 1
    render_threads: int = 4
    tokenize_seconds: float = 0.0
    gpu: tuple = ()  # as in plugin/step_cost.py
    flags: tuple = ()

    def server(self, log):
        flags = ["--max-num-seqs", self.slots, "--max-model-len", min(self.kv_tokens, 8192)]
        flags += ["--num-gpu-blocks-override", self.kv_tokens // BLOCK_TOKENS + 1]  # one is spare
        flags += ["--api-server-count", self.api_servers]
        flags += ["--renderer-num-workers", self.render_threads, *self.flags]
        if self.ranks > 1:
            return data_parallel(free_port(), log, [*flags, "--data-parallel-size", self.ranks])
        env = {"SLEEPING_TOKENIZE_SECONDS": str(self.tokenize_seconds)}
        env["SLEEPING_GPU"] = json.dumps(self.gpu)
        return vllm_server(free_port(), log, flags, env)


@dataclass(frozen=True)
class Service:
    engine: Engine
    traffic: list
    budget: float = 2.0
    speeds: tuple = (1,)  # of each replica's GPU

    def with_engine(self, **changes):
        return replace(self, engine=replace(self.engine, **changes))

    def with_each_ask(self, change):
        return replace(self, traffic=[change(ask) for ask in self.traffic])

    @property
    def asks(self):
        """On a data-parallel server, a request that sticks to a replica sticks to a rank."""
        if self.engine.ranks == 1:
            return self.traffic
        return [
            ask if ask.replica is None else replace(ask, headers={RANK_HEADER: str(ask.replica)})
            for ask in self.traffic
        ]


class Servers(contextlib.ExitStack):
    """Keeps replicas running for as long as the next service starts them in the same way."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._engine, self._running = folder, None, []

    def urls_for(self, service):
        if service.engine != self._engine:
            self.close()
            self._engine, self._running = service.engine, []
        more = range(len(self._running), len(service.speeds))
        servers = [service.engine.server(self._folder / f"vllm-{n}.log") for n in more]
        self._running += started_together(self, *servers)
        for vllm, speed in zip(self._running, service.speeds, strict=False):
            Load(vllm.url, [Ask(0, max_tokens=2)]).wait()  # a first request loads modules
            post(f"{vllm.url}/reset_prefix_cache")
            vllm.set_speed(speed)
        return [vllm.url for vllm in self._running[: len(service.speeds)]]
