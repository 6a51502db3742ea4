"""`explain` on saved start-up logs and spans."""

import gzip
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.captures import CAPTURES, DATA
from harness.real.servers import ttft
from harness.simulators.logs import (
    READY,
    VLLM_START,
    VLLM_STEPS,
    sglang,
    stamp,
    text,
    vllm,
    vllm_start,
)
from harness.simulators.vllm_metrics import T0, Rank, scrape_text
from ttft_exporter.cold_starts.saved import saved_starts
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.report import Report
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.errors import TtftError
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.outputs.status_page import render_status_page
from ttft_exporter.outputs.terminal import Terminal

SAMPLES = DATA / "engine-samples"
needs_data = pytest.mark.skipif(not SAMPLES.exists(), reason=f"needs the real logs in {DATA}")


def explained(*paths):
    report = report_json(explain_files(list(map(str, paths)), Config(), own_budgets=False))
    for start in report.get("cold_starts", ()):
        assert min(start["steps"].values()) >= 0
        assert sum(start["steps"].values()) == pytest.approx(start["seconds"])
    return report


@pytest.fixture
def read(save):
    return lambda lines: explained(save(text(lines)))


@pytest.fixture
def steps_of(read):
    def steps_of(lines):
        (start,) = read(lines)["cold_starts"]
        return start["steps"]

    return steps_of


def test_nested_steps_count_once(read):
    (start,) = read(vllm_start())["cold_starts"]

    assert (start["seconds"], start["steps"]) == (85, VLLM_STEPS)
    assert start["remedies"] == ["cache_weights", "cache_compilation", "keep_warm"]
    assert start["estimated"] == ["seconds"]


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", "\u2009", "\u3000", " \u200b", "\ufeff "])
def test_spaces_from_a_browser_or_a_chat_give_the_same_steps(steps_of, space):
    pasted = [line.replace(" ", space) for line in vllm_start()]

    assert steps_of(pasted) == VLLM_STEPS
    assert steps_of([json.dumps({"log": line}) for line in pasted]) == VLLM_STEPS


def iso(second):
    return stamp(T0 + second, "%Y-%m-%dT%H:%M:%S.000000000Z")


LOCAL = T0 + 5.5 * 3600
NEW_YEAR = datetime(2026, 12, 31, 23, 59, 30, tzinfo=UTC).timestamp()
LEAP_DAY = datetime(2024, 2, 28, 23, 59, 30, tzinfo=UTC).timestamp()
FORMS = {
    "kubectl --timestamps, engine in another zone": lambda s, m: f"{iso(s)} {vllm(s, m, at=LOCAL)}",
    "kubectl --prefix": lambda s, m: f"[pod/llm-0/vllm] {iso(s)} {vllm(s, m)}",
    "containerd's file": lambda s, m: f"{iso(s)} stdout F {vllm(s, m)}",
    "compose": lambda s, m: f"\x1b[36mvllm-1  | \x1b[0m{vllm(s, m)}",
    "Docker's file": lambda s, m: json.dumps({"log": vllm(s, m) + "\n", "time": iso(s)}),
    "JSON": lambda s, m: json.dumps(
        {"asctime": stamp(T0 + s, "%Y-%m-%d %H:%M:%S,000"), "process": 1, "message": m}
    ),
    "journalctl": lambda s, m: f"{stamp(T0 + s, '%b %d %H:%M:%S')} host vllm[1]: {vllm(s, m)}",
    "colours": lambda s, m: vllm(s, m).replace("INFO ", "\x1b[32mINFO\x1b[0m \x1b[90m") + "\x1b[0m",
    "no process": lambda s, m: vllm(s, m, who=""),
    "after a progress bar": lambda s, m: f"\r 50%|█  | 1/2 [00:01<00:01]{vllm(s, m)}\r",
    "over New Year": lambda s, m: vllm(s, m, at=NEW_YEAR),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_log_reads_the_same_in_every_wrapping(steps_of, form):
    assert steps_of([FORMS[form](*line) for line in VLLM_START]) == VLLM_STEPS


def report_on(logs, end=None):
    starts, notes = saved_starts((), logs, [], end, has_requests=False)
    return Report((), cold_starts=starts, notes=notes)


def test_a_start_may_run_into_a_leap_day():
    log = ("log", iter(vllm_start(LEAP_DAY)))

    assert report_on([log], LEAP_DAY).cold_starts[0].seconds == 85


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "gzip"])
def test_a_log_reads_the_same_however_it_was_saved(save, encoding):
    log = text(vllm_start()).replace("\n", "\r\n")
    saved = gzip.compress(log.encode()) if encoding == "gzip" else log.encode(encoding)

    assert explained(save(saved))["cold_starts"][0]["steps"] == VLLM_STEPS


