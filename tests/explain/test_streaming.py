"""`explain` reads long recordings, and the spans beside them, in constant memory."""

import json
import os
import pty
import random
import subprocess
import tracemalloc

import pytest

from harness.real.processes import TTFT
from harness.real.servers import ttft
from harness.simulators.otlp import attributes_of
from harness.simulators.vllm_metrics import T0, Rank, Request, scrape_text
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Record
from ttft_exporter.sources.spans.sorting import by_finish


def records(count):
    chance = random.Random(1)
    for _ in range(count):
        yield Record(T0 + chance.uniform(0, 86400), 0.1, chance.random(), {Phase.PREFILL: 0.1})


def test_records_in_any_order_come_by_their_finish():
    expected = sorted(records(1050), key=lambda record: record.finished_at)

    assert list(by_finish(records(1050), run_records=100)) == expected


def test_five_times_the_records_take_no_more_memory():
    peaks = []
    for count in (4000, 20_000):
        tracemalloc.start()
        assert sum(1 for _ in by_finish(records(count), run_records=2000)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    assert peaks[1] < 1.2 * peaks[0]


def test_progress_shows_on_a_terminals_stderr_only(save):
    rank, padding = Rank(), f"# {'x' * 30_000}\n"
    polls = [
        {"t": T0 + n, "status": 200, "body": padding + scrape_text(rank.serve())} for n in range(40)
    ]
    recording = save("".join(json.dumps(poll) + "\n" for poll in polls))
    terminal, stderr = pty.openpty()

    command = [TTFT, "explain", recording, "--json"]
    shown = subprocess.run(command, stdout=subprocess.PIPE, stderr=stderr, text=True, timeout=90)
    piped = ttft("explain", recording, "--json")

    os.set_blocking(terminal, False)
    bar = os.read(terminal, 1 << 16).decode()
    os.close(terminal)
    os.close(stderr)
    assert "Reading" in bar
    assert "100%" in bar
    assert (piped.stdout, piped.stderr) == (shown.stdout, "")


@pytest.mark.parametrize(("models", "code"), [(100, 0), (101, 1)])
def test_files_of_spans_have_an_engines_limit_on_models(save, models, code):
    spans = (
        {
            "start_time_unix_nano": int((T0 + n) * 1e9),
            "attributes": attributes_of(Request()) | {"gen_ai.response.model": f"model-{n}"},
        }
        for n in range(models)
    )

    done = ttft("explain", save("".join(json.dumps(span) + "\n" for span in spans)), "--json")

    assert done.returncode == code
    if code:
        assert "over 100 models" in done.stderr
    else:
        assert len(json.loads(done.stdout)["models"]) == models
