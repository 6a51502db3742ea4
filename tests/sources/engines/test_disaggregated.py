import json

import pytest

from harness.engine_samples import tensorrt_llm
from harness.engine_samples.vllm import COMPUTED, EXTERNAL, decode_worker, prefill_worker, with_nixl
from harness.real.processes import get
from harness.real.servers import ttft
from harness.replays import each_second, explained, replayed
from harness.simulators.vllm_metrics import T0, Rank, scrape_text

DEFERRED = 'num_requests_waiting_by_reason|reason="deferred"'


def test_pools_of_one_model_are_never_added_up(serve, start_sidecar, save):
    workers = [serve(with_nixl(Rank())) for _ in range(2)]
    sidecar = start_sidecar(*(word for worker in workers for word in ("--engine", worker.url)))
    for worker, text in zip(workers, (prefill_worker(), decode_worker()), strict=True):
        worker.await_polls(3)
        worker.answer = text
    seen = sidecar.until(lambda seen: seen("ttft_attributed_requests_total") == 8)
    models = json.loads(ttft("explain", save(seen.text), "--json").stdout)["models"]

    assert seen.by("ttft_engine_info", "serving_role") == {"prefill": 1, "decode": 1}
    assert not seen("ttft_prompt_tokens_total", source="external_cache")
    assert {m["serving_role"]: m["requests"] for m in models if m["requests"]} == {
        "prefill": 4,
        "decode": 4,
    }
    assert "llama (decode pool)" in get(sidecar.url)


def test_a_wait_for_kv_is_neither_a_queue_nor_a_stall():
    rank, scrapes = Rank().serve(), []
    for second in range(60):
        if second % 8 == 7:  # four requests come to the end of an 8 s wait, and four more begin one
            rank.serve(4, queue=8)
        served = rank.values['request_success_total|finished_reason="length"']
        rank.set(waiting=4).values |= {DEFERRED: 4, EXTERNAL: 99 * served, COMPUTED: served}
        scrapes.append(with_nixl(rank, [0.02] * served))
    report = replayed(each_second(*scrapes))

    assert report["models"][0]["verdict"]["phase"] == "kv_transfer"
    assert report["models"][0]["backlog"]["deferred"] == 4
    assert replayed(each_second(*scrapes[:7]))["engines"][0]["state"] == "ready"


def test_a_decode_workers_own_queue_is_still_its_own(save):
    assert explained(save(decode_worker(queue=5)))["verdict"]["phase"] == "queue"


def test_an_external_cache_makes_no_decode_worker(save):
    rank = Rank().serve(4)
    rank.values |= {EXTERNAL: 396, COMPUTED: 4}
    model = explained(save(scrape_text(rank)))

    assert (model["serving_role"], model["prefix_cache_hit_ratio"]) == ("both", pytest.approx(0.99))


def test_a_queue_that_hides_the_transfer_names_no_phase(save):
    config = save("engines: [{serving_role: decode, model: qwen}]", "ttft.yml")
    dump = save(tensorrt_llm.scrape_text(tensorrt_llm.TWO))
    (model,) = json.loads(
        ttft("explain", dump, "--config", config, "--budget", "1s", "--json").stdout
    )["models"]

    assert (model["model"], model["serving_role"]) == ("qwen", "decode")
    assert model["phases"] == pytest.approx({"overhead": 0.2, "unattributed": 1.0})
    assert "phase" not in model["verdict"]


def test_a_file_is_not_given_the_role_or_name_of_the_configs_first_engine(save):
    engines = (
        "{url: ':1', serving_role: prefill, model: a}, {url: ':2', serving_role: decode, model: b}"
    )
    config = save(f"engines: [{engines}]", "ttft.yml")

    report = json.loads(ttft("explain", save(decode_worker()), "--config", config, "--json").stdout)

    assert [(m["model"], m["serving_role"]) for m in report["models"]] == [("llama", "decode")]
    assert "a config with that engine alone" in report["notes"][-1]


def test_a_decode_workers_spans_alone_do_not_blame_its_queue(save):
    times = {"time_to_first_token": 3, "time_in_queue": 2.9, "time_in_model_prefill": 0.1, "e2e": 4}
    attributes = {f"gen_ai.latency.{name}": value for name, value in times.items()}
    spans = save(json.dumps({"start_time_unix_nano": T0 * 1e9, "attributes": attributes}))
    config = save("engines: [{serving_role: decode}]", "ttft.yml")

    (model,) = json.loads(ttft("explain", spans, "--config", config, "--json").stdout)["models"]

    assert model["phases"] == pytest.approx({"overhead": 0, "prefill": 0.1, "unattributed": 2.9})
    assert "phase" not in model["verdict"]


def test_a_worker_that_was_idle_at_first_leaves_no_empty_pool_behind():
    models = replayed(each_second(*[with_nixl(Rank())] * 3, prefill_worker()))["models"]

    assert [(model["serving_role"], model["requests"]) for model in models] == [("prefill", 4)]
