import gzip
import json
import random

import pytest

from harness.captures import DATA, means
from harness.engine_samples.sglang import TWO, decode_worker, prefill_worker, scrape_text
from harness.replays import each_second, explained, replayed
from harness.simulators.metric_lines import histogram, line
from harness.simulators.vllm_metrics import T0, Request, drop
from ttft_exporter.accounting.polls.tracker import Tracker
from ttft_exporter.model.errors import UnreadableError
from ttft_exporter.model.readings import Count, Poll, Rank, Timer
from ttft_exporter.sources.engines import read_poll, sglang

MODELLED = DATA / "cases" / "modelled"
WARM_UP = Request(at=T0 - 50, overhead=0.002)
ANSWERED = line("sglang:http_responses_total", 1, endpoint="/model_info", status_code=200)


def traffic(seed):
    """Mostly prefill, with one burst that queues."""
    dice = random.Random(seed)
    steady = [Request(T0 + 2 + n / 2, 0.005, 0.001, dice.uniform(0.2, 0.9), 3) for n in range(40)]
    burst = [Request(T0 + 9.3, 0.005, 1 + n * 0.45, dice.uniform(0.1, 0.3), 3) for n in range(12)]
    return steady + burst


def polls(requests, **more):
    return [Poll(T0 + n, 200, scrape_text([WARM_UP, *requests], T0 + n, **more)) for n in range(28)]


def spans(requests):
    for number, r in enumerate(requests, 1):
        stages = [
            ("prefill_waiting", 0, r.queue),
            ("prefill_forward", r.queue, r.queue + r.prefill),
        ]
        for name, start, end in stages * 2:  # from each of two ranks
            times = {
                "start_time_unix_nano": (r.at + start) * 1e9,
                "end_time_unix_nano": (r.at + end) * 1e9,
            }
            yield {"name": name, "trace_id": f"{number:032x}", **times}
    for number, r in sorted(enumerate(requests, 1), key=lambda pair: pair[1].finished_at):
        times = {
            "time_to_first_token": r.ttft,
            "time_in_model_prefill": r.ttft,
            "e2e": r.ttft + r.decode,
        }
        attributes = {f"gen_ai.latency.{name}": seconds for name, seconds in times.items()}
        yield {
            "trace_id": f"{number:032x}",
            "start_time_unix_nano": r.at * 1e9,
            "attributes": attributes,
        }


@pytest.mark.parametrize("seed", range(3))
def test_stages_that_end_at_different_polls_still_split_the_tail(seed):
    requests = traffic(seed)
    (model,) = replayed(polls(requests, groups=2))["models"]

    assert model["requests"] == len(requests)
    assert model["phases"] == pytest.approx(means(requests), abs=0.04 * model["ttft"]["mean"])
    assert model["verdict"]["phase"] == "queue"
    assert "phases" in model["estimated"]


def test_health_checks_do_not_pull_the_means_down():
    health = [Request(T0 + n, queue=0.0001, prefill=0.01, decode=0) for n in range(25)]
    requests = [Request(T0 + 3.1 + 5 * n, prefill=0.6) for n in range(4)]
    (model,) = replayed(polls(requests, health=health))["models"]

    assert model["phases"]["prefill"] == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize("share", [1, 2], ids=["all", "sampled"])
def test_its_spans_make_the_split_exact_and_count_nobody_twice(save, share):
    requests = traffic(0)
    lines = [json.dumps({"t": p.at, "status": 200, "body": p.body}) for p in polls(requests)]
    recording = save(gzip.compress("\n".join(lines).encode()), "recording")
    traces = save("\n".join(map(json.dumps, spans(requests[::share]))), "spans")
    model = explained(recording, traces)

    assert model["requests"] == model["budget"]["requests"] == len(requests)
    assert model["exact_requests"] == len(requests) / share
    assert model["ttft"]["mean"] == pytest.approx(sum(means(requests).values()))
    assert explained(traces)["phases"] == pytest.approx(means(requests[::share]), abs=1e-5)
    assert ("phases" in model["estimated"]) == (share > 1)


