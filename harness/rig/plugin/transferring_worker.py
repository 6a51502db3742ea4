"""The sleeping worker for vLLM's NixlConnector: it moves no KV, and reports each transfer done."""

import time
from types import SimpleNamespace

from sleeping_worker import SleepingWorker, injected
from vllm.distributed.kv_transfer.kv_connector.v1.nixl.stats import NixlKVConnectorStats
from vllm.v1.outputs import KVConnectorOutput


class TransferringWorker(SleepingWorker):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.transfer_seconds = injected("TRANSFER")
        self.sends, self.receives = {}, {}  # when each request's transfer ends

    def get_kv_connector_handshake_metadata(self):
        return None

    def execute_model(self, scheduler_output):
        asked, done_at = scheduler_output.kv_connector_metadata, self.transfer_seconds
        done_at += time.monotonic()
        self.sends |= dict.fromkeys(asked.reqs_to_send, done_at)
        self.receives |= {r: done_at for r, it in asked.reqs_to_recv.items() if it.awaiting_kvs}
        idle = super().execute_model(scheduler_output)
        (idle or self.prepared.output).kv_connector_output = self._finished_transfers()
        return idle

    def _finished_transfers(self):
        sent, received = _take_due(self.sends), _take_due(self.receives)
        stats, microseconds = NixlKVConnectorStats(), self.transfer_seconds * 1e6
        for _ in received:
            stats.record_transfer(
                SimpleNamespace(
                    xferDuration=microseconds, postDuration=100, totalBytes=1 << 20, descCount=1
                )
            )
        return KVConnectorOutput(sent, received, stats if received else None)


def _take_due(transfers):
    due = {request for request, done_at in transfers.items() if done_at <= time.monotonic()}
    for request in due:
        del transfers[request]
    return due
