"""Answers for `Scripted`, made from the released fixtures: an engine's and a Prometheus's."""

import itertools
import json
import re
import time
from urllib.parse import parse_qs

from harness.real.servers import Scrape, send
from tests.surface.outputs import polls, unzipped

MODEL = "demo/simulated-llm"
_SCRAPES = [poll["body"] for poll in polls("incident.jsonl.gz") if poll["body"]]
_SAMPLES = Scrape(unzipped("sidecar.prom.gz")).samples


def engine():
    """Replays the recorded incident's scrapes, and answers completions of its model."""
    scrapes = itertools.chain(_SCRAPES, itertools.repeat(_SCRAPES[-1]))

    def answer(handler):
        if handler.command == "POST":
            return _complete(handler)
        if handler.path != "/metrics":
            return send(handler, "", 404)
        return send(handler, next(scrapes), Content_Type="text/plain")

    return answer


def _complete(handler):
    if json.loads(handler.body)["model"] != MODEL:
        return send(handler, "", 500)
    deltas = [{"reasoning_content": "Hm"}, {"content": "Yes"}, {"content": "."}]
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events[-1]["choices"][0]["finish_reason"] = "length"
    usage = {"prompt_tokens": 50, "prompt_tokens_details": {"cached_tokens": 16}}
    timing = {"queue_time_ms": 240, "time_to_first_token_ms": 10, "generation_time_ms": 1}
    events.append({"choices": [], "usage": usage | {"completion_tokens": 3}, "metrics": timing})
    time.sleep(0.25)  # so that the queue is guilty on a busy machine too
    stream = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, events), "[DONE]"))
    return send(handler, stream, Content_Type="text/event-stream")


def prometheus(handler):
    """Evaluates nothing: a query gets the saved sidecar's samples of the first metric it names."""
    form = {key: values[0] for key, values in parse_qs(handler.body.decode()).items()}
    name = re.search(r"\bttft_\w+", form["query"])[0]
    result = [
        {
            "metric": {**sample.labels, "instance": "sidecar", "cluster": "east"},
            "values": [[float(form["end"]), str(sample.value)]],
        }
        for sample in _SAMPLES
        if sample.name == name
    ]
    answer = {"status": "success", "data": {"resultType": "matrix", "result": result}}
    send(handler, json.dumps(answer), Content_Type="application/json")
