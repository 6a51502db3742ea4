"""Which engine it is, and what is said of things that are none."""

import pytest

from harness.engine_samples import REAL, nim, tensorrt_llm, triton
from harness.real.servers import send, ttft
from harness.replays import each_second, explained, replayed
from harness.simulators.metric_lines import line
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import OUTCOMES
from ttft_exporter.plumbing.address import metrics_address
from ttft_exporter.sources.engines import ADAPTERS, read_poll, read_scrape
from ttft_exporter.sources.polling import Poller

real = pytest.mark.skipif(not REAL.exists(), reason="needs the real engine samples")


def only_at(path, text):
    return lambda handler: send(handler, text, 200 if handler.path == path else 404)


def test_an_unknown_engine_is_told_what_was_looked_for(serve):
    result = ttft("check", "--engine", serve(only_at("/metrics", "tgi_queue_size 0\n")).url)

    assert result.returncode == 1
    assert all(adapter.looks_for in result.stdout for adapter in ADAPTERS)


@pytest.mark.parametrize(
    "text",
    [
        line("vllm:num_requests_running", 1, server="a")
        + line("vllm:healthy_pods_total", 1, server="a"),
        "gen_first_token_latency_seconds_count 1.0\n",
        line("dynamo_frontend_time_to_first_token_seconds_count", 1, model="m"),
        line("dynamo_component_requests_total", 1) + line("dynamo_frontend_queued_requests", 1),
        line("vllm_router_active_workers", 2),
        line("smg_worker_pool_size", 2),
        line("gen_ai_server_time_to_first_token_seconds_count", 1),
    ],
)
def test_a_router_is_not_taken_for_an_engine(text):
    with pytest.raises(UnreadableError, match="not an engine; give each engine's own address"):
        read_scrape(text)


def test_a_dynamo_worker_without_its_engines_metrics_is_told_its_own_flag():
    with pytest.raises(UnreadableError, match=r"Dynamo worker .* --publish-metrics"):
        read_scrape(line("dynamo_component_requests_total", 10, dynamo_component="backend"))


def test_a_router_that_passes_on_a_workers_metrics_is_not_taken_for_it(serve):
    pages = {"/metrics": scrape_text(Rank()), "/v1/models": "{}", "/workers": '{"workers": []}'}
    router = serve(lambda h: send(h, pages.get(h.path, ""), 200 if h.path in pages else 404))
    poller = Poller(metrics_address(router.url))

    for _ in range(2):
        with pytest.raises(UnreadableError, match=r"it is a router .* at /workers"):
            read_poll(poller.poll())


def test_nim_is_found_under_v1_and_its_stale_gauge_is_no_stall(serve):
    text = nim.SAMPLES[0].scrape_text()
    result = ttft("check", "--engine", serve(only_at("/v1/metrics", text)).url)

    assert (result.returncode, "nim, ready" in result.stdout) == (0, True)
    assert "TTFT is unattributed" in result.stdout
    assert replayed(each_second(*[text] * 30))["engines"][0]["state"] == "ready"


@pytest.mark.parametrize("gauges", [True, False])
def test_an_ensemble_is_counted_once_and_names_no_phase(save, gauges):
    model = explained(save(triton.ensemble(gauges)))

    assert (model["model"], model["budget"]["requests"], model["budget"]["breaches"]) == (
        "tensorrt_llm",
        2,
        1,
    )
    assert "phase" not in model["verdict"]


def test_a_client_that_cancels_is_neither_an_error_nor_ok():
    reasons = {"CANCELED": 5, "REJECTED": 3, "BACKEND": 1, "OTHER": 1}
    of_triton = triton.ensemble() + "".join(
        line("nv_inference_request_failure", count, model="tensorrt_llm", reason=reason)
        for reason, count in reasons.items()
    )
    of_trtllm = tensorrt_llm.scrape_text(tensorrt_llm.TWO) + line(
        "trtllm_request_success_total", 5, finished_reason="cancelled", model_name="undefined"
    )

    for text, expected in ((of_triton, [2, 5, 2, 3, None]), (of_trtllm, [2, 5, 0, None, None])):
        (series,) = read_scrape(text).series.values()
        assert [series.counts.get(outcome) for outcome in OUTCOMES] == expected


@real
def test_triton_without_its_histogram_says_which_flag_gives_it(serve):
    gauges = REAL / "triton" / "docs-trtllm-backend-gauges.prom"
    images = ttft("explain", REAL / "triton" / "non-llm-counters-excerpt.prom")
    check = ttft("check", "--engine", serve(only_at("/metrics", gauges.read_text())).url)

    assert explained(gauges)["backlog"] == pytest.approx(
        {"waiting": 1, "running": 0, "kv_cache_usage": 1 / 6239}
    )
    assert images.returncode == 1
    assert "histogram_latencies=true" in images.stderr
    assert "histogram_latencies=true" in check.stdout


@pytest.mark.parametrize("filter_gives", ["metrics", "nothing", "404"])
def test_vllm_is_asked_for_what_is_read_where_it_allows_that(serve, filter_gives):
    text = scrape_text(Rank().serve())

    def answer(handler):
        if "name" not in handler.path:
            return only_at("/metrics", text)(handler)
        return send(
            handler,
            text if filter_gives == "metrics" else "",
            404 if filter_gives == "404" else 200,
        )

    engine = serve(answer)
    poller = Poller(metrics_address(engine.url), filtered=True)

    assert [poller.poll().body for _ in range(4)] == [text] * 4
    assert sum("name" in seen.path for seen in engine.seen) == (
        3 if filter_gives == "metrics" else 1
    )
