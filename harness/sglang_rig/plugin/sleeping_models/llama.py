"""A model that sleeps for as long as a GPU would compute. All around it is SGLang's own."""

import time

import torch
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.models import llama
from step_cost import StepCost

ORDINARY_TOKEN = 1000


class LlamaForCausalLM(llama.LlamaForCausalLM):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.cost = StepCost(seed=0)

    def forward(self, input_ids, positions, forward_batch, **_):
        prompt_tokens = len(input_ids) if forward_batch.forward_mode.is_extend() else 0
        lengths = forward_batch.seq_lens
        time.sleep(self.cost.of_next([(prompt_tokens, 0)], int(lengths.sum()), len(lengths)))
        # Too short a vocabulary to hold any later token keeps the sampler's work small.
        logits = torch.full((forward_batch.batch_size, ORDINARY_TOKEN + 1), -torch.inf)
        logits[:, ORDINARY_TOKEN] = 0
        return LogitsProcessorOutput(next_token_logits=logits)


EntryClass = LlamaForCausalLM