def test_ranks_and_priorities_are_not_counted_twice(save):
    rank = {
        "model_name": "llama",
        "engine_type": "unified",
        "tp_rank": 0,
        "pp_rank": 0,
        "dp_rank": 0,
    }
    waiting = [Request(at=T0 + 5, queue=100)] * 6
    text = scrape_text([*TWO, *waiting], T0 + 10, groups=2) + line(
        "sglang:num_queue_reqs", 3, priority=1, **rank
    )

    assert explained(save(text))["backlog"]["waiting"] == 6


def test_requests_that_are_not_streamed_are_left_out_and_it_says_so(save):
    model = explained(save(scrape_text(TWO) + not_streamed(5)))

    assert model["requests"] == 2
    assert "not streamed" in " ".join(model["notes"])


@pytest.mark.parametrize(("seconds", "state"), [(35, "ready"), (50, "stalled")])
def test_a_running_gauge_that_is_late_to_fall_is_no_stall(seconds, state):
    frozen = scrape_text([WARM_UP, Request(decode=900)], T0 + 5)

    assert replayed(each_second(*[frozen] * seconds))["engines"][0]["state"] == state


def test_a_wait_for_the_prefill_pool_is_not_the_decode_pools_queue(save):
    model = explained(save(decode_worker(transfer=4)))

    assert model["verdict"]["phase"] == "kv_transfer"
    assert "prefill pool" in " ".join(model["notes"])


def series_of(*ranks, more=""):
    """Each rank is a mapping of its gauges, and has a tensor-parallel twin that repeats them."""
    text = "".join(
        line(f"sglang:{name}", value, model_name="llama", dp_rank=number, tp_rank=2 * number + twin)
        for number, gauges in enumerate(ranks)
        for name, value in gauges.items()
        for twin in (0, 1)
    )
    (series,) = sglang.read(text + more + ANSWERED).series.values()
    return series


@pytest.mark.parametrize(
    ("gauges", "kv_usage", "state_usage"),
    [
        ({"token_usage": 0.8, "full_token_usage": 0.01, "mamba_usage": 0.8}, 0.01, 0.8),
        ({"token_usage": 0.9, "full_token_usage": 0.9, "mamba_usage": 0.1}, 0.9, 0.1),
        ({"token_usage": 0.7, "full_token_usage": 0.2, "swa_token_usage": 0.7}, 0.7, None),
        ({"token_usage": 0.6, "full_token_usage": 0.2, "window_token_usage": 0.6}, 0.6, None),
        ({"token_usage": 0.3, "full_token_usage": 0.3, "mamba_usage": 0}, 0.3, None),
        ({"token_usage": 0, "mamba_usage": 0, "mamba_available_tokens": 9}, 0, 0),
        ({"token_usage": 0.3, "mamba_usage": 0.8}, 0.3, 0.8),
        ({"token_usage": 0, "full_token_usage": 0.9}, 0, None),
        ({"num_running_reqs": 1}, None, None),
    ],
)
def test_kv_and_a_hybrid_models_states_are_told_apart(gauges, kv_usage, state_usage):
    series = series_of(gauges)

    assert (series.kv_usage, series.state_usage) == (kv_usage, state_usage)


def test_each_data_parallel_rank_keeps_its_gauges_and_limits_are_of_one_rank():
    limits = {"max_running_requests_under_SLO": 8, "max_total_num_tokens": 5000}
    busy = {"num_queue_reqs": 30, "num_running_reqs": 8, "token_usage": 0.5, **limits}
    idle = {"num_queue_reqs": 0, "num_running_reqs": 1, "token_usage": 0.1, **limits}
    series = series_of(busy, idle)

    assert series.ranks == {"0": Rank(30, 8, 0.5), "1": Rank(0, 1, 0.1)}
    assert (series.waiting, series.running, series.kv_usage) == (30, 9, 0.5)
    assert (series.slots, series.kv_tokens) == (8, 5000)
    assert not series_of(busy).ranks
    assert series_of({"max_running_requests_under_SLO": 0}).slots is None


@pytest.mark.parametrize(
    ("modes", "steps"),
    [({"prefill_none": 3, "decode_cuda_graph": 40}, 43), ({"decode_cuda_graph": 40}, None)],
)
def test_steps_are_counted_where_those_of_prefill_are_among_them(modes, steps):
    passes = "".join(
        line("sglang:cuda_graph_passes_total", count, model_name="llama", mode=mode, tp_rank=rank)
        for mode, count in modes.items()
        for rank in (0, 1)
    )

    assert series_of(more=passes).counts.get(Count.STEPS) == steps


