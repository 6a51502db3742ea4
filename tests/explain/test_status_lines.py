"""`explain` on the status lines that engines log every few seconds."""

import json

import pytest

from harness.captures import CAPTURES, DATA
from harness.real.servers import ttft
from harness.simulators.logs import sglang, stamp, text, vllm, vllm_start
from harness.simulators.vllm_metrics import T0, Rank, scrape_text
from ttft_exporter.config import Config
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.readings import Count
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.outputs.status_page import render_status_page
from ttft_exporter.outputs.terminal import Terminal
from ttft_exporter.sources.logs import load
from ttft_exporter.sources.logs.readings import in_time_order, readings

needs_data = pytest.mark.skipif(not CAPTURES.exists(), reason=f"needs the real logs in {DATA}")


def v1(running, waiting, kv, more="", rank=0, tokens=300):
    return (
        f"Engine {rank:03}: Avg prompt throughput: {4 * tokens:.1f} tokens/s, Avg generation "
        f"throughput: {tokens:.1f} tokens/s, Running: {running} reqs, Waiting: {waiting} reqs, "
        f"{more}GPU KV cache usage: {100 * kv:.1f}%, Prefix cache hit rate: 3.0%"
    )


def v0(running, waiting, kv, tokens=300):
    return (
        f"Avg prompt throughput: {4 * tokens:.1f} tokens/s, Avg generation throughput: "
        f"{tokens:.1f} tokens/s, Running: {running} reqs, Swapped: 0 reqs, Pending: {waiting} "
        f"reqs, GPU KV cache usage: {100 * kv:.1f}%, CPU KV cache usage: 0.0%."
    )


def rust(running, waiting, kv):
    return (
        "Avg prompt tput: 1200.0 toks/s, Avg generation tput: 300.0 toks/s, Reqs Running: "
        f"{running}, Waiting: {waiting}, GPU KV cache used: {100 * kv:.1f}%"
    )


def decode(running, waiting, kv, more="", pool="token usage"):
    return (
        f"Decode batch, #running-req: {running}, #token: 900, {pool}: {kv:.2f}, {more}"
        f"cuda graph: True, gen throughput (token/s): 300.00, #queue-req: {waiting}"
    )


def prefill(running, waiting, kv, more=""):
    return (
        f"Prefill batch. #new-seq: 2, #new-token: 300, #cached-token: 100, token usage: {kv:.2f}, "
        f"#running-req: {running - 2}, #queue-req: {waiting}, {more}"
    )


KV_BOUND = [(20 + n % 3, 30 + 2 * n, 0.97 + n % 3 / 100) for n in range(9)]
SLOT_BOUND = [(8, 30 + 2 * n, 0.1) for n in range(9)]
AT_THE_END = {"waiting": 46, "running": 22, "kv_cache_usage": 0.99}


def every_10_s(messages):
    return [vllm(100 + 10 * n, message) for n, message in enumerate(messages)]


def report_on(*paths):
    return explain_files(list(map(str, paths)), Config(), own_budgets=False)


@pytest.fixture
def model_of(save):
    def model_of(lines):
        (model,) = report_json(report_on(save(text(lines))))["models"]
        return model

    return model_of


def last_series(lines):
    log = load.LoadLog()
    for line in lines:
        log.take("file", "", line)
    *_, (_, reading) = readings(in_time_order(log.loads))
    (series,) = reading.series.values()
    return series


@pytest.mark.parametrize("form", [v1, v0, rust, decode, prefill])
def test_each_engines_lines_give_the_backlog_and_a_full_cache(model_of, form):
    model = model_of(every_10_s(form(*gauges) for gauges in KV_BOUND))

    assert model["backlog"] == AT_THE_END
    assert (model["verdict"]["phase"], model["verdict"]["cause"]) == ("queue", "kv_cache_full")


@pytest.mark.parametrize(
    ("form", "flag"), [(v1, "--max-num-seqs"), (decode, "--max-running-requests")]
)
def test_a_running_count_that_stays_put_is_the_engines_slots(model_of, form, flag):
    verdict = model_of(every_10_s(form(*gauges) for gauges in SLOT_BOUND))["verdict"]

    assert verdict["cause"] == "slots_full"
    assert flag in verdict["advice"]


