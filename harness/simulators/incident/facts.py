"""The incident's models, times and budgets."""

from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase

CHAT, DOCUMENTS = 'meta/llama-3.1+lora "chat"', "qwen2.5-documents"
# CHAT's name matches this one too, if it is taken for a regular expression.
LOOKALIKE = 'meta/llama-3x11lora "chat"'
SPLIT, SCALED_UP = "deepseek-v3", "mistral-small"
STEP = 15
LENGTH, RANGE, TROUBLE = 40 * 60, 30 * 60, 12 * 60  # all of it, what is looked at, and the bad end
# From and until, before the end: LOOKALIKE stalls, and SPLIT's prefill pool is slow.
EARLIER = (27 * 60, 23 * 60)
BUDGETS = (
    Budget("documents", DOCUMENTS, ttft=10.0, target=0.9),
    Budget("chat", per_token=0.05, phases={Phase.QUEUE: 0.5, Phase.PREFILL: 1.2}),
)
CHAT_BUDGET = BUDGETS[1]
START_STEPS = {
    "runtime": 9,
    "download": 14,
    "weights": 13.5,
    "compile": 24,
    "graph_capture": 13,
    "warmup": 3,
    "other": 6,
}
START_SECONDS = sum(START_STEPS.values())  # midway between two polls