def test_other_writers_dates_and_zones_do_not_move_the_clock(steps_of):
    lines = vllm_start(LOCAL)
    lines.insert(3, f"{iso(11)}  INFO some_library: in UTC")
    lines.insert(2, "built on 2021-03-04 05:06:07")
    lines.insert(9, f"{stamp(LOCAL + 60, '%Y-%m-%d %H:%M:%S,120')} - INFO - with a year")

    assert steps_of(lines) == pytest.approx(VLLM_STEPS)


@pytest.mark.parametrize("named", [True, False])
def test_ranks_count_as_their_slowest(steps_of, named):
    lines = [
        vllm(second, message, f"Worker_TP{rank} pid={rank + 5}" if named else "")
        for second, message in VLLM_START
        for rank in range(4 if 10 <= second < 83 else 1)
    ]

    assert steps_of(lines) == VLLM_STEPS


@pytest.mark.parametrize("figure", ["3.00", "23.00"], ids=["its own time", "a running total"])
def test_a_draft_models_compilation_adds_up(steps_of, figure):
    lines = vllm_start()
    lines.insert(9, vllm(74, f"torch.compile takes {figure} s in total"))

    assert steps_of(lines) == VLLM_STEPS | {"compile": 23, "warmup": 3}


def test_a_warm_up_beside_the_engines_own_is_not_counted_twice(steps_of):
    lines = vllm_start()
    lines.insert(6, vllm(52, "Multi-modal warmup completed in 46.000s"))

    assert steps_of(lines) == VLLM_STEPS


def test_an_old_vllms_gigabytes_are_not_seconds(steps_of):
    steps = steps_of(
        [
            vllm(0, "Initializing an LLM engine (v0.6.1) with config", ""),
            vllm(3, "Starting to load model m...", ""),
            vllm(8, "Loading model weights took 14.9876 GB", ""),
            vllm(30, "Graph capturing finished in 15 secs.", ""),
            "INFO:     Uvicorn running on http://0.0.0.0:8000",
        ]
    )

    assert steps == {"runtime": 3, "weights": 5, "graph_capture": 15, "other": 7}


def test_time_that_no_line_accounts_for_is_shown_and_a_kept_cache_is_not_advised(read):
    (start,) = read(
        [
            vllm(0, "vLLM API server version 0.9.1"),
            vllm(20, "Starting to load model m..."),
            vllm(21, "Model loading took 1.1 GiB and 0.700000 seconds"),
            vllm(27, "Directly load the compiled graph(s) for shape None from the cache"),
            vllm(31, "torch.compile takes 9.50 s in total"),
            vllm(52, "Graph capturing finished in 17 secs, took 0.5 GiB"),
            vllm(52, "init engine (profile, create kv cache, warmup model) took 31.00 seconds"),
            vllm(59, "Starting vLLM API server 0 on http://0.0.0.0:8000"),
        ]
    )["cold_starts"]

    assert (start["seconds"], start["steps"]["other"]) == (59, pytest.approx(7.3))
    assert start["remedies"] == ["keep_warm"]


