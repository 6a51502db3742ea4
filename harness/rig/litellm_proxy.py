"""A real LiteLLM proxy, a slow link behind it, and clients that time their first tokens."""

import contextlib
import http.client
import json
import os
import secrets
import threading
import time
from dataclasses import dataclass

import yaml

from harness.paths import TOOLS
from harness.real.processes import free_port, get, running, wait_for
from harness.real.programs import missing
from harness.rig.server import MODEL

LITELLM = TOOLS / "litellm" / "bin" / "litellm"
ALIAS = "assistant"  # what clients call the model
# Without these, it fetches each from the internet.
_LOCAL = (
    "ANTHROPIC_BETA_HEADERS",
    "AUTOROUTER_PRESETS",
    "BLOG_POSTS",
    "MODEL_COST_MAP",
    "POLICY_TEMPLATES",
)


@dataclass
class LiteLlm:
    address: str
    key: str

    def scrape_config(self):
        """As docs/gateways.md gives it."""
        return {
            "job_name": "litellm",
            "metrics_path": "/metrics/",
            "authorization": {"credentials": self.key},
            "static_configs": [{"targets": [self.address]}],
        }

    def chat(self):
        """Streams one reply to its end, and returns the seconds to its first token."""
        messages = [{"role": "user", "content": secrets.token_hex(16)}]
        body = {"model": ALIAS, "messages": messages, "max_tokens": 5, "stream": True}
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.key}"}
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            began = time.monotonic()
            connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
            reply = connection.getresponse()
            assert reply.status == 200, reply.read()
            events = [time.monotonic() for line in reply if line.startswith(b"data:")]
        return events[0] - began


@contextlib.contextmanager
def litellm_proxy(folder, upstream):
    if not LITELLM.exists():
        missing("LiteLLM", "run `make test-litellm`")
    proxy = LiteLlm(f"127.0.0.1:{free_port()}", f"sk-{secrets.token_hex(16)}")
    served = {"model": f"hosted_vllm/{MODEL}", "api_base": f"{upstream}/v1"}
    config = {
        "model_list": [{"model_name": ALIAS, "litellm_params": served}],
        "litellm_settings": {"callbacks": ["prometheus"]},
        "general_settings": {"master_key": proxy.key},
    }
    (folder / "litellm.yml").write_text(yaml.safe_dump(config))
    host, port = proxy.address.split(":")
    command = [LITELLM, "--config", folder / "litellm.yml", "--host", host, "--port", port]
    # None of the caller's variables, which could name a proxy or hold a provider's key.
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "HF_HUB_OFFLINE": "1"}
    env |= {f"LITELLM_LOCAL_{name}": "True" for name in _LOCAL}
    log = folder / "litellm.log"
    with running(command, log, env) as process:

        def is_up():
            if process.poll() is not None:
                raise RuntimeError(f"LiteLLM exited:\n{log.read_text()[-3000:]}")
            return get(f"http://{proxy.address}/health/liveliness")

        wait_for(is_up, 240, "LiteLLM to start")
        yield proxy


@dataclass
class SlowLink:
    """An answer for `Scripted`: holds each request for `delay` seconds, then streams the reply."""

    upstream: str
    delay: float = 0.0

    def __call__(self, handler):
        time.sleep(self.delay)
        host = self.upstream.removeprefix("http://")
        with contextlib.closing(http.client.HTTPConnection(host, timeout=60)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request(handler.command, handler.path, handler.body, headers)
            reply = connection.getresponse()
            handler.send_response(reply.status)
            handler.send_header("Content-Type", reply.headers["Content-Type"])
            handler.end_headers()
            while chunk := reply.read1():
                handler.wfile.write(chunk)


class Chats:
    """Starts chats at a steady rate until it is left, whether or not earlier ones have ended."""

    def __init__(self, proxy, per_second):
        self.served = []  # when each ended, in Unix time, and its TTFT
        self._proxy, self._gap, self._stop = proxy, 1 / per_second, threading.Event()
        self._threads = [threading.Thread(target=self._start_each, daemon=True)]

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def between(self, start, end):
        return [ttft for at, ttft in list(self.served) if start < at <= end]

    def _start_each(self):
        began = time.monotonic()
        while not self._stop.wait(began + len(self._threads) * self._gap - time.monotonic()):
            thread = threading.Thread(target=self._chat, daemon=True)
            thread.start()
            self._threads.append(thread)

    def _chat(self):
        ttft = self._proxy.chat()
        self.served.append((time.time(), ttft))