def test_sglang_decodes_between_its_decode_lines_too(model_of):
    lines = [sglang(n, (prefill if n % 3 else decode)(8, 30, 0.1)) for n in range(13)]

    assert model_of(lines)["verdict"]["cause"] == "slots_full"


def iso(second):
    return stamp(T0 + second, "%Y-%m-%dT%H:%M:%S.000000000Z")


WRAPPINGS = {
    "kubectl": lambda s, m: f"[pod/llm-0/vllm] {iso(s)} {vllm(s, m)}",
    "compose": lambda s, m: f"vllm-1  | {vllm(s, m)}",
    "docker's file": lambda s, m: json.dumps({"log": f"{vllm(s, m)}\n", "time": iso(s)}),
    "journald": lambda s, m: f"{stamp(T0 + s, '%b %d %H:%M:%S')} gpu1 vllm[7]: {vllm(s, m)}",
    "ray": lambda s, m: f"\x1b[36m(Replica pid=7, ip=10.0.0.7)\x1b[0m {vllm(s, m, '')}",
    "windows": lambda s, m: f"{vllm(s, m)}\r",
    "a chat": lambda s, m: f"> {vllm(s, m)}".replace(" ", "\u00a0"),
    "no times": lambda s, m: m,
    "the first line cut": lambda s, m: vllm(s, m) if s else m,
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_they_read_the_same_however_they_were_pasted(model_of, wrapping):
    lines = [WRAPPINGS[wrapping](10 * n, v1(*gauges)) for n, gauges in enumerate(KV_BOUND)]

    model = model_of(["Why is it slow?", "```", *lines, "```"])

    assert (model["backlog"], model["verdict"]["cause"]) == (AT_THE_END, "kv_cache_full")


def test_the_newest_line_may_come_first(model_of):
    assert model_of(every_10_s(v1(*g) for g in KV_BOUND)[::-1])["backlog"] == AT_THE_END


@pytest.mark.parametrize("line", [vllm(0, v1(22, 46, 0.99)), decode(22, 46, 0.99)])
def test_one_line_is_enough(model_of, line):
    model = model_of([line])

    assert (model["backlog"], model["verdict"]["cause"]) == (AT_THE_END, "kv_cache_full")


def test_no_output_shows_a_figure_that_a_log_does_not_hold(save):
    report = report_on(save(text(every_10_s(v1(*gauges) for gauges in KV_BOUND))))

    document = report_json(report)
    (model,) = document["models"]
    assert "window" not in document  # it names neither the year nor the zone
    assert not model.keys() & {"requests", "ttft", "phases", "abandoned", "tail"}
    assert "breaches" not in model["budget"]
    assert "within_budget" not in model["verdict"]
    for shown in (Terminal(columns=110).render(report), render_status_page(report)):
        assert "A log has no TTFT" in shown
        assert not [words for words in ("oldest", "finish", "is <b") if words in shown]


def test_a_backlog_on_standard_input_does_not_pass_the_gate():
    lines = text(every_10_s(v1(*gauges) for gauges in KV_BOUND))

    done = ttft("explain", "-", "--fail-over-budget", input=lines)

    assert done.returncode == 1
    assert "The KV cache is full" in " ".join(done.stdout.split())


def test_a_start_and_the_backlog_after_it_are_both_told(save):
    lines = vllm_start() + every_10_s(v1(*gauges) for gauges in KV_BOUND)

    report = report_json(report_on(save(text(lines))))

    assert [start["seconds"] for start in report["cold_starts"]] == [85]
    assert [(m["model"], m["verdict"]["cause"]) for m in report["models"]] == [
        ("m", "kv_cache_full")
    ]


def test_a_backlog_that_has_ended_is_said_to_have(model_of):
    verdict = model_of(every_10_s(v1(*g) for g in [*KV_BOUND, (3, 0, 0.1)]))["verdict"]

    assert verdict["cause"] == "kv_cache_full"
    assert "empty by the end" in verdict["advice"]


@pytest.mark.parametrize(
    "messages",
    [
        [v1(20, 0, 0.99)] * 9,
        [v1(8, 5 * (n == 4), 0.1) for n in range(9)],
        [v1(8, 2, 0.1, "Finished: 400 reqs, ")] * 9,
    ],
    ids=["nobody waits", "one burst", "served in 50 ms"],
)
def test_a_healthy_engine_is_given_no_cause(model_of, messages):
    assert not model_of(every_10_s(messages))["verdict"].keys() & {"phase", "cause"}


def test_requests_that_wait_for_something_else_are_no_sign_of_full_slots(model_of):
    model = model_of(every_10_s([v1(8, 30, 0.1, "Deferred: 30 reqs, ")] * 9))

    assert model["backlog"]["deferred"] == 30
    assert "cause" not in model["verdict"]


def test_ranks_add_up_though_they_write_in_different_seconds(model_of):
    lines = [vllm(10 * n + r, v1(*g, rank=r)) for n, g in enumerate(KV_BOUND) for r in range(2)]

    model = model_of(lines)

    assert (model["backlog"]["waiting"], model["verdict"]["cause"]) == (92, "kv_cache_full")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda at, n, *gauges: vllm(at, v1(*gauges, rank=n)), "rank 1"),
        (lambda at, n, *gauges: f"[pod/p{n}/llm] {vllm(at, rust(*gauges))}", "p1/llm"),
    ],
)
def test_a_backlog_on_one_of_several_is_placed(model_of, write, name):
    gauges = [(1, 0, 0.02), (8, 40, 0.2), (1, 0, 0.02)]

    lines = [write(10 * s, n, *gauges[n]) for s in range(6) for n in range(3)]
    verdict = model_of(lines)["verdict"]

    assert verdict["replicas"] == [name]
    assert f"on {name}, and no request waited on 2 others" in verdict["advice"]


