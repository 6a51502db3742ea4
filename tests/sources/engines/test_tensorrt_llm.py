import json
import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.engine_samples import REAL
from harness.engine_samples.tensorrt_llm import TWO, main_scrape
from harness.real.servers import send, ttft
from harness.replays import each_second, explained, replayed
from harness.simulators.metric_lines import line
from harness.simulators.trtllm_metrics import scrape_text
from harness.simulators.trtllm_server import TrtllmServe, entry, iteration
from harness.simulators.vllm_metrics import T0, Rank, Request
from harness.simulators.vllm_metrics import scrape_text as vllm_scrape_text
from ttft_exporter.model.readings import Record
from ttft_exporter.sources.trtllm.entries import iteration_of, records_in

RUN = REAL / "tensorrt-llm"
real = pytest.mark.skipif(not RUN.exists(), reason="needs the real TensorRT-LLM samples")
PHASES, EXACT = "ttft_phase_seconds_total", "ttft_exact_requests_total"


@pytest.fixture
def watched(serve, start_sidecar, save):
    def watched(settings="", **options):
        trtllm = TrtllmServe(**options)
        server = serve(trtllm)
        config = save(f"engines: [{{url: '{server.url}', {settings}}}]", "ttft.yml")
        sidecar = start_sidecar("--config", config)
        sidecar.until(lambda seen: seen.state not in (None, "starting"))
        server.await_polls(20)
        return trtllm, server, sidecar

    return watched


@real
@pytest.mark.parametrize(
    "files", [["baseline.prom", "final.prom"], ["final.prom"], ["perf-metrics-reads.json"]]
)
def test_the_real_one_slot_run_blames_the_queue(files):
    model = explained(*(RUN / f"1.2.1-f4f425-{name}" for name in files))

    assert (model["tail"]["requests"], model["verdict"]["phase"]) == (1, "queue")
    assert sum(model["tail"]["phases"].values()) == pytest.approx(2.91, abs=0.02)
    assert model["tail"]["phases"]["queue"] == pytest.approx(2.87, abs=0.02)
    assert ("overhead" in model["phases"]) == files[0].endswith("json")
    assert "prefix_cache_hit_ratio" not in model  # block reuse was off


@real
def test_the_real_run_through_a_sidecar_that_drains_its_records(watched):
    reads = json.loads((RUN / "1.2.1-f4f425-perf-metrics-reads.json").read_text())
    trtllm, _, sidecar = watched("drain: [records]")
    a, b = reads["pair"][0]["entries"]
    # A and B come in one scrape, so they must seem to have finished within one poll of each other.
    a["perf_metrics"]["timing_metrics"] = {
        key: at + 2.84 for key, at in a["perf_metrics"]["timing_metrics"].items()
    }
    for name, entries, total in (
        ("baseline", reads["warmup"][0]["entries"], 1),
        ("final", [a, b], 3),
    ):
        trtllm.real_scrape = (RUN / f"1.2.1-f4f425-{name}.prom").read_text()
        trtllm.records += entries
        seen = sidecar.until(lambda seen, total=total: seen(EXACT) == total)

    slow = seen.by("ttft_budget_tail_phase_seconds_total", "phase", model_name="Qwen3-8B")
    assert slow == pytest.approx(
        {"overhead": 0.001005, "queue": 2.873555, "prefill": 0.033913}, abs=1e-5
    )
    assert seen("ttft_attributed_requests_total") == seen("ttft_budget_requests_total") == 3


@real
def test_the_real_iterations_give_load_and_no_false_zero():
    path = RUN / "1.2.1-c37c3e-iteration-stats-excerpt.json"
    busy, idle = (iteration_of(json.loads(path.read_text())[index]) for index in (1, 4))

    assert (busy.running, busy.waiting, busy.kv_usage) == (1, None, 5 / 64)  # B was waiting
    assert (idle.running, idle.waiting) == (0, 0)
    assert explained(path)["backlog"] == {"waiting": 0, "running": 0, "kv_cache_usage": 0}


def test_saved_json_is_given_no_made_up_date_and_no_false_idleness(save):
    steps = save(json.dumps([iteration(1), iteration(9, 1, 1, reused=3, missed=1)]), "steps")
    requests = [Request(at=100), Request(at=101), Request(at=102, queue=3)]
    records = save(json.dumps([entry(request) for request in requests]), "records")

    of_steps, together = ttft("explain", steps).stdout, ttft("explain", steps, records)

    assert "1970" not in of_steps + ttft("explain", records).stdout
    assert "The budget cannot be judged" in of_steps
    assert explained(steps)["prefix_cache_hit_ratio"] == 0.75
    assert (together.returncode, "iteration statistics alone" in together.stderr) == (2, True)
    assert "/prometheus/metrics" in ttft("explain", save("[]")).stderr


