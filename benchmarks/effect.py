"""What the sidecar does to a real vLLM: its TTFT and throughput, and the cost of a poll."""

import contextlib
import http.client
import json
import random
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.tables import head, row
from benchmarks.usage import cpu_seconds
from harness.captures import quantile
from harness.real.processes import free_port
from harness.real.servers import sidecar_process
from harness.rig.server import MODEL, VLLM, vllm_server
from ttft_exporter.plumbing.address import metrics_address
from ttft_exporter.sources.polling import Poller

ROUNDS, BLOCK_SECONDS, CLIENTS, POLLS = 12, 8.0, 2, 200


def client(url, seconds, ttfts, seed):
    """Sends its next request when the last has ended, so a slower engine serves fewer."""
    dice, end = random.Random(seed), time.monotonic() + seconds
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        while time.monotonic() < end:
            time.sleep(dice.uniform(0, 0.02))  # so that clients do not fall into step
            prompt = dice.choices(range(1000, 40000), k=64)
            body = json.dumps({"model": MODEL, "prompt": prompt, "max_tokens": 2, "stream": True})
            began = time.monotonic()
            connection.request(
                "POST", "/v1/completions", body, {"Content-Type": "application/json"}
            )
            with connection.getresponse() as response:
                next(line for line in response if line.startswith(b"data:"))
                ttfts.append(time.monotonic() - began)
                response.read()


def block(url, seed):
    ttfts, began = [], time.monotonic()
    arguments = [(url, BLOCK_SECONDS, ttfts, f"{seed} {number}") for number in range(CLIENTS)]
    threads = [threading.Thread(target=client, args=each) for each in arguments]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return ttfts, len(ttfts) / (time.monotonic() - began)


def figures(blocks):
    ttfts = [ttft for of_block, _ in blocks for ttft in of_block]
    quantiles = {
        f"TTFT p{round(q * 100)}, ms": 1000 * quantile(ttfts, q) for q in (0.5, 0.95, 0.99)
    }
    return quantiles | {"Requests a second": statistics.mean(rate for _, rate in blocks)}


def changes(rounds):
    without, beside = (figures(blocks) for blocks in zip(*rounds, strict=True))
    return {name: 100 * (beside[name] / without[name] - 1) for name in without}


def effect_on_clients(vllm, folder):
    block(vllm.url, "warm-up")
    rounds = []
    for number in range(ROUNDS):
        pair = {}
        for is_watched in (number % 2 == 0, number % 2 == 1):  # in turn first, against drift
            with contextlib.ExitStack() as stack:
                if is_watched:
                    flags = ("--engine", vllm.url)
                    sidecar = stack.enter_context(sidecar_process(folder, *flags, interval="1s"))
                    sidecar.until(lambda seen: seen.state == "ready")
                pair[is_watched] = block(vllm.url, (number, is_watched))
        rounds.append((pair[False], pair[True]))
    without, beside = (figures(blocks) for blocks in zip(*rounds, strict=True))
    dice = random.Random(0)
    resampled = [changes(dice.choices(rounds, k=ROUNDS)) for _ in range(400)]
    requests = sum(len(ttfts) for (ttfts, _), _ in rounds)
    head(f"About {requests:,} requests each", "Without", "With", "Change", "Noise: 95% interval")
    for name, change in changes(rounds).items():
        low, high = (quantile([each[name] for each in resampled], q) for q in (0.025, 0.975))
        row(
            name,
            f"{without[name]:.1f}",
            f"{beside[name]:.1f}",
            f"{change:+.1f}%",
            f"{low:+.1f}% to {high:+.1f}%",
        )


def cost_of_a_poll(vllm):
    address = metrics_address(vllm.url)
    pollers = {
        "The whole scrape": Poller(address),
        "The sidecar's poll": Poller(address, filtered=True),
    }
    spent, sizes = dict.fromkeys(pollers, 0.0), {}
    for _ in range(10):
        for name, poller in pollers.items():
            poller.poll()
            before = cpu_seconds(vllm.pid)
            for _ in range(POLLS // 10):
                sizes[name] = len(poller.poll().body)
            spent[name] += cpu_seconds(vllm.pid) - before
    head("Read", "kB", "API server's CPU, ms", "Of the whole scrape's")
    for name, seconds in spent.items():
        share = seconds / spent["The whole scrape"]
        row(name, f"{sizes[name] / 1000:.0f}", f"{1000 * seconds / POLLS:.1f}", f"{share:.0%}")


if __name__ == "__main__":
    if not VLLM.exists():
        sys.exit("this benchmark needs the real-vLLM rig; run `make rig`")
    with (
        tempfile.TemporaryDirectory() as name,
        vllm_server(free_port(), Path(name) / "log") as vllm,
    ):
        effect_on_clients(vllm, Path(name))
        cost_of_a_poll(vllm)
