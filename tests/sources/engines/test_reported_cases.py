"""Ways of reading an engine that went wrong for operators of other tools."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.engine_samples import sglang, tensorrt_llm
from harness.real.servers import send, ttft
from harness.replays import each_second, explained, replayed
from harness.simulators.vllm_metrics import Rank, Request, drop, scrape_text


def only_at(bodies):
    return lambda h: send(h, bodies.get(h.path, ""), 200 if h.path in bodies else 404)


def test_counts_that_disagree_give_each_mean_over_its_own_count(serve, start_sidecar, save):
    rank = Rank()
    engine, request = serve(scrape_text(rank)), Request(overhead=0.02, queue=0.08)
    sidecar = start_sidecar("--engine", engine.url)
    sidecar.until(lambda seen: seen.state == "ready")
    for number in range(100):
        rank.first_token(request)
        if number % 2:
            rank.finish(request)
    engine.answer = scrape_text(rank.set(running=50))
    seen = sidecar.until(lambda seen: seen("ttft_attributed_requests_total"))
    said = ttft("explain", save(engine.answer)).stdout

    first_tokens = [seen(f"ttft_first_token_seconds_{part}") for part in ("sum", "count")]
    assert first_tokens == pytest.approx([20, 100])
    assert seen("ttft_attributed_requests_total") == 50
    assert seen.by("ttft_phase_seconds_total", "phase") == pytest.approx(
        {"overhead": 1, "queue": 4, "prefill": 5}
    )
    assert "Mean of 50 finished requests" in said
    assert "0 of 100 requests" in said


@pytest.mark.parametrize("text", ["", "python_gc_collections_total 4.0\nprocess_open_fds 7.0\n"])
def test_a_scrape_with_nothing_in_it_is_a_state_of_its_own_and_no_zeros(serve, start_sidecar, text):
    sidecar = start_sidecar("--engine", serve(only_at({"/metrics": text})).url)

    seen = sidecar.until(lambda seen: seen.state == "unreadable")

    assert not [sample for sample in seen.samples if "model_name" in sample.labels]


def test_a_slow_metrics_endpoint_is_read_once_at_a_time_however_many_scrape_us(
    serve, start_sidecar
):
    reads, reading = [], threading.Event()

    def slowly(handler):
        if handler.path != "/metrics":
            return send(handler, "", 404)
        reads.append(time.monotonic())
        reading.set()
        time.sleep(2)
        return send(handler, scrape_text(Rank().serve(), started_at=None))

    sidecar = start_sidecar("--engine", serve(slowly).url)
    assert reading.wait(20)
    with ThreadPoolExecutor(3) as scrapers:
        meanwhile = list(scrapers.map(lambda _: sidecar.scrape(), range(3)))
    seen = sidecar.until(lambda _: len(reads) > 1)

    assert [scrape("ttft_exporter_polls_total") for scrape in meanwhile] == [0, 0, 0]
    assert seen("ttft_exporter_poll_duration_seconds") >= 2
    assert reads[1] - reads[0] > 3.5  # the engine rests for as long as it worked


@pytest.mark.parametrize("text", [sglang.scrape_text(sglang.TWO, groups=2), sglang.decode_worker()])
def test_sglang_reads_the_same_with_a_colon_or_an_underscore(text):
    scrapes = [sglang.scrape_text([]), *[text] * 5]

    rewritten = replayed(each_second(*(s.replace("sglang:", "sglang_") for s in scrapes)))

    assert rewritten == replayed(each_second(*scrapes))
    assert sum(model["requests"] for model in rewritten["models"]) == 2


def test_a_gauge_under_neither_of_its_names_is_absent_and_check_says_so(serve, save):
    text = drop(scrape_text(Rank().serve().set(running=1, kv=0.4)), "cache_usage")

    assert explained(save(text))["backlog"] == {"waiting": 0, "running": 1}
    assert "KV-usage gauge is missing" in ttft("check", "--engine", serve(text).url).stdout


def test_unprefixed_names_behind_an_empty_array_take_the_configured_model(
    serve, start_sidecar, save
):
    bodies = {
        "/metrics": "[]",
        "/prometheus/metrics": tensorrt_llm.scrape_text(tensorrt_llm.TWO, ""),
    }
    engine = serve(only_at(bodies))
    sidecar = start_sidecar("--config", save(f"engines: [{{url: '{engine.url}', model: chat}}]"))
    sidecar.until(lambda seen: seen("ttft_attributed_requests_total") == 0)
    bodies["/prometheus/metrics"] = tensorrt_llm.scrape_text(tensorrt_llm.TWO * 2, "")

    seen = sidecar.until(lambda seen: seen("ttft_attributed_requests_total"))

    assert (seen.state, seen("ttft_attributed_requests_total", model_name="chat")) == ("ready", 2)
    assert seen("ttft_requests_running") is None
    assert "/metrics" not in {handler.path for handler in engine.seen}
