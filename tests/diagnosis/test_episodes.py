"""A report lists a window's incidents, and how its days and its replicas went."""

import random
from dataclasses import replace

import pytest

from harness.captures import CAPTURES
from harness.weeks.made_up import MONDAY, Spell, window_of
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.episodes import find_episodes
from ttft_exporter.diagnosis.moments import Moment, Score
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.budgets import Budget
from ttft_exporter.model.phases import Phase
from ttft_exporter.outputs.as_json import report_json

HOUR, DAY = 3600, 86400
WELL, QUEUED, SLOW = Spell(600, 6), Spell(600, 400), Spell(600, 200, Phase.PREFILL)


def model_of(spells, width=60, **options):
    return report_json(window_of(spells, width, **options).report())["models"][0]


def told(model, *keys):
    return [
        (i["from"] - MONDAY, i["to"] - MONDAY, *(i.get(key) for key in keys))
        for i in model["incidents"]
    ]


def test_each_incident_has_its_own_time_size_and_phase_and_one_that_goes_on_leads():
    model = model_of([WELL] * 10 + [QUEUED] * 5 + [WELL] * 10 + [SLOW] * 2)

    assert told(model, "ongoing", "phase", "requests", "breaches") == [
        (1500, 1620, True, "prefill", 1200, 400),
        (600, 900, False, "queue", 3000, 2000),
    ]
    assert model["verdict"]["phase"] == "prefill"


def test_when_all_are_over_the_verdict_is_of_the_largest():
    model = model_of([WELL] * 10 + [QUEUED] * 5 + [WELL] * 10 + [SLOW] * 2 + [WELL])

    assert [i["ongoing"] for i in model["incidents"]] == [False, False]
    assert model["verdict"]["phase"] == "queue"


def test_a_short_lull_does_not_make_two_incidents():
    model = model_of([WELL] * 5 + [QUEUED, WELL, WELL, QUEUED] + [WELL] * 5)

    assert told(model) == [(300, 540)]


def test_an_outage_is_an_incident_only_where_requests_were_coming():
    down, idle = [Spell(0, is_down=True)] * 10, [Spell(0)] * 10

    assert told(model_of([WELL, *down, WELL]), "outage_seconds", "phase") == [(60, 660, 600, None)]
    assert told(model_of([WELL, *idle, *down, WELL])) == []
    assert told(model_of([{"a": WELL, "b": spell} for spell in (WELL, *down)])) == []


def test_a_stall_that_began_late_in_a_wide_slice_is_dated_by_its_length():
    stall = [Spell(72000, 720, stalled=300, width=2 * HOUR), Spell(0, stalled=60)]
    after = [Spell(600, 100, Phase.OVERHEAD), *[WELL] * 5]

    assert told(model_of([WELL, *stall, *after]), "cause") == [(6960, 7380, "stall")]


def test_an_incident_is_compared_with_the_hour_before_and_not_with_the_night():
    night = [Spell(3600, width=HOUR)] * 8

    verdict = model_of([*night, *[WELL] * 4, *[QUEUED] * 5])["verdict"]

    assert "Arrivals rose" not in str(verdict)
    assert "Arrivals rose" in str(model_of([*night, *[QUEUED] * 5])["verdict"])


@pytest.mark.parametrize("seed", range(20))
def test_chance_makes_no_incident_and_a_real_one_is_placed_within_a_minute(seed):
    chance = random.Random(seed)
    target, rate = chance.choice([0.9, 0.95, 0.99]), chance.choice([1, 3, 10])
    budget, begins = Budget(target=target), 10 * chance.randrange(30, 200)

    def found(share_at):
        moments = []
        for at in range(0, HOUR, 10):
            score = Score(10 * rate, sum(chance.random() < share_at(at) for _ in range(10 * rate)))
            moments.append(Moment(at, at + 10, None, None, {budget.name: score}))
        return find_episodes(moments, [budget], is_stuck=False)

    usual = 0.8 * (1 - target)
    (episode,) = found(lambda at: 0.6 if begins <= at < begins + 600 else usual)

    assert found(lambda _: usual) == []
    assert (episode.start, episode.end) == pytest.approx((begins, begins + 600), abs=60)
    assert not episode.is_ongoing


def test_no_time_lies_outside_the_window():
    report = window_of([WELL] * 30 + [QUEUED] * 2, HOUR).report()
    start, end = MONDAY + 10, MONDAY + 31 * HOUR + 10

    (model,) = report_json(replace(report, start=start, end=end))["models"]

    review = model["review"]
    ends = (model["worst_stretch"], model["incidents"][0], review, review["days"][-1])
    assert [part["to"] for part in ends] == [end] * 4
    assert review["days"][0]["from"] == start


def test_days_spending_peak_and_the_period_before():
    hours = [Spell(1000, 20)] * 72 + [Spell(1000, 10)] * 48
    hours[72 + 3], hours[72 + 30] = Spell(7200, 3000), Spell(1000, 500, Phase.PREFILL)

    review = model_of(hours, HOUR, since=3 * DAY)["review"]

    days = [(d["from"] - MONDAY, d["requests"], d["breaches"]) for d in review["days"]]
    assert days == [(3 * DAY, 30200, 3230), (4 * DAY, 24000, 730)]
    assert review["attainment"] == pytest.approx(1 - 3960 / 54200)
    spent = [(s.get("phase"), round(s["share"] * 2710)) for s in review["error_budget_spent_on"]]
    assert spent == [("queue", 3000), ("prefill", 500), (None, 460)]
    peak, before = review["peak_load"], review["before"]
    assert (peak["per_second"], peak["from"]) == (2, MONDAY + 75 * HOUR)
    assert (before["from"], before["requests"], before["attainment"]) == (MONDAY + DAY, 48000, 0.98)


def test_under_a_day_has_no_review_and_a_lone_replica_no_table():
    assert model_of([WELL] * 12, HOUR).keys().isdisjoint({"review", "replicas"})


def test_replicas_come_worst_first_and_an_idle_one_has_no_share():
    model = model_of([{"a": WELL, "b": QUEUED, "c": Spell(0), "d": Spell(600, 12)}] * 5)

    assert [(r["name"], r["requests"], r.get("over_budget")) for r in model["replicas"]] == [
        ("b", 3000, pytest.approx(2 / 3)),
        ("d", 3000, 0.02),
        ("a", 3000, 0.01),
        ("c", 0, None),
    ]
    assert model["incidents"][0]["replicas"] == ["b"]


@pytest.mark.skipif(not CAPTURES.exists(), reason="the captures are not here")
@pytest.mark.parametrize(
    ("name", "expected"),
    [("stall", [(False, "stall", None)]), ("restart", [(False, None, 47)]), ("aborts", [])],
)
def test_real_recordings(name, expected):
    report = explain_files([str(CAPTURES / name / "scrapes.jsonl.gz")], Config(), own_budgets=False)

    found = report.models[0].incidents
    assert [(e.is_ongoing, e.cause, round(e.outage_seconds) or None) for e in found] == expected