def not_streamed(requests):
    labels = {"model_name": "llama", "engine_type": "unified", "is_streaming": "false"}
    return histogram("sglang:time_to_first_token_seconds", [9] * requests, **labels)


@pytest.mark.parametrize(("before", "after"), [(0, 1), (1, 2), (5, 5), (5, 6)])
def test_only_a_window_with_a_request_that_is_not_streamed_says_so(before, after):
    texts = [scrape_text(TWO * n) + not_streamed(of) for n, of in ((1, before), (2, after))]

    (model,) = replayed(each_second(*texts))["models"]

    # The engine's first is its own warm-up.
    assert ("not streamed" in " ".join(model.get("notes", ()))) == (after > max(before, 1))


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("of_clients", [0, 1])
def test_its_own_warm_up_is_no_client_that_does_not_stream(save, groups, of_clients):
    text = scrape_text(TWO, groups=groups) + not_streamed(groups + of_clients)

    assert ("not streamed" in " ".join(explained(save(text)).get("notes", ()))) == bool(of_clients)
    assert ("not streamed" in " ".join(sglang.advise(sglang.read(text)))) == bool(of_clients)


HTTP_SIDE = ("first_token", "e2e", "inter_token", "_total")
WAITING = scrape_text([Request(queue=100)] * 59, T0 + 1)


@pytest.mark.parametrize(
    ("text", "lacking"),
    [
        (drop(scrape_text(TWO), *HTTP_SIDE), "time_to_first_token_seconds"),
        (drop(WAITING, *HTTP_SIDE, "_seconds"), "time_to_first_token_seconds"),
        (drop(scrape_text(TWO), "first_token", "e2e") + ANSWERED, "time_to_first_token_seconds"),
        (drop(prefill_worker(), *HTTP_SIDE), "e2e_request_latency_seconds"),
    ],
    ids=["idle", "gauges alone", "filtered", "prefill worker"],
)
def test_a_scrape_with_requests_and_no_ttft_is_refused_by_name(text, lacking):
    with pytest.raises(UnreadableError, match=f"lacks (sglang:)?{lacking}"):
        sglang.read(text)


@pytest.mark.parametrize(
    "text",
    [drop(scrape_text([WARM_UP]), *HTTP_SIDE), drop(scrape_text(TWO), *HTTP_SIDE) + ANSWERED],
    ids=["amid its warm-up", "health checks alone"],
)
def test_a_server_that_has_had_no_client_yet_is_not(text):
    assert sglang.read(text).observed(Timer.FIRST_TOKEN) == 0


@pytest.mark.parametrize(
    ("before", "status", "after", "state"),
    [
        ([None], 200, 1, "starting"),
        ([None], 503, 1, "starting"),
        ([scrape_text(TWO), None], 200, 1, "starting"),
        ([None], 200, 70, "unreadable"),
        ([None], 404, 1, "unreadable"),
        ([None, scrape_text(TWO)], 200, 1, "unreadable"),
        ([], 200, 1, "unreadable"),
    ],
    ids=["empty", "503", "restart", "for good", "no --enable-metrics", "was read", "no start seen"],
)
def test_a_port_that_opens_before_there_are_metrics_is_still_a_start(before, status, after, state):
    tracker = Tracker(read_poll, stall_after=10)
    for poll in [*each_second(*before), Poll(T0 + len(before) + after, status, "")]:
        tracker.observe(poll)

    assert tracker.status.state == state


@pytest.mark.skipif(not MODELLED.exists(), reason="needs the recorded cases")
def test_the_recorded_cases():
    with gzip.open(MODELLED / "sglang-state-pool.jsonl.gz") as lines:
        (series,) = sglang.read(json.loads(list(lines)[45])["body"]).series.values()

    assert (series.kv_usage, series.state_usage) == (0.0096, 0.8)
    with pytest.raises(UnreadableError, match="lacks sglang:time_to_first_token_seconds"):
        sglang.read((MODELLED / "sglang-no-ttft.prom").read_text())