def test_unasked_it_empties_no_buffer_and_names_the_served_model(watched):
    trtllm, server, sidecar = watched()
    assert sidecar.scrape().state == "ready"  # an empty scrape is a healthy idle server
    trtllm.finished += TWO
    seen = sidecar.until(lambda seen: seen("ttft_attributed_requests_total") == 2)
    check = ttft("check", "--engine", f"{server.url}/metrics")

    assert seen.by(PHASES, "phase", model_name="Qwen3-8B") == pytest.approx(
        {"queue": 2, "prefill": 0.4}
    )
    assert seen("ttft_requests_waiting") is None
    assert {handler.path for handler in server.seen} == {
        "/prometheus/metrics",
        "/prometheus/metrics/",
        "/v1/models",
    }
    assert check.returncode == 0
    for words in (
        "drain: [records]",
        "drain: [iterations]",
        "any other reader",
        "queue and prefill",
    ):
        assert words in check.stdout


@pytest.mark.parametrize(("owner", "reads"), [("tensorrt_llm", 0), ("someone", 1)])
def test_with_its_metrics_off_it_is_told_how_to_turn_them_on(watched, owner, reads):
    _, server, sidecar = watched(has_metrics=False, owner=owner)

    assert sidecar.scrape().state == "unreadable"
    assert sidecar.log.count("return_perf_metrics: true") == 1
    assert [handler.path for handler in server.seen].count("/metrics") == reads


def test_iterations_give_cache_hits_and_a_stall_and_vanish_when_they_fail(watched):
    trtllm, _, sidecar = watched("drain: [iterations], stall_after: 300ms, model: chat")
    trtllm.iterations += [iteration(1, reused=1, missed=1)]
    sidecar.until(lambda seen: seen.state == "stalled")
    trtllm.iterations += [iteration(2, reused=2, missed=2), iteration(3, 1, 1, reused=4, missed=2)]
    seen = sidecar.until(lambda seen: seen("ttft_requests_running") == 0)
    trtllm.iterations_fail = True
    failed = sidecar.until(lambda seen: seen("ttft_exporter_source_up", source="iterations") == 0)

    assert seen.state == failed.state == "ready"
    tokens = seen.by("ttft_prompt_tokens_total", "source", model_name="chat")
    assert tokens["local_cache"] / sum(tokens.values()) == pytest.approx(4 / 6)
    assert sidecar.until(lambda seen: seen("ttft_requests_running") is None)


def test_record_files_are_followed_through_truncation_and_a_new_process(watched, tmp_path):
    folder = tmp_path / "records"
    folder.mkdir()
    first = folder / "perf_metrics-server-host-1-20260101T000000Z.jsonl"
    first.write_text(json.dumps(entry(Request(at=5))) + "\n")  # from before the sidecar
    trtllm, _, sidecar = watched(f"records_path: '{folder}'")
    writes = [(first, "a"), (first, "w"), (folder / "perf_metrics-server-host-2-x.jsonl", "a")]
    for count, (path, mode) in enumerate(writes, 1):
        request = Request(at=time.time() - 1.6 - count, queue=count, decode=1.5)
        nested = {"schema_version": 1, "phases": {"server": entry(request, T0)["perf_metrics"]}}
        trtllm.finished.append(request)
        with path.open(mode) as file:
            file.write("not JSON\n" + json.dumps(nested) + "\n")
        seen = sidecar.until(lambda seen, count=count: seen(EXACT) == count)

    assert seen.by(PHASES, "phase") == pytest.approx(
        {"overhead": 0.03, "queue": 6, "prefill": 0.3}, abs=1e-4
    )
    assert seen("ttft_budget_breaches_total") == 2


def test_a_generation_workers_records_give_its_role_and_its_transfer(watched):
    trtllm, _, sidecar = watched("drain: [records], serving_role: decode")
    request = Request(at=time.time(), queue=3.0, prefill=0.02)
    trtllm.finished.append(request)
    trtllm.records.append(entry(request, T0, transfer=2.9))
    seen = sidecar.until(lambda seen: seen(EXACT) == 1)
    phases = seen.by(PHASES, "phase", serving_role="decode")

    assert {phase: seconds for phase, seconds in phases.items() if seconds} == pytest.approx(
        {"overhead": 0.03, "queue": 0.1, "kv_transfer": 2.9}, abs=1e-4
    )


def test_an_orchestrators_record_is_one_request_of_each_pool(save):
    context, generation = entry(Request(queue=1)), entry(Request(queue=3), transfer=2.5)
    path = save(json.dumps([{"ctx_perf_metrics": context, "gen_perf_metrics": generation}]))
    models = json.loads(ttft("explain", path, "--json").stdout)["models"]

    assert [(m["serving_role"], m["requests"], m["verdict"]["phase"]) for m in models] == [
        ("decode", 1, "kv_transfer"),
        ("prefill", 1, "queue"),
    ]


