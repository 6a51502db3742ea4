"""The sidecar and the commands beside SGLang's own server, against what its clients measured."""

import json

import pytest

from harness.captures import PHASES
from harness.real.servers import ttft
from harness.rig.plugin.step_cost import PROMPT_TOKEN_SECONDS, STEP_SECONDS
from harness.rig.server import MODEL
from harness.rig.shared import rise
from harness.sglang_rig.watched import LIGHT, LIGHT_PROMPT_TOKENS, SERVICE

pytestmark = pytest.mark.sglang

ASKS = {"light": LIGHT, "overload": SERVICE.asks}
each_stretch = pytest.mark.parametrize("name", ASKS)


def mean_split(scrapes):
    requests = rise(*scrapes, "ttft_attributed_requests_total")
    return {p: rise(*scrapes, "ttft_phase_seconds_total", phase=p) / requests for p in PHASES}


def test_a_start_is_timed_and_leaves_no_warning_or_false_note(life):
    seen = life.last_scrapes[0]
    seconds = seen("ttft_last_cold_start_seconds")
    print(
        f"\ncold start {seconds:.1f} s; stopwatch, to the warm-up's end, {life.start_seconds:.1f} s"
    )
    said = ttft("explain", life.first_scrape)

    assert [seen("ttft_cold_starts_total") for seen in life.last_scrapes] == [1, 1]
    assert seconds == pytest.approx(life.start_seconds, rel=0.1, abs=5)
    assert "WARNING" not in life.sidecar_log
    assert "unreadable" not in life.sidecar_log
    assert MODEL in said.stdout
    assert "not streamed" not in said.stdout + life.check.stdout


def test_check_finds_everything_and_gives_the_flags_that_brought_the_spans(life):
    assert life.check.returncode == 0
    assert f"model {MODEL}" in life.check.stdout
    assert "TTFT splits into overhead, queue and prefill" in life.check.stdout
    assert " ".join(life.spans_flags[:-1]) + " 127.0.0.1:" in life.check.stdout


@each_stretch
def test_the_counts_are_the_clients(life, name):
    stretch, asks = getattr(life, name), ASKS[name]
    ttfts, budget = stretch.outcome.ttfts, SERVICE.budget
    for scrapes in (stretch.plain, stretch.exact):
        breaches = rise(*scrapes, "ttft_budget_breaches_total")

        assert rise(*scrapes, "ttft_attributed_requests_total") == len(asks)
        assert rise(*scrapes, "ttft_budget_requests_total") == len(asks)
        # A client's clock starts a little before the engine's.
        assert sum(t > budget + 0.25 for t in ttfts) <= breaches <= sum(t > budget for t in ttfts)


def test_so_are_the_tokens(life):
    asks = [*LIGHT, *SERVICE.asks]
    now, then = life.overload.plain[0], life.light.plain[1]
    outcomes = now.by("ttft_requests_total", "outcome")

    assert rise(now, then, "ttft_prompt_tokens_total") == sum(a.prompt_tokens for a in asks)
    assert rise(now, then, "ttft_output_tokens_total") == sum(a.max_tokens for a in asks)
    assert rise(now, then, "ttft_requests_total") == len(asks)
    assert [outcome for outcome, requests in outcomes.items() if requests] == ["ok"]


@each_stretch
def test_the_phases_add_up_to_the_clients_ttft_and_match_the_spans(life, name):
    stretch = getattr(life, name)
    clients = sum(stretch.outcome.ttfts) / len(stretch.outcome.ttfts)
    estimated, exact = mean_split(stretch.plain), mean_split(stretch.exact)
    print(f"\nclients {clients:.3f} s; from metrics {estimated}; from spans {exact}")

    assert rise(*stretch.exact, "ttft_exact_requests_total") == len(ASKS[name])
    assert 0 < clients - sum(estimated.values()) < 0.1
    assert estimated == pytest.approx(exact, abs=0.03 * clients)
    assert max(exact, key=exact.get) == {"light": "prefill", "overload": "queue"}[name]


def test_prefill_is_the_time_that_the_model_slept(life):
    slept = STEP_SECONDS + PROMPT_TOKEN_SECONDS * LIGHT_PROMPT_TOKENS

    assert mean_split(life.light.plain)["prefill"] == pytest.approx(slept, rel=0.25)


def test_its_log_gives_the_start_and_the_cause_of_the_backlog(life):
    report = json.loads(ttft("explain", life.log, "--json").stdout)
    ((model,), (start,)) = report["models"], report["cold_starts"]

    assert (model["verdict"]["phase"], model["verdict"]["cause"]) == ("queue", "slots_full")
    assert 0 < start["steps"]["weights"] < start["seconds"] < life.start_seconds