@pytest.mark.parametrize(
    "arguments",
    [
        "server_args={'model_path': '/models/a', OTHERS'served_model_name': 'chat'}",
        "server_args=ServerArgs(model_path='/models/a', OTHERSserved_model_name='chat')",
        "args: Namespace(model='/models/a', OTHERSserved_model_name=['chat'])",
    ],
)
def test_the_served_name_is_found_at_the_end_of_a_long_list_of_arguments(model_of, arguments):
    start = sglang(0, arguments.replace("OTHERS", "other=None, " * 2000))

    assert model_of([start, sglang(10, decode(8, 5, 0.5))])["model"] == "chat"


def test_sglangs_data_parallel_ranks_add_up_and_its_other_ranks_do_not():
    writers = ["DP0 PP0 TP0", "DP0 PP1 TP0", "DP1 PP0 TP2 EP2"]

    series = last_series([sglang(0, prefill(8, 5, 0.5), writer) for writer in writers])

    assert (series.waiting, series.running, series.counts[Count.COMPUTED]) == (10, 16, 600)
    assert {name: rank.waiting for name, rank in series.ranks.items()} == {"0": 5, "1": 5}


def test_pods_add_up_but_a_process_that_has_gone_does_not(model_of):
    lines = every_10_s(v1(*gauges) for gauges in KV_BOUND)
    gone = vllm(0, v1(20, 500, 0.99), "APIServer pid=77")

    pods = [f"[pod/{pod}/vllm] {line}" for pod in "ab" for line in lines]

    assert model_of(pods)["backlog"]["waiting"] == 92
    assert model_of([gone, *lines])["backlog"]["waiting"] == 46


def test_a_state_pool_is_not_the_kv_cache_but_a_sliding_windows_is():
    mamba, window = (
        last_series([decode(8, 5, 0.01, f"{pool} usage: 0.98, ", "full token usage")])
        for pool in ("mamba", "swa token")
    )

    assert (mamba.kv_usage, mamba.state_usage) == (0.01, 0.98)
    assert (window.kv_usage, window.state_usage) == (0.98, None)


