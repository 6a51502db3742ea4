"""An incident on real vLLM, scraped by a real Prometheus and watched by a sidecar beside it."""

import json
import time
from dataclasses import replace

from harness.real.processes import TTFT, running, wait_for
from harness.real.servers import sidecar_process
from harness.real.stores import prometheus
from harness.rig.load import Load

INTERVALS = (15, 60)
# The rig's incidents last under a minute, which one scrape would cover. So each part is repeated.
CALM_SECONDS, INCIDENT_SECONDS = 120, 150


def job(interval):
    return f"every-{interval}s"


def record(service, urls, folder):
    """Leaves Prometheus's data in the folder, and the sidecar's report in `sidecar.json`."""
    targets = [{"targets": [url.removeprefix("http://") for url in urls]}]
    jobs = [
        {"job_name": job(seconds), "scrape_interval": f"{seconds}s", "static_configs": targets}
        for seconds in INTERVALS
    ]
    config = {
        "engines": [{"url": url} for url in urls],
        "budgets": [{"ttft": f"{service.budget}s"}],
    }
    (folder / "ttft.yml").write_text(json.dumps(config))
    with (
        prometheus(folder, {"scrape_configs": jobs}) as store,
        sidecar_process(folder, "--config", folder / "ttft.yml", interval="1s") as sidecar,
    ):
        _await_scrapes(store, len(urls))
        watch = [TTFT, "explain", sidecar.url, "--json", "--window", "1h"]
        with running(watch, folder / "watching.json") as watching:
            time.sleep(10)  # for its first poll
            for asks, seconds in _parts(service.asks):
                until = time.monotonic() + seconds
                while time.monotonic() < until:
                    Load(urls, asks).wait()
            time.sleep(3)
            _await_scrapes(store, len(urls))
            watching.terminate()
            assert watching.wait(60) == 0
    (folder / "watching.json").rename(folder / "sidecar.json")


def _parts(asks):
    """Traffic that changes on the way starts its second part at a whole second."""
    turn = next((i for i in range(1, len(asks)) if _has_changed(asks[i - 1], asks[i])), 0)
    if turn:
        yield asks[:turn], CALM_SECONDS
    began = int(asks[turn].after)
    yield [replace(ask, after=ask.after - began) for ask in asks[turn:]], INCIDENT_SECONDS


def _has_changed(before, ask):
    has_grown = (
        ask.prompt_tokens > 3 * before.prompt_tokens or ask.max_tokens > 3 * before.max_tokens
    )
    return has_grown or ask.shared_first != before.shared_first


def _await_scrapes(store, replicas):
    fresh = f"timestamp(up) > {time.time()} and up == 1"

    def has_all():
        time.sleep(1)
        return len(store.query(fresh)) == replicas * len(INTERVALS)

    wait_for(has_all, 3 * max(INTERVALS), "a scrape by each job")