def test_an_old_sglang_is_timed_by_its_stamps_and_slowest_rank(steps_of):
    steps = steps_of(
        [
            sglang(0, "server_args=ServerArgs(model_path='m')"),
            *(sglang(9, "Load weight begin. avail mem=78 GB", f"TP{n}") for n in (0, 1)),
            "Fetching 4 files: 100%|██| 4/4 [00:12<00:00,  3.0s/it]",
            *(sglang(29 + n, "Load weight end. type=Llama", f"TP{n}") for n in (0, 1)),
            *(sglang(32, "Memory pool end. avail mem=9 GB", f"TP{n}") for n in (0, 1)),
            *(
                sglang(43, f"Capture cuda graph end. Time elapsed: 10.{n}0 s", f"TP{n}")
                for n in (0, 1)
            ),
            sglang(45, READY),
            sglang(49, "The server is fired up and ready to roll!"),
        ]
    )

    expected = {"runtime": 9, "download": 12, "weights": 9, "graph_capture": 10.1, "warmup": 7}
    assert steps == pytest.approx(expected | {"other": 1.9})


def test_sglangs_summary_repeats_its_lines_and_adds_nothing(steps_of):
    summary = (
        "Engine startup timings (s): load_weight=20.00, kv_cache_allocation=1.00, "
        "scheduler_e2e=40.00, cuda_graph={prefill=5.00, decode=2.00}, tokenizer_e2e=45.00"
    )
    lines = [sglang(0, "server_args={'model_path': 'm'}"), sglang(9, "Load weight begin.")]
    lines += [sglang(29, "Load weight end. elapsed=20.00 s"), sglang(45, summary)]
    lines += [sglang(45, "The server is fired up and ready to roll!")]

    assert steps_of(lines) == {
        "runtime": 9,
        "weights": 20,
        "graph_capture": 7,
        "warmup": 1,
        "other": 8,
    }


def trt(second, message):
    return f"[{stamp(T0 + second, '%m/%d/%Y-%H:%M:%S')}] [TRT-LLM] [I] {message}"


def test_tensorrt_llms_lines_without_a_stamp_are_dated_by_the_next(read):
    report = read(
        [
            "[TensorRT-LLM] TensorRT LLM version: 1.2.0",
            trt(0, "Using LLM with PyTorch backend"),
            "Fetching 9 files: 100%|██| 9/9 [01:00<00:00,  6.6s/it]",
            *["[TensorRT-LLM] TensorRT LLM version: 1.2.0"] * 2,
            trt(72, "Use 63.32 GB for model weights."),
            *["Model init total -- 49.00s", "Model init total -- 50.00s"],
            trt(120, "[Autotuner] Autotuning process starts ..."),
            trt(130, "[Autotuner] Autotuning process ends"),
            READY,
        ]
    )

    steps = {"runtime": 10, "download": 60, "weights": 50, "warmup": 10, "other": 0}
    assert report["cold_starts"][0]["steps"] == steps
    assert "--timestamps" in report["notes"][0]


def test_a_log_with_no_times_gives_what_it_can_and_asks_for_them(read):
    report = read(["[TensorRT-LLM] TensorRT LLM version: 1.2.0", "Model init total -- 3.1s", READY])

    assert "cold_starts" not in report
    assert "no times; weights took 3.1 s. To time it, save it with" in report["notes"][0]


def test_several_starts_are_several_and_time_between_them_is_in_none(read):
    serving = vllm(500, "Engine 000: Avg prompt throughput: 1.0 tokens/s")
    importing = vllm(997, "Automatically detected platform cuda.", "")

    report = read([serving, *vllm_start(T0 + 600), importing, *vllm_start(T0 + 1000)])

    assert [start["seconds"] for start in report["cold_starts"]] == [85, 88]


def test_a_start_that_never_finished_says_where_it_stopped(read):
    report = read(vllm_start(until=56))

    assert "cold_starts" not in report
    assert "never finished: the log ends after 56 s in step compile" in report["notes"][0]
    assert "download 30.5 s" in report["notes"][0]