def test_a_span_has_no_overhead_and_minus_one_is_no_time(save):
    def span(number, queue):
        times = {
            "time_to_first_token": 3,
            "time_in_queue": queue,
            "e2e": 4,
            "kv_cache_transfer_time": 0,
        }
        attributes = {f"gen_ai.latency.{name}": value for name, value in times.items()}
        return json.dumps({"start_time_unix_nano": (T0 + number) * 1e9, "attributes": attributes})

    model = explained(save(f"{span(1, 2.8)}\n{span(2, -1)}\n"))

    assert model["phases"] == pytest.approx({"queue": 1.4, "prefill": 0.1, "unattributed": 1.5})


def test_a_wait_of_zero_that_the_engine_skipped_still_counts(save):
    model = explained(save(scrape_text([Request(queue=0)] * 9 + [Request(queue=3)])))

    assert model["phases"] == pytest.approx({"queue": 0.3, "prefill": 0.1})
    assert model["tail"]["phases"]["queue"] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    ("waiting", "seconds", "state"), [(0, 300, "ready"), (3, 50, "ready"), (3, 70, "stalled")]
)
def test_gauges_that_move_only_at_a_finish_are_no_stall_until_long_after(waiting, seconds, state):
    polls = each_second(*[main_scrape(TWO, waiting, active=1)] * seconds)

    assert replayed(polls)["engines"][0]["state"] == state


@pytest.mark.parametrize(
    ("text", "state"), [(scrape_text(TWO), "stalled"), (main_scrape(TWO), "ready")]
)
def test_iterations_that_come_only_at_a_finish_make_no_stall_of_a_long_decode(text, state):
    polls = [replace(p, iteration=iteration_of(iteration(7))) for p in each_second(*[text] * 30)]

    assert replayed(polls)["engines"][0]["state"] == state


def test_iterations_that_block_under_load_are_neither_a_stall_nor_fresh_nor_zero(watched):
    trtllm, _, sidecar = watched("drain: [iterations], stall_after: 4500ms")
    trtllm.iterations += [iteration(1)]
    sidecar.until(lambda seen: seen("ttft_requests_running") == 1)
    trtllm.iterations_answer.clear()
    states = set()
    failed = sidecar.until(
        lambda seen: (
            states.add(seen.state) or seen("ttft_exporter_source_up", source="iterations") == 0
        )
    )
    trtllm.iterations_answer.set()

    assert states == {"ready"}
    assert (failed("ttft_requests_running"), failed("ttft_requests_waiting")) == (None, None)
    assert sidecar.until(lambda seen: seen("ttft_exporter_source_up", source="iterations") == 1)


def test_hits_are_zero_until_the_first_and_that_one_counts(save):
    misses = [Request()] * 2
    before, after = save(main_scrape(misses), "a"), save(main_scrape([*misses, *TWO]), "b")
    is_off = line("trtllm_kv_cache_config_info", 1, model_name="qwen", enable_block_reuse="False")

    assert explained(before)["prefix_cache_hit_ratio"] == 0
    assert explained(before, after)["prefix_cache_hit_ratio"] == pytest.approx(0.2)
    assert "prefix_cache_hit_ratio" not in explained(save(main_scrape(misses) + is_off))


def test_an_engine_replaced_by_another_kind_is_found_again(serve, start_sidecar):
    def vllm(handler):
        is_metrics = handler.path.startswith("/metrics")
        send(
            handler,
            vllm_scrape_text(Rank(), started_at=time.time() // 1e6) if is_metrics else "",
            200 if is_metrics else 404,
        )

    server = serve(vllm)
    sidecar = start_sidecar("--engine", server.url)
    for kind, answer in (("vllm", vllm), ("tensorrt-llm", TrtllmServe()), ("vllm", vllm)):
        server.answer = answer

        assert sidecar.until(lambda seen, kind=kind: seen("ttft_engine_info", engine=kind))


NUMBERS = st.none() | st.floats() | st.integers() | st.floats(1, 9) | st.text(max_size=2)
TIMES = entry(Request(), transfer=1)["perf_metrics"]["timing_metrics"]


@given(st.dictionaries(st.sampled_from(sorted(TIMES)), NUMBERS, max_size=3))
def test_any_entry_gives_a_sound_record_or_none(changes):
    timing = entry(Request(at=2, queue=2), transfer=1)["perf_metrics"]["timing_metrics"] | changes
    (record,) = records_in({"timing_metrics": timing})

    if isinstance(record, Record):
        assert min(record.phases.values()) >= 0
        assert sum(record.phases.values()) == pytest.approx(record.ttft)
