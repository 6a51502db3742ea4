"""Who waits and who runs in TensorRT-LLM, alone or under Triton, and which worker it is."""

import json
from dataclasses import replace

import pytest

from harness.captures import DATA
from harness.engine_samples import triton
from harness.engine_samples.tensorrt_llm import TWO, main_scrape
from harness.replays import each_second, explained, replayed
from harness.simulators.metric_lines import line
from harness.simulators.trtllm_metrics import scrape_text
from harness.simulators.trtllm_server import iteration
from harness.simulators.vllm_metrics import Request
from ttft_exporter.explain.record_files import open_json
from ttft_exporter.model.readings import Count, Poll, Rank
from ttft_exporter.sources.engines import read_poll, read_scrape
from ttft_exporter.sources.recording import new_recording, poll_from
from ttft_exporter.sources.trtllm.backlog import MORE_MAY_WAIT
from ttft_exporter.sources.trtllm.entries import iteration_of

CASES = DATA / "cases" / "tensorrt-llm"
ONE_TOKEN = Request(decode=0, tokens=1)


def series_of(text, step=None):
    (series,) = read_poll(Poll(0, 200, text, iteration=step)).series.values()
    return series


def gauge(name, value, **labels):
    return line(f"trtllm_{name}", value, model_name="qwen", **labels)


def of_gauges(queued, active, scheduled, slots):
    return main_scrape(TWO, queued, active, scheduled, slots), None


def of_steps(queued, active, scheduled, slots):
    entry = iteration(5, active, scheduled=scheduled, queued=queued, slots=slots)
    return scrape_text(TWO), iteration_of(entry)


def of_triton(_queued, active, scheduled, slots):
    return triton.ensemble(False) + triton.scheduler(active, scheduled, slots), None


@pytest.mark.parametrize("source", [of_gauges, of_steps, of_triton])
@pytest.mark.parametrize(
    ("active", "scheduled", "slots", "waiting", "is_at_least"),
    [(185, 8, 2048, 177, False), (64, 8, 64, 56, True), (8, 8, 8, None, True), (3, 3, 8, 0, False)],
)
def test_an_active_request_that_is_not_scheduled_waits_and_a_hang_is_a_stall(
    source, active, scheduled, slots, waiting, is_at_least
):
    text, step = source(0, active, scheduled, slots)
    series = series_of(text, step)
    polls = [replace(poll, iteration=step) for poll in each_second(*[text] * 70)][::10]

    assert (series.waiting, series.running, series.slots) == (waiting, scheduled, slots)
    assert (MORE_MAY_WAIT in series.notes) == is_at_least
    # Only iterations are live enough to tell a few running requests from ones that have ended.
    is_told = waiting != 0 or source is of_steps
    assert replayed(polls)["engines"][0]["state"] == ("stalled" if is_told else "ready")


@pytest.mark.parametrize("source", [of_gauges, of_steps])
def test_the_inbox_waits_too(source):
    assert series_of(*source(2, 10, 4, 64)).waiting == 8


@pytest.mark.parametrize(("active", "scheduled"), [(8, 8), (1, 0)])
def test_counts_that_outlast_the_last_request_are_no_backlog(active, scheduled):
    series = series_of(main_scrape(TWO, 0, active, scheduled, kv_usage=0))

    assert (series.waiting, series.running, series.busy) == (0, 0, False)


def test_tritons_negative_waiting_count_is_none_waiting():
    reading = read_scrape(of_triton(0, 0, 2, 8)[0])
    (series,) = reading.series.values()

    assert (series.waiting, series.running, reading.flaws) == (0, 0, ())
    assert (series.kv_tokens, series.counts[Count.STEPS]) == (6400, 7)


def test_under_attention_dp_only_the_first_ranks_batch_is_taken_from_its_active_count():
    text = main_scrape(TWO, 0, 30, 4, 64, dp_rank="0")
    text += gauge("num_scheduled_requests", 28, dp_rank="1")
    text += gauge("kv_cache_utilization", 0.9, dp_rank="1")
    for rank in "01":
        text += gauge("kv_cache_max_blocks", 64, dp_rank=rank)
        text += gauge("kv_cache_tokens_per_block", 32, dp_rank=rank)
    rows = [
        iteration(9, 30, scheduled=scheduled, slots=64, reused=1) | {"attentionDpRank": rank}
        for rank, scheduled in enumerate((4, 28))
    ]

    for series in (series_of(text), series_of(scrape_text(TWO), iteration_of(*rows))):
        assert (series.waiting, series.running, series.kv_tokens) == (26, 32, 2048)
        assert [rank.running for rank in series.ranks.values()] == [4, 28]
        assert MORE_MAY_WAIT in series.notes
    assert series.counts[Count.LOCAL_HITS] == 64