def test_a_crash_loop_is_not_one_slow_start(read):
    crash = ["torch.OutOfMemoryError: CUDA out of memory.", vllm(51, "EngineCore failed to start.")]
    killed = vllm_start(T0 + 100, until=10)

    report = read([*vllm_start(until=50), *crash, *killed, *vllm_start(T0 + 200)])

    loop, first, second = report["notes"]
    assert [start["steps"] for start in report["cold_starts"]] == [VLLM_STEPS]
    assert "2 starts failed in a row: a crash loop" in loop
    assert "failed (line 8) after 51 s in step warmup, and the GPU ran out of memory" in first
    assert "another began after 10 s in step weights" in second


def test_failures_with_a_good_start_between_are_no_crash_loop(read):
    starts = [vllm_start(T0 + 9000 * n, until=85 if n % 2 else 10) for n in range(4)]

    notes = read([line for start in starts for line in start])["notes"]

    assert ["never finished" in note for note in notes] == [True, True]


def test_a_tensorrt_llm_killed_while_it_loads_is_no_part_of_the_next_start(read):
    version, weights = "TensorRT LLM version: 1.2.0", "Use 63.32 GB for model weights."
    lines = [(0, version), (9, weights), (300, version), (309, weights)]
    lines += [(359, "Model init total -- 50.00s"), (360, READY)]

    report = read([f"{iso(second)} {line}" for second, line in lines])

    assert [start["seconds"] for start in report["cold_starts"]] == [60]
    assert "another began after 9 s in step weights" in report["notes"][0]


def test_a_log_exported_newest_first_is_refused_and_not_a_failed_start(read):
    with pytest.raises(TtftError, match="newest line comes first"):
        read(vllm_start()[::-1])


def test_a_log_that_begins_late_says_so(read):
    report = read(vllm_start()[5:])

    assert report["cold_starts"][0]["seconds"] == 75
    assert "begins in the midst of a start" in report["notes"][0]


def test_pods_in_one_log_are_kept_apart(read):
    lines = [f"[pod/{pod}/vllm] {line}" for line in vllm_start() for pod in "ab"]

    starts = read(lines)["cold_starts"]

    assert [(s["target"], s["steps"]) for s in starts] == [(f"{p}/vllm", VLLM_STEPS) for p in "ab"]


def test_what_a_serving_engine_logs_is_no_start(read):
    later = [
        vllm(90, f"Received request cmpl-1: prompt: {vllm_start()[0]!r}"),
        vllm(95, "It took 1.000000 seconds to fall asleep."),
        vllm(96, "It took 0.500000 seconds to wake up tags ['weights']."),
        vllm(98, "Loading weights took 2.00 seconds"),
        vllm(99, "It took 0.250000 seconds to wake up tags ['kv_cache']."),
    ]

    report = read(vllm_start() + later)

    assert [start["steps"] for start in report["cold_starts"]] == [VLLM_STEPS]
    assert report["notes"] == ["1 wake from sleep took 750 ms."]


EMBEDDED = [
    vllm(0, "non-default args: {'model': 'm'}", ""),
    *(vllm(second, line, "EngineCore pid=9") for second, line in VLLM_START[1:-1]),
]


@pytest.mark.parametrize(
    ("last_lines", "seconds"),
    [([], 83), ([vllm(84, "Supported tasks: ['generate']", "")], 84)],
)
def test_an_engine_with_no_server_has_started_once_it_is_initialised(read, last_lines, seconds):
    job = [vllm(900, "500 prompts answered", "")]

    report = read(EMBEDDED + last_lines + job)

    assert [start["seconds"] for start in report["cold_starts"]] == [seconds]
    assert ["no HTTP server" in note for note in report["notes"]] == [True]


