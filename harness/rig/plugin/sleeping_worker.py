"""A vLLM worker that sleeps where a GPU would compute. Everything around it is vLLM's own."""

import json
import os
import time

import torch
from step_cost import Gpu, StepCost
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import AsyncModelRunnerOutput, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

KV_CACHE_BYTES = 32 << 20  # never allocated; makes 2048 blocks
ORDINARY_TOKEN = 1000


def injected(name):
    return float(os.environ.get(f"SLEEPING_{name}_SECONDS", 0))


class StepInFlight(AsyncModelRunnerOutput):
    def __init__(self, output, done_at):
        self.output, self.done_at = output, done_at

    def get_output(self):
        time.sleep(max(0.0, self.done_at - time.monotonic()))
        return self.output

    def get_kv_connector_output(self):
        return None


class SleepingWorker(WorkerBase):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.prefill_lengths = {}
        self.busy_until = 0.0
        self.prepared = None
        self.first_step_seconds = injected("FIRST_STEP")
        self.dp_rank = self.vllm_config.parallel_config.data_parallel_index
        gpu = Gpu(*json.loads(os.environ.get("SLEEPING_GPU", "[]")))
        self.cost = StepCost(f"{self.vllm_config.model_config.seed} {self.dp_rank}", gpu)

    def set_speed(self, *speeds):
        """Called through /collective_rpc, with one speed for all ranks or one for each."""
        self.cost.speed = float(speeds[self.dp_rank % len(speeds)])

    def nothing_to_do(self, *args, **kwargs):
        return None

    init_device = initialize_from_config = nothing_to_do
    reset_encoder_cache = take_draft_token_ids = sleep = nothing_to_do

    def load_model(self, *args, **kwargs):
        time.sleep(injected("LOAD"))

    def wake_up(self, *args, **kwargs):
        time.sleep(injected("WAKE"))

    def compile_or_warm_up_model(self):
        time.sleep(injected("WARMUP"))
        return CompilationTimes(0.0, 0.0)

    def get_supported_tasks(self):
        return ("generate",)

    def get_supported_kv_cache_layouts(self):
        return ["LBHNC"]

    def get_kv_cache_layer_configs(self):
        spec = AttentionSpec(
            block_size=self.vllm_config.cache_config.block_size,
            num_kv_heads=1,
            head_size=64,
            dtype=torch.float16,
        )
        return {"layer": FullAttentionManager.layer_config(spec)}

    def determine_available_memory(self):
        return KV_CACHE_BYTES

    def execute_model(self, scheduler_output):
        for request in scheduler_output.finished_req_ids:
            self.prefill_lengths.pop(request, None)
        scheduled = scheduler_output.num_scheduled_tokens
        if not scheduled:
            return ModelRunnerOutput(req_ids=[])

        cached = scheduler_output.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for new in scheduler_output.scheduled_new_reqs:
            # A preempted request comes back as new, with its output added to the prompt.
            self.prefill_lengths[new.req_id] = len(new.prefill_token_ids)
            computed[new.req_id] = new.num_computed_tokens

        sampled, chunks = [], []
        for request, tokens in scheduled.items():
            left = self.prefill_lengths[request] - computed[request]
            chunks.append((max(0, min(tokens, left)), computed[request]))
            sampled.append([ORDINARY_TOKEN] if tokens >= left else [])

        # Steps queue up behind each other as on a device, so async scheduling overlaps them.
        context_tokens = sum(computed[request] + tokens for request, tokens in scheduled.items())
        cost = self.cost.of_next(chunks, context_tokens, len(scheduled)) + self.first_step_seconds
        self.first_step_seconds = 0.0
        self.busy_until = max(self.busy_until, time.monotonic()) + cost
        output = ModelRunnerOutput(req_ids=list(scheduled), sampled_token_ids=sampled)
        self.prepared = StepInFlight(output, self.busy_until)
        return None

    def sample_tokens(self, grammar_output):
        return self.prepared
