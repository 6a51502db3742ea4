"""How a client's wait is divided, with times that the test chooses."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase
from ttft_exporter.outputs.layout import facts
from ttft_exporter.probe.account import report_results
from ttft_exporter.probe.attempt import Attempt, EngineTiming, TimedBy
from ttft_exporter.probe.engine_watch import EngineActivity
from ttft_exporter.probe.join import cold_start, join, with_direct
from ttft_exporter.probe.prober import Result
from ttft_exporter.probe.split import Observations, divide, is_buffered

WORKED = {"network": 0.02, "gateway": 0.1, "cold_start": 0, "queue": 0.5, "prefill": 1.2}
WORKED["delivery"] = 0.15
ENGINE = EngineTiming({Phase.QUEUE: 0.5, Phase.PREFILL: 1.2}, TimedBy.METRICS, decode=0.3)
FIELD = EngineTiming(ENGINE.phases, TimedBy.RESPONSE, decode=0.3, is_whole=False)


def seen(first, headers=None, pace=0.02, sent=0.015, round_trip=0.005, **more):
    """A request that began at 0. Its headers came with the first token unless it says."""
    times = [first + number * pace for number in range(16)]
    return Attempt(0, {}, round_trip, sent, headers or first, times, ended=times[-1], **more)


def straight(first, **more):
    return seen(first, sent=0, round_trip=0, **more)


def up(timing=ENGINE, **more):
    return EngineActivity(was_up=True, timing=timing, **more)


def divided(attempt, *activities, direct=(), has_gateway=True):
    observed = join(attempt, activities, has_gateway=has_gateway)
    if direct:
        observed = with_direct(observed, direct, any(s.was_busy for s in activities))
    return divide(attempt, observed)


def near(**phases):
    return pytest.approx(phases, abs=1e-6)


def guilty(attempt, division, budget=1.0):
    result = Result(0, "m", attempt, division.phases)
    return report_results("m", [result], Budget(ttft=budget)).verdict.phase


def test_unattributed_has_one_figure_however_many_parts_it_has():
    unsplit = EngineTiming({Phase.UNATTRIBUTED: 0.157}, TimedBy.METRICS)
    division = divided(seen(2.206), up(unsplit), up())

    assert division.phases[Phase.UNATTRIBUTED] == pytest.approx(0.486)
    assert re.findall(r"[\d.]+ m?s", " ".join(division.notes)) == ["486 ms"]
    assert "in several parts. One: it was spent outside" in division.notes[0]


@pytest.mark.parametrize(
    ("phases", "shown"),
    [
        ({"network": 0.02, "cold_start": 0, "unattributed": 1}, "waiting at least 20 ms"),
        ({"cold_start": 0.5, "unattributed": 1}, "computing at least 500 ms"),
        (WORKED, "waiting 620 ms, computing 1.2 s, streaming 150 ms"),
    ],
)
def test_an_area_whose_main_phase_is_unknown_is_never_given_as_known(phases, shown):
    result = Result(0, "m", seen(1), {Phase(name): seconds for name, seconds in phases.items()})

    assert dict(facts(report_results("m", [result], Budget())))["By area"] == shown


def test_the_worked_example_from_early_headers_and_the_engines_metrics():
    division = divided(seen(1.97, headers=0.12), up(sampled_between=(1.81, 1.825)))

    assert division.phases == near(**WORKED)
    assert (division.is_estimate, division.notes) == (False, ())


@pytest.mark.parametrize("headers", [0.27, 1.97, 0.021], ids=["delayed", "held", "the proxy's own"])
def test_seeing_the_first_token_at_the_engine_overrules_the_headers(headers):
    division = divided(seen(1.97, headers), up(sampled_between=(1.8125, 1.8225)))

    assert division.phases == near(**WORKED)
    assert division.is_estimate


def test_headers_alone_give_an_estimate_and_say_what_it_assumes():
    division = divided(seen(1.97, headers=0.12), up())

    assert division.phases == near(**WORKED)
    assert division.is_estimate
    assert "wait for the headers" in division.notes[0]


@pytest.mark.parametrize(
    "attempt",
    [seen(1.97), seen(1.97, headers=0.021, headers_ran_ahead=True)],
    ids=["late", "early"],
)
def test_gateway_and_delivery_are_not_guessed_from_headers_that_say_nothing(attempt):
    division = divided(attempt, up())

    assert division.phases == near(
        network=0.02, cold_start=0, queue=0.5, prefill=1.2, unattributed=0.25
    )
    assert "250 ms is unattributed" in division.notes[0]
    assert "gateway and delivery cannot be told apart" in division.notes[0]


def test_reads_far_apart_leave_only_the_time_between_them_open():
    phases = divided(seen(1.97), up(sampled_between=(1.7675, 1.8675))).phases

    assert phases == near(**WORKED | {"gateway": 0.05, "delivery": 0.1, "unattributed": 0.1})


def test_metrics_that_lag_behind_their_engine_date_nothing():
    assert Phase.GATEWAY not in divided(seen(1.97), up(sampled_between=(2.1, 2.11))).phases


def test_two_fast_engines_and_a_slow_client_blame_neither_queue_nor_prefill():
    prefill, decode = (EngineTiming({Phase.PREFILL: s}, TimedBy.METRICS) for s in (0.15, 0.1))
    attempt = straight(2.0)

    division = divided(attempt, up(prefill, sampled_between=(0.15, 0.16)), up(decode))

    assert division.phases == near(network=0, cold_start=0, prefill=0.25, unattributed=1.75)
    assert "1.75 s is unattributed: it was spent outside what the engines time" in division.notes[0]
    assert guilty(attempt, division) is None


def test_a_prefill_worker_alone_does_not_make_the_rest_delivery():
    timing = EngineTiming({Phase.PREFILL: 0.15}, TimedBy.METRICS)
    phases = divided(straight(2.0), up(timing, did_part=True, sampled_between=(0.15, 0.16))).phases

    assert phases == near(network=0, cold_start=0, prefill=0.15, unattributed=1.85)


@pytest.mark.parametrize(
    ("attempt", "activity", "direct"),
    [
        (straight(16.5, pace=0), up(EngineTiming({Phase.PREFILL: 0.5}, TimedBy.METRICS, 16)), ()),
        (straight(16.5, pace=0), up(None), [straight(0.5, pace=16 / 15)] * 2),
        (straight(16.5, headers=0.001, pace=0), up(None), [straight(0.5)] * 2),
    ],
    ids=["the engine's metrics", "direct requests", "early headers"],
)
def test_a_proxy_that_holds_the_stream_is_delivery_and_never_the_engine(attempt, activity, direct):
    division = divided(attempt, activity, direct=direct)

    assert division.phases[Phase.DELIVERY] == pytest.approx(16, abs=0.002)
    assert guilty(attempt, division, 2) is Phase.DELIVERY


def test_with_no_view_of_the_engine_delivery_is_absent_but_the_buffering_is_seen():
    attempt = straight(16.5, pace=0)

    assert divided(attempt).phases == near(network=0, unattributed=16.5)
    assert is_buffered(attempt, None)
    assert not is_buffered(straight(16.5), None)
    assert not is_buffered(attempt, decode=0.001)


@pytest.mark.parametrize("decode", [None, 199 * 0.02])
def test_a_long_answer_that_comes_in_bursts_is_buffered(decode):
    bursts = [1 + 0.02 * (number // 20 * 20 + 19) for number in range(200)]

    assert is_buffered(Attempt(0, token_times=bursts), decode)


def test_an_engine_that_pauses_for_anothers_prompt_is_no_buffering_proxy():
    times = [1 + 0.01 * number + (number > 12) for number in range(16)]

    assert not is_buffered(Attempt(0, token_times=times), decode=1.15)


def test_a_last_token_with_no_text_does_not_look_like_a_hold():
    attempt = seen(1.97, finished_at=2.29)
    timing = EngineTiming(ENGINE.phases, TimedBy.METRICS, decode=0.32)

    assert Phase.DELIVERY not in divided(attempt, up(timing)).phases


def test_the_response_field_leaves_overhead_and_delivery_together():
    division = divided(seen(1.97, headers=0.12, timing=FIELD))

    assert division.phases == near(
        network=0.02, gateway=0.1, queue=0.5, prefill=1.2, unattributed=0.15
    )
    assert "waiting in the engine or delivery" in division.notes[0]


def test_steady_direct_requests_supply_the_overhead_as_an_estimate():
    direct = [straight(1.705, timing=FIELD)] * 2
    division = divided(seen(1.975, headers=0.12, timing=FIELD), up(None), direct=direct)

    assert division.phases == near(**WORKED, overhead=0.005)
    assert division.is_estimate


def test_the_field_splits_a_total_that_the_metrics_could_not():
    total = EngineTiming({Phase.UNATTRIBUTED: 1.74}, TimedBy.METRICS)

    assert divided(seen(2.01, 0.12, timing=FIELD), up(total)).phases == near(
        **WORKED, overhead=0.04
    )


@pytest.mark.parametrize(
    ("first", "direct", "busy"),
    [(5.0, (0.05, 0.05), False), (0.3, (0.05, 0.2), False), (0.3, (0.05, 0.05), True)],
    ids=["a passing queue", "an unsteady engine", "a busy engine"],
)
def test_another_requests_time_does_not_turn_a_queue_into_delivery(first, direct, busy):
    attempt = seen(first, headers=0.03)
    division = divided(attempt, up(None, was_busy=busy), direct=[straight(s) for s in direct])

    assert Phase.DELIVERY not in division.phases
    assert guilty(attempt, division, 0.2) is None


def test_a_wait_while_the_port_is_closed_is_cold_start():
    opened = EngineActivity(closed_until=40.015, opened=True, timing=ENGINE)
    attempt = seen(41.97, headers=40.12)

    assert divided(attempt, opened).phases == near(**WORKED | {"cold_start": 40})
    assert cold_start(attempt, [opened, up()]) == 0


def test_a_token_from_behind_a_port_that_stayed_closed_is_no_cold_start():
    assert cold_start(seen(41.97), [EngineActivity(closed_until=50)]) is None


def test_a_long_wait_before_an_unwatched_engine_is_neither_gateway_nor_cold_start():
    division = divided(seen(41.72, headers=40.02, timing=FIELD))

    assert division.phases == near(network=0.02, queue=0.5, prefill=1.2, unattributed=40)
    assert "gateway and cold_start cannot be told apart" in division.notes[0]


def test_a_wait_for_the_headers_of_an_unwatched_vllm_may_be_its_own_or_a_prefill_workers():
    attempt = seen(3.22, headers=1.52, timing=FIELD)
    division = divided(attempt)

    assert division.phases == near(network=0.02, queue=0.5, prefill=1.2, unattributed=1.5)
    assert "API server or a prefill worker" in division.notes[0]
    assert guilty(attempt, division) is None


@pytest.mark.parametrize(("lag", "phase"), [(0.3, "gateway"), (1.0, "unattributed")])
def test_the_gateway_is_doubted_when_the_engines_metrics_were_about_as_slow(lag, phase):
    assert divided(seen(3.22, headers=1.52), up(lag=lag)).phases[phase] == pytest.approx(1.5)


def test_an_engine_probed_at_its_own_address_has_no_gateway():
    phases = divided(seen(1.725, headers=0.025), up(), has_gateway=False).phases

    assert phases[Phase.OVERHEAD] == pytest.approx(0.005)
    assert Phase.GATEWAY not in phases


def test_a_probes_slow_prefill_is_not_put_down_to_its_prompt():
    result = Result(0, "m", seen(3.0), {Phase.PREFILL: 3.0})
    report = report_results("m", [result], Budget())

    assert "prompt is tiny" in report.verdict.advice
    assert "Shorten" not in report.verdict.advice
    assert report.what_if.faster_gpu_saves is None


def test_a_timing_longer_than_the_wait_is_not_this_requests():
    assert divided(seen(0.5), up()).phases == near(network=0.02, cold_start=0, unattributed=0.48)


seconds = st.floats(0, 30)


@given(
    st.tuples(*[seconds] * 7),
    st.none() | seconds,
    st.none() | st.tuples(seconds, seconds),
    st.tuples(*[st.booleans()] * 4),
)
def test_phases_add_up_and_none_is_negative_whatever_the_evidence(times, cold, window, flags):
    sent, round_trip, to_headers, to_token, pace, queue, decode = times
    attempt = seen(sent + to_headers + to_token, sent + to_headers, pace, sent, round_trip)
    timing = EngineTiming({Phase.QUEUE: queue}, TimedBy.METRICS, decode, flags[0])
    observed = Observations(timing, flags[1], window and tuple(sorted(window)), cold, *flags[2:])

    phases = divide(attempt, observed).phases

    assert sum(phases.values()) == pytest.approx(attempt.stopped, abs=1e-6)
    assert min(phases.values()) >= 0