def test_a_headless_node_has_no_server_to_wait_for(read):
    headless = vllm(1, "Launching 2 data parallel engine(s) in headless mode, with head node")
    first, *rest = vllm_start(until=83)

    assert read([first, headless, *rest])["cold_starts"][0]["seconds"] == 83


def test_sglang_inside_another_program_has_started_if_it_goes_on_to_work(read):
    lines = [sglang(0, "server_args=ServerArgs(model_path='m')"), sglang(5, "Load weight begin.")]
    lines += [sglang(30, "max_total_num_tokens=900, max_running_requests=8, context_len=90")]

    assert "never finished" in read(lines)["notes"][0]
    assert read([*lines, sglang(99, "Decode batch. ")])["cold_starts"][0]["seconds"] == 30


@pytest.mark.parametrize(
    "lines",
    [
        vllm_start(until=83),
        EMBEDDED[:-1],
        [*EMBEDDED, vllm(84, "Engine core initialization failed", "")],
    ],
    ids=["its server never listens", "still loading", "failed"],
)
def test_an_initialised_engine_is_not_always_a_finished_start(read, lines):
    report = read(lines)

    assert "cold_starts" not in report
    assert "never finished" in report["notes"][0]


@pytest.mark.parametrize("server", ["OpenAI", "gRPC"])
def test_the_rust_front_end_ends_a_start(read, server):
    ready = vllm(88, f"{server} server is ready to accept requests", "RustFrontend pid=6")

    report = read([*vllm_start(until=83), ready])

    assert [start["seconds"] for start in report["cold_starts"]] == [88]
    assert "notes" not in report


@needs_data
@pytest.mark.parametrize(
    ("name", "seconds"), [("modelled/embedded-engine.log", 39), ("vllm/rust-start.log", 99)]
)
def test_starts_that_no_python_server_ends(name, seconds):
    report = explained(DATA / "cases" / name)

    assert [start["seconds"] for start in report["cold_starts"]] == [seconds]


def test_a_log_with_no_start_is_refused_by_name(read):
    with pytest.raises(TtftError, match="file: it is a log, but no start of vLLM"):
        read([vllm(0, "Engine 000: Avg prompt throughput: 1.0 tokens/s")])


@pytest.mark.parametrize("zone", [0, -8 * 3600, 5.5 * 3600])
def test_a_recordings_start_gets_the_logs_steps_in_any_zone(save, zone):
    polls = [{"t": T0 + second, "status": None} for second in range(-20, 86)]
    polls.append({"t": T0 + 86, "status": 200, "body": scrape_text(Rank(), started_at=T0 - 12)})
    recording = save(text(map(json.dumps, polls)), "recording")

    (start,) = explained(recording, save(text(vllm_start(T0 + zone))))["cold_starts"]

    assert start["steps"] == VLLM_STEPS | {"runtime": 22.5}
    assert "estimated" not in start


def test_the_terminal_and_the_html_report_show_the_waterfall_and_the_remedy(save, tmp_path):
    result = ttft("explain", "-", "--html", tmp_path / "report.html", input=text(vllm_start()))

    assert (result.returncode, result.stderr) == (0, "")
    for shown in (result.stdout, (tmp_path / "report.html").read_text()):
        assert all(step in shown for step in VLLM_STEPS)
        assert "Cold start: 85 s (estimate)" in shown
        assert "download step took 36% of it. Cache the weights" in shown


def test_a_pods_name_stays_text():
    lines = [f"[pod/{pod}/c] {line}" for line in vllm_start() for pod in ("<b>\x07", "b")]

    report = report_on([("log", iter(lines))])

    assert "&lt;b&gt;" in render_status_page(report)
    assert "\x07" not in Terminal().render(report)


