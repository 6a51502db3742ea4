"""Clients that give up on vLLM's own server, counted against what the clients saw."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.rig.load import Load, evenly
from harness.rig.server import MODEL
from harness.rig.shared import rise

pytestmark = pytest.mark.vllm

PATIENCE, IMPATIENT = 2.5, 12
ABANDONED = {"name": "ttft_requests_total", "outcome": "abandoned"}


def ask(url, after=0.0, path="/v1/completions", patience=30.0, **body):
    """The reply's status, or None if the client gave up before anything of its body."""
    time.sleep(after)
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=patience)
    try:
        body = json.dumps({"model": MODEL, "prompt": [1000, 1001], "max_tokens": 2, **body})
        connection.request("POST", path, body, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            response.read()
            return response.status
    except TimeoutError:
        return None
    finally:
        connection.close()


def test_those_who_give_up_in_the_queue_are_counted_once_and_nobody_else(rig):
    before, url = rig.caught_up(), rig.vllm.url
    assert ask(url, path="/tokenize", prompt="a few words") == 200
    assert [ask(url, max_tokens=10**7, stream=stream) for stream in (True, False)] == [400, 400]

    # Four long answers take every slot, so none of the others can get a token.
    holders = Load(url, evenly(40, 0.1, max_tokens=450))
    with ThreadPoolExecutor(IMPATIENT) as pool:
        asked = [
            pool.submit(ask, url, 1 + number / 4, patience=PATIENCE, stream=number % 2 == 0)
            for number in range(IMPATIENT)
        ]
    assert [each.result() for each in asked] == [None] * IMPATIENT
    served = len(holders.wait().completed)
    rig.settle(served, before)

    for sidecar, then in zip((rig.plain, rig.exact), before, strict=True):
        now = sidecar.until(lambda now, then=then: rise(now, then, **ABANDONED) >= IMPATIENT, 10)
        assert rise(now, then, **ABANDONED) == IMPATIENT
        assert rise(now, then, "ttft_requests_total", outcome="aborted") == 0
        assert rise(now, then, "ttft_arrivals_total", model_name=MODEL) >= served + IMPATIENT
        assert rise(now, then, "ttft_budget_requests_total") == served + IMPATIENT
        assert rise(now, then, "ttft_budget_breaches_total") == IMPATIENT
        waited = rise(now, then, "ttft_budget_overrun_seconds_total", phase="queue")
        assert waited / IMPATIENT == pytest.approx(PATIENCE, rel=0.5)