def test_prefill_and_decode_workers_count_what_waits_for_the_other_pool():
    decoder = last_series(
        [decode(8, 1, 0.2, "pre-allocated usage: 0.1, #prealloc-req: 2, #transfer-req: 9, ")]
    )
    prefiller = last_series([prefill(2, 1, 0.2, "#bootstrap-req: 4, #inflight-req: 3, ")])

    assert (decoder.role, decoder.waiting, decoder.deferred) == ("decode", 12, 9)
    assert (prefiller.role, prefiller.waiting, prefiller.deferred) == ("prefill", 5, 4)


def test_preemptions_and_retractions_are_counted():
    retracted = sglang(0, "KV cache pool is full. Retract requests. #retracted_reqs: 3, #new: 9")
    preempted = every_10_s([v1(8, 5, 0.9, "Preemptions: 2, ")] * 2)

    assert last_series([retracted, sglang(1, decode(8, 5, 0.9))]).counts[Count.PREEMPTIONS] == 3
    assert last_series(preempted).counts[Count.PREEMPTIONS] == 4


def test_idle_time_between_lines_makes_no_tokens():
    lines = [vllm(0, v1(0, 0, 0, tokens=0)), vllm(50, v1(1, 0, 0.1)), vllm(80, v1(1, 0, 0.1))]

    assert last_series(lines).counts[Count.OUTPUT_TOKENS] == 300 * (10 + 30)


@pytest.mark.parametrize(
    ("start", "line", "slots"),
    [
        ("non-default args: {'max_num_seqs': 8}", v1, 8),
        ("args: Namespace(model='m', max_num_seqs=8, port=1)", v0, 8),
        ("max_total_num_tokens=900, max_running_requests=8, context_len=90", decode, 8),
        ("non-default args: {'data_parallel_size': 2, 'max_num_seqs': 8}", rust, None),
        ("Received request 1: prompt: \"non-default args: {'max_num_seqs': 8}\"", v1, None),
    ],
)
def test_the_slots_come_from_the_start_where_they_bound_the_line(start, line, slots):
    assert last_series([vllm(0, start), vllm(9, line(8, 5, 0.1))]).slots == slots


def test_one_line_with_no_tokens_is_a_doubt_and_more_are_a_stall(model_of):
    lines = every_10_s([v1(3, 9, 0.2), *[v1(3, 9, 0.2, tokens=0)] * 2])

    assert model_of(lines)["verdict"]["cause"] == "stall"
    assert "whether it is stalled" in model_of(lines[:2])["verdict"]["advice"]
    assert "cause" not in model_of(lines[:2])["verdict"]


def test_a_prompt_that_quotes_a_status_line_is_none(save):
    with pytest.raises(TtftError, match="no whole status line"):
        report_on(save(vllm(0, f"Received request 1: prompt: {v1(22, 46, 0.99)!r}")))


def test_beside_a_scrape_they_are_said_to_be_unused(save):
    log = save(vllm(0, v1(22, 46, 0.99)), "log")

    report = report_on(save(scrape_text(Rank())), log)

    assert "status lines are not used" in report.notes[-1]


def test_a_long_log_is_read_from_its_end_and_says_so(save, monkeypatch):
    monkeypatch.setattr(load, "MAX_LINES", 4)

    report = report_on(save(text(every_10_s(v1(*gauges) for gauges in KV_BOUND))))

    assert report.notes == ["Only the last 4 of 9 status lines were read."]
    assert report.models[0].gauges.waiting == 46


@needs_data
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cases/modelled/stats-only.log", "kv_cache_full"),
        ("cases/modelled/start-then-stats.log", "kv_cache_full"),
        ("cases/vllm/rust-start.log", "slots_full"),
        ("vllm-captures/preemption/server.log", "kv_cache_full"),
        ("vllm-captures/queue-bound/server.log", "slots_full"),
        ("vllm-captures/prefill-bound/server.log", None),
    ],
)
def test_saved_logs_give_their_cause(name, cause):
    assert [model.verdict.cause for model in report_on(DATA / name).models] == [cause]