MESSAGES = [message for _, message in VLLM_START] + [
    "server_args=ServerArgs(",
    "Load weight begin.",
    "Load weight end. elapsed=999999 s",
    "The server is fired up and ready to roll!",
    "TensorRT LLM version: 1",
    "Model init total -- 0s",
    "Creating CUDA graph instances",
    "== CUDA ==",
    "EngineCore failed to start",
    "Multi-modal warmup completed in 5s",
    READY,
]
ANY_LINE = st.one_of(
    st.builds(
        lambda form, second, message: form(second, message),
        st.sampled_from([*FORMS.values(), sglang, trt, lambda _, message: message]),
        st.integers(-(10**8), 10**8) | st.integers(0, 100),
        st.sampled_from(MESSAGES),
    ),
    st.from_regex(r"\[?[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:00:00\.0[+-][0-9]{4} ", fullmatch=True),
    st.text(max_size=20),
)


@settings(max_examples=150)
@given(st.lists(ANY_LINE, max_size=15))
def test_whatever_a_log_holds_its_steps_add_up(lines):
    logs = [("log", iter(lines)), ("other", iter(()))]

    report = report_on(logs)

    json.dumps(report_json(report), allow_nan=False)
    Terminal().render(report)
    for start in report.cold_starts:
        assert min(start.steps.values()) >= 0
        assert sum(start.steps.values()) == pytest.approx(start.seconds)


# Each figure is worked out from the log's own lines.
REAL_LOGS = {
    "vllm/startup-0.25.1.log": (
        176,
        {"runtime": 15, "weights": 39.19, "compile": 26.57, "graph_capture": 4},
        69.05 - 26.57 - 4 + 46.002 + 0.263,
    ),
    "vllm/startup-0.25.1-draft-model.log": (
        1478,
        {"runtime": 8, "weights": 595.56, "compile": 3.48 + 6.5, "graph_capture": 11},
        867.33 - 9.98 - 11,
    ),
    "sglang/startup-0.5.16.log": (
        369,
        {"runtime": 12, "weights": 109.33 + 12.25, "graph_capture": 216.19 + 3 + 0.77},
        6 + 4,
    ),
    "tensorrt-llm/1.2.1-f4f425-startup-excerpt.log": (
        76.98,
        {"runtime": 47.76 - 9.71, "weights": 9.71, "graph_capture": 1.06 + 0.09},
        24.58 + 0.12,
    ),
}


@needs_data
@pytest.mark.parametrize("name", REAL_LOGS)
def test_real_logs_read_rightly(name):
    seconds, steps, warmup = REAL_LOGS[name]
    other = seconds - warmup - sum(steps.values())

    report = explained(SAMPLES / name)

    (start,) = report["cold_starts"]
    assert start["steps"] == pytest.approx(steps | {"warmup": warmup, "other": other}, abs=0.02)
    assert "notes" not in report


@needs_data
def test_every_captured_log_holds_its_starts_and_no_failure():
    logs = list(CAPTURES.glob("*/server.log"))

    found = {log.parent.name: explained(log) for log in logs}

    assert len(found) > 10
    for name, report in found.items():
        assert len(report["cold_starts"]) == (2 if name == "restart" else 1), name
        assert "notes" not in report, name


@needs_data
@pytest.mark.parametrize("name", ["cold-start", "restart"])
@pytest.mark.parametrize("beside", [(), ("scrapes.jsonl.gz",), ("scrapes.jsonl.gz", "server.log")])
def test_real_spans_give_the_injected_delays(name, beside):
    files = [CAPTURES / name / file for file in ("startup-spans.jsonl", *beside)]

    start = explained(*files)["cold_starts"][-1]

    assert (start["steps"]["weights"], start["steps"]["warmup"]) == pytest.approx((4, 2), abs=0.01)
    assert start["seconds"] == pytest.approx(26.5 if beside else 13.8, abs=1)


@needs_data
def test_a_real_models_download_is_taken_out_of_its_loading():
    (start,) = explained(CAPTURES / "real-cold-start" / "startup-spans.jsonl")["cold_starts"]

    steps = [start["steps"][step] for step in ("download", "weights", "warmup")]
    assert steps == pytest.approx([0.145, 3.277 - 0.145, 2.037], abs=0.002)
