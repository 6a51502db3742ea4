"""trtllm-serve's routes as its source has them, the two that a read empties included."""

import json
import threading

from harness.real.servers import send
from harness.simulators.trtllm_metrics import scrape_text


def entry(request, boot=0.0, transfer=None):
    """A request's record, on the clock of a host that started at `boot`."""
    arrived = request.at + request.overhead / 2 - boot
    first = arrived + request.queue + request.prefill
    timing = {
        "server_arrival_time": request.at - boot,
        "arrival_time": arrived,
        "first_scheduled_time": arrived + request.queue,
        "first_token_time": first,
        "server_first_token_time": first + request.overhead / 2,
        "last_token_time": first + request.decode,
    }
    if transfer:
        timing |= {"kv_cache_transfer_start": arrived, "kv_cache_transfer_end": arrived + transfer}
    return {"request_id": 1, "perf_metrics": {"timing_metrics": timing}}


def iteration(
    number, active=1, completed=0, reused=0, missed=0, scheduled=None, queued=0, slots=8, **batch
):
    """`batch`: its pipeline `stage`, and the requests that it `paused`."""
    used = min(4 * (active - completed), 60)
    cache = {"usedNumBlocks": used, "maxNumBlocks": 64, "tokensPerBlock": 32}
    return {
        "iter": number,
        "numActiveRequests": active,
        "numCompletedRequests": completed,
        "numQueuedRequests": queued,
        "maxNumActiveRequests": slots,
        "inflightBatchingStats": {
            "numScheduledRequests": active if scheduled is None else scheduled,
            "numPausedRequests": batch.get("paused", 0),
            "microBatchId": batch.get("stage", 0),
        },
        "kvCacheStats": cache | {"reusedBlocks": reused, "missedBlocks": missed},
    }


class TrtllmServe:
    def __init__(self, has_metrics=True, owner="tensorrt_llm"):
        self.finished, self.records, self.iterations = [], [], []
        self.real_scrape = None  # in place of one written from `finished`
        self.iterations_fail = False
        self.iterations_answer = threading.Event()  # cleared, their read blocks
        self.iterations_answer.set()
        self._has_metrics, self._owner = has_metrics, owner

    def __call__(self, handler):
        path = handler.path
        if path == "/prometheus/metrics" and self._has_metrics:
            send(handler, "", 307, Location="/prometheus/metrics/")
        elif path == "/prometheus/metrics/":
            real = self.real_scrape
            send(handler, scrape_text(list(self.finished)) if real is None else real)
        elif path == "/metrics" and self.iterations_fail:
            send(handler, "", 500)
        elif path in ("/metrics", "/perf_metrics"):
            self.iterations_answer.wait(30 if path == "/metrics" else 0)
            held = self.iterations if path == "/metrics" else self.records
            send(handler, json.dumps([held.pop(0) for _ in range(len(held))]))
        elif path == "/v1/models":
            send(handler, json.dumps({"data": [{"id": "Qwen3-8B", "owned_by": self._owner}]}))
        else:
            send(handler, '{"detail":"Not Found"}', 404)