def test_requests_in_another_pipeline_stage_do_not_wait():
    stages = [iteration(n, 12, scheduled=6, slots=64, stage=n % 2) for n in (7, 8, 9)]
    one_is_empty = [*stages, iteration(11, 12, scheduled=6, slots=64, stage=1)]
    text = main_scrape(TWO, 0, 12, 6, 64)
    series = series_of(text + gauge("parallel_config_info", 1, pipeline_parallel_size="2"))

    assert iteration_of(*stages)[1:3] == (12, 0)
    assert iteration_of(*one_is_empty)[1:3] == (6, 6)
    assert (series.waiting, series.running) == (None, None)


def test_a_generation_worker_that_only_waits_for_kv_is_not_stalled_at_once():
    step = iteration_of(iteration(5, 5, completed=1, scheduled=1, slots=64))
    polls = [replace(poll, iteration=step) for poll in each_second(*[scrape_text(TWO)] * 30)]

    assert (step.running, replayed(polls)["engines"][0]["state"]) == (0, "ready")


def test_steps_and_preemptions_are_counted_and_a_recording_keeps_them(tmp_path):
    rows = [iteration(n, paused=2) | {"attentionDpRank": rank} for n in (4, 5) for rank in (0, 1)]
    step = iteration_of(*rows)
    with new_recording(tmp_path / "out") as recording:
        recording.write(Poll(1, 200, iteration=step))
    saved = json.loads((tmp_path / "out").read_text())
    counts = series_of(scrape_text(TWO), step).counts

    assert (counts[Count.STEPS], counts[Count.PREEMPTIONS]) == (5, 8)
    assert poll_from(saved).iteration == step
    assert step.ranks[1] == Rank(running=1, kv_usage=4 / 64)
    for ranks in (3, ["ab"], [[1] * 9], [[-1]]):
        with pytest.raises(ValueError, match="not a count"):
            poll_from(saved | {"iteration": {"number": 1, "ranks": ranks}})


@pytest.mark.parametrize(
    ("finished", "role"),
    [
        ([ONE_TOKEN] * 20, "prefill"),
        ([Request(), *[ONE_TOKEN] * 40], "prefill"),
        ([ONE_TOKEN], "both"),
        ([*[ONE_TOKEN] * 20, *[Request()] * 5], "both"),
    ],
)
def test_a_worker_that_makes_one_token_a_request_is_a_prefill_worker(finished, role):
    assert series_of(scrape_text(finished)).role == role


def test_one_token_health_checks_do_not_make_a_prefill_worker_for_good():
    checks = [ONE_TOKEN] * 6
    texts = [scrape_text(checks + [Request()] * n) for n in (0, 0, 0, 0, 3, 6, 9)]

    models = replayed(each_second(*texts))["models"]

    assert {model["serving_role"]: model["requests"] for model in models}["both"] == 9


@pytest.mark.parametrize(
    ("mode", "role"), [("prefill", "prefill"), ("decode", "decode"), ("prefill_and_decode", "both")]
)
@pytest.mark.parametrize("finished", [[], [ONE_TOKEN] * 20])
def test_dynamo_states_the_role_from_the_start(mode, role, finished):
    text = scrape_text(finished, model="qwen") if finished else ""
    series = series_of(text + gauge("kv_event_buffer_capacity", 0, disaggregation_mode=mode))

    assert (series.role, series.role_is_open) == (role, False)


@pytest.mark.skipif(not CASES.exists(), reason="needs the recorded cases")
def test_the_recorded_cases():
    bound, hung = (
        explained(CASES / f"{name}.jsonl.gz") for name in ("kv-bound", "kv-bound-then-hung")
    )

    assert (bound["backlog"]["waiting"], bound["backlog"]["running"]) == (177, 8)
    assert (bound["verdict"]["cause"], hung["verdict"]["cause"]) == ("kv_cache_full", "stall")
    assert explained(CASES / "context-worker.prom")["serving_role"] == "prefill"


@pytest.mark.parametrize("as_text", [json.dumps, lambda rows: "\n".join(map(json.dumps, rows))])
def test_a_saved_file_of_steps_reads_as_the_live_ones_do(save, as_text):
    ranks = [
        iteration(n, 30, scheduled=scheduled, slots=64, paused=2) | {"attentionDpRank": rank}
        for n in range(1, 5)
        for rank, scheduled in enumerate((4, 28))
    ]
    stages = [iteration(n, 12, scheduled=6, slots=64, stage=n % 2) for n in (7, 8, 9)]

    of_ranks, of_stages = (explained(save(as_text(rows))) for rows in (ranks, stages))
    _, polls = open_json(iter(as_text(ranks).splitlines(keepends=True)), "steps", [])

    assert (of_ranks["backlog"]["waiting"], of_ranks["backlog"]["running"]) == (26, 32)
    assert [poll_from(poll).iteration.preemptions for _, poll in polls] == [4, 16]
    assert (of_stages["backlog"]["waiting"], of_stages["backlog"]["running"]) == (0, 12)
