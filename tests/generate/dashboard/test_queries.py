"""Every query of every dashboard, in a real Prometheus that holds an incident."""

import time
from statistics import fmean

import pytest

from harness.captures import means
from harness.real import stores
from harness.rule_checks import RuleTest
from harness.simulators.grafana import View, panel_named, panels, promtool_query
from harness.simulators.incident import Incident
from harness.simulators.incident.facts import (
    CHAT,
    CHAT_BUDGET,
    DOCUMENTS,
    EARLIER,
    LENGTH,
    LOOKALIKE,
    RANGE,
    SCALED_UP,
    SPLIT,
    START_SECONDS,
    START_STEPS,
    TROUBLE,
)
from harness.simulators.incident.surroundings import (
    CAPACITY,
    CAPACITY_ADVICE,
    PATHS,
    POD_STEPS,
    pod_of,
)
from harness.simulators.made_up_series import MINUTE
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Monitoring
from ttft_exporter.generate.dashboard import dashboards
from ttft_exporter.generate.dashboard.recorded import rate_of
from ttft_exporter.generate.dashboard.standings import Standing
from ttft_exporter.generate.dashboard.verdicts import STALLED, Data
from ttft_exporter.model.phases import Phase

DASHBOARDS = dashboards(Monitoring())
PLACE = {"cluster": "eu-1", "namespace": "serving"}
# Google's managed Prometheus puts these on every series, over any label of the same name.
ON_GOOGLE = PLACE | {"project_id": "shop", "location": "europe-west4"}
NO_PHASE = "none"
OVER = "Requests over budget"
EACH, SLOW = "Mean of all requests", "Mean of the requests over budget"
ENGINE_PHASES = (Phase.OVERHEAD, Phase.QUEUE, Phase.PREFILL)
# No one replica or pool has every phase and every state, so these make up what the default lacks.
OTHER_CHOICES = {
    "ttft-budget": [{"role": "decode"}, {"model": LOOKALIKE, "ago": EARLIER[1] + 30}],
    "ttft-replica": [{"instance": f"10.0.{end}:10076"} for end in ("1.13", "3.12", "5.11")],
}


@pytest.fixture(scope="module")
def incident():
    return Incident(int(time.time()))


@pytest.fixture(scope="module")
def store(incident, tmp_path_factory):
    with incident.in_prometheus(tmp_path_factory.mktemp("store"), Monitoring(), ON_GOOGLE) as store:
        yield store


@pytest.fixture(scope="module")
def sparse_store(incident, tmp_path_factory):
    """It has no cluster or namespace, and scrapes and evaluates once a minute."""
    folder = tmp_path_factory.mktemp("store")
    with incident.in_prometheus(folder, Monitoring(interval=60), {}, every=60) as store:
        yield store


@pytest.fixture
def view(request, incident):
    def view(name="budget", ago=0, seconds=RANGE, store="store", **chosen):
        end, dashboard = incident.end - ago, DASHBOARDS[f"ttft-{name}"]
        return View(request.getfixturevalue(store), dashboard, end - seconds, end, chosen)

    return view


def slow(requests):
    return [request for request in requests if request.ttft > CHAT_BUDGET.ttft]


def query(title):
    return promtool_query(DASHBOARDS["ttft-budget"], title, role="", shown="llama")


def lines(view, start_of_title, column):
    """One column of a table, by its lines' labels."""
    panel = panel_named(view.dashboard, start_of_title)
    titles = panel["transformations"][1]["options"]["renameByName"]
    (target,) = (t for t in panel["targets"] if titles.get(f"Value #{t['refId']}") == column)
    return [(series["metric"], float(series["value"][1])) for series in view.result(panel, target)]


@pytest.mark.parametrize("uid", DASHBOARDS)
@pytest.mark.parametrize("kind", ["store", "sparse_store"])
def test_every_query_returns_data(view, kind, uid):
    name = uid.removeprefix("ttft-")
    first, *others = (
        view(name, store=kind, **chosen) for chosen in ({}, *OTHER_CHOICES.get(uid, ()))
    )

    for variable, options in first.options.items():
        assert bool(options) == (variable not in PLACE or kind == "store"), variable
    for annotation in first.dashboard["annotations"]["list"]:
        assert first.ask(*first.annotation_request(annotation)), annotation["name"]
    for panel in panels(first.dashboard):
        for target in panel["targets"]:
            where = f"{panel['title']}, {target['refId']}"
            if target.get("exemplar"):
                assert first.exemplars(target), where
            found = next(filter(None, (v.result(panel, target) for v in (first, *others))), None)
            assert found, where
            points = [x for series in found for x in series.get("values") or [series["value"]]]
            assert not {"NaN", "+Inf", "-Inf"} & {value for _, value in points}, where


@pytest.mark.parametrize(
    "chosen",
    [{}, {"model": CHAT}, {"model": [DOCUMENTS, CHAT, SPLIT]}],
    ids=["all", "a name with / . + and quotes", "several"],
)
def test_the_headline_equals_the_truth(view, incident, chosen):
    # Prometheus 2 counts an evaluation on a range's first instant and 3 does not, so none is on it.
    budget = view(seconds=RANGE - 1, **chosen)
    # What the one-minute and five-minute rates cover lags the time range by half their window,
    # less half of the time between two evaluations.
    judged, finished = (incident.served(CHAT, RANGE + lag, lag) for lag in (22.5, 120))
    share = len(slow(judged)) / len(judged)
    recent, everything = incident.served(CHAT, 300), incident.served(CHAT, LENGTH, 30)

    assert budget.shown("Verdict") == {CHAT: Standing.OVER}
    assert (budget.reads("Guilty phase"), budget.reads("Cause")) == ("queue", "KV cache full")
    assert "--gpu-memory-utilization" in budget.reads("What to do")
    assert budget.shown(OVER) == pytest.approx(
        {"last 5 min": len(slow(recent)) / len(recent), "time range": share, "target allows": 0.05},
        rel=0.05,
    )
    assert budget.shown(SLOW) == pytest.approx(
        means(slow(finished)) | {"total": fmean(r.ttft for r in slow(finished)), "budget": 2},
        rel=0.02,
    )
    typical = means(finished)
    typical |= {"network": 0.02, "gateway": 0.1, "cold_start": 0, "delivery": 0.15}
    assert budget.shown(EACH) == pytest.approx(
        typical | {"total": sum(typical.values()), "budget": 2}, rel=0.03
    )
    spent = len(slow(everything)) / len(everything)
    error_budget = budget.shown("Error budget")
    assert 1 - error_budget["left"] == pytest.approx(spent / 0.05, rel=0.1)
    assert error_budget["data covers"] == pytest.approx(LENGTH, abs=300)
    assert budget.shown("Data") == {"data": Data.WHOLE}


def test_scrapes_a_minute_apart_give_the_same_verdict(view):
    # At the very end, the new replica's last scrape as starting is on a range's first instant.
    sparse = view(store="sparse_store", ago=60)

    assert sparse.shown("Verdict") == {CHAT: Standing.OVER}
    assert sparse.reads("Cause") == "KV cache full"
    assert sparse.shown(SLOW) == pytest.approx(view(ago=60).shown(SLOW), rel=0.02)


def test_capacity_equals_the_truth(view):
    budget, offered, capacity = view(), (10 + 14 + 5) / 15, 3 * CAPACITY[1]

    assert budget.shown("Capacity") == pytest.approx(
        {"headroom": 1 - offered / capacity, "replicas needed": 4, "replicas ready": 3}, abs=0.02
    )
    assert budget.shown("Offered load") == pytest.approx(
        {"offered": offered, "capacity": capacity}, rel=0.02
    )
    assert (
        budget.reads("What runs out") == f"A replica runs out of KV cache first. {CAPACITY_ADVICE}"
    )
    assert view(model=DOCUMENTS).shown("Capacity") == {}


def test_a_canary_is_told_from_the_stable_version_by_replica_set_or_by_a_label(view, incident):
    stable, canary = (pod_of(f"10.0.1.{end}").rpartition("-")[0] for end in (11, 13))
    over = view().shown("Requests over budget, by version")

    assert over == pytest.approx({stable: 0.5, canary: 0}, abs=0.01)
    assert view().shown("Is the load alike") == pytest.approx(
        {stable: 12 / 15, canary: 5 / 15}, rel=0.05
    )
    assert len(view(compare_by="instance").shown("Mean prefill time, by version")) == 3


def test_a_models_name_matches_only_itself(view):
    assert view(model=CHAT).shown("Replicas") == {"ready": 3}
    assert view(model=LOOKALIKE).shown("Replicas") == {"ready": 1}
    assert view("replica", model=LOOKALIKE).options["instance"] == ["10.0.5.11:10076"]


def test_a_model_within_budget_does_not_take_the_blame_for_its_larger_overrun(view, incident):
    overrun = {
        model: sum(r.ttft for r in incident.served(model, RANGE) if r.ttft > limit)
        for model, limit in ((CHAT, 2), (DOCUMENTS, 10))
    }

    assert overrun[DOCUMENTS] > overrun[CHAT]
    assert view(model=DOCUMENTS).shown("Verdict") == {DOCUMENTS: Standing.WITHIN}
    assert view(model=DOCUMENTS).reads("Guilty phase") == NO_PHASE
    assert view().shown("Mean TTFT by phase") == view(model=CHAT).shown("Mean TTFT by phase")


def test_before_the_incident_the_budget_holds_and_no_phase_is_guilty(view):
    calm = view(ago=TROUBLE + 60, seconds=600, model=CHAT)

    assert calm.shown("Verdict") == {CHAT: Standing.WITHIN}
    assert calm.reads("Guilty phase") == NO_PHASE
    assert calm.shown(SLOW) == {}, "a lone bar would have no name"
    assert calm.reads("What to do") == "There is nothing to do."


def test_a_pool_with_no_ready_engine_is_not_called_within_budget(view):
    starting = view(ago=19 * 60, seconds=600, model=[SCALED_UP, DOCUMENTS])

    assert starting.shown("Verdict") == {SCALED_UP: Standing.NO_REPLICA}


def test_a_stalled_engine_is_not_called_within_budget_though_no_request_is_slow(view):
    stalled = view(ago=EARLIER[1] + 30, seconds=600)

    assert stalled.shown("Verdict") == {LOOKALIKE: Standing.STALLED}
    assert (stalled.reads("Guilty phase"), stalled.reads("Cause")) == (NO_PHASE, "Engine stalled")
    assert stalled.shown("Replica to") == {f"127.0.0.1:8000 at {pod_of('10.0.5.11')}": STALLED}


def test_an_incident_that_has_passed_is_told_from_one_that_goes_on(view):
    passed = view(model=SPLIT, role="prefill")

    assert passed.shown("Verdict") == {SPLIT: Standing.WAS_OVER}
    assert passed.reads("Guilty phase") == Phase.PREFILL
    assert passed.reads("What to do").startswith("The incident has ended.")
    assert view(model=SPLIT, role="decode").shown("Verdict") == {SPLIT: Standing.WITHIN}


def test_each_vantage_is_judged_on_its_own_requests(view):
    client, gateway = (view(model=CHAT, vantage=vantage) for vantage in ("client", "gateway"))

    assert client.shown("Verdict") == gateway.shown("Verdict") == {CHAT: Standing.OVER}
    assert client.reads("Guilty phase") == "not known"
    assert Phase.QUEUE not in client.shown(SLOW)
    assert gateway.reads("Guilty phase") == NO_PHASE


def test_probes_locations_stay_apart_even_where_the_store_overwrites_that_label(view):
    truth = {f"probe {location}": path[Phase.NETWORK] for location, path in PATHS.items()}

    assert view(model=CHAT).shown("Network by location") == pytest.approx(truth)


def test_a_prober_without_probe_location_is_shown_by_its_location(tmp_path):
    rules = RuleTest(tmp_path, ["ttft-budget"])
    for location, seconds in (("paris", 1), ("tokyo", 3)):
        labels = {"model_name": "llama", "location": location}
        rules.fleet.gauge(rate_of(c.PROBE_FIRST_TOKEN, "_count"), labels, 10)
        rules.fleet.gauge(rate_of(c.PROBE_PHASE_SECONDS), labels | {"phase": "network"}, seconds)

    shown = {'origin="paris"': 0.1, 'origin="tokyo"': 0.3}
    rules.gives(MINUTE, query("Network by location"), shown)
    rules.run()


@pytest.mark.parametrize(("split", "ok"), [(2, 10), (10, 8)], ids=["not streamed", "aborted"])
def test_a_prompts_length_is_of_all_the_requests_whose_tokens_are_counted(tmp_path, split, ok):
    rules, labels = RuleTest(tmp_path, ["ttft-budget"]), {"model_name": "llama"}
    rules.fleet.gauge(rate_of(c.FINISHED_PROMPT_TOKENS), labels, 10 * 300)
    rules.fleet.gauge(rate_of(c.ATTRIBUTED), labels, split)
    rules.fleet.gauge(rate_of(c.REQUESTS), labels | {"outcome": "ok"}, ok)

    rules.gives(MINUTE, query("Prompt length, in tokens"), {"": 300})
    rules.run()


def test_pools_are_never_added_up(view):
    each = [view(model=SPLIT, role=role) for role in ("prefill", "decode")]
    judged = {x["serving_role"] for x, _ in lines(each[0], "Every budget", "Verdict")}

    assert [v.shown("Requests ended")["all"] for v in each] == pytest.approx([4 / 15] * 2)
    assert [Phase.KV_TRANSFER in v.shown(EACH) for v in each] == [False, True]
    assert judged == {"prefill", "decode"}


def test_a_source_that_is_off_gives_no_zero_and_says_how_to_turn_it_on(view):
    bare = view(model=DOCUMENTS)
    hints = {
        "Prefill time by prompt size": "records",
        "Busy time on a slowed GPU": "NVML",
        "Network by location": "probes:",
        "Failed at the client": "probes:",
    }

    for title, hint in hints.items():
        assert bare.shown(title) == {}
        assert hint in panel_named(bare.dashboard, title)["fieldConfig"]["defaults"]["noValue"]
    assert set(bare.shown("Mean TTFT by phase")) == {*ENGINE_PHASES, "budget"}


def test_replicas_are_ranked_by_their_true_mean(view, incident):
    ranked = lines(view("fleet", model=CHAT), "The 20 slowest", "Mean TTFT")
    truth = {
        f"{address}:10076": fmean(r.ttft for r in x.served if r.finished_at > incident.end - RANGE)
        for address, x in incident.replicas.items()
        if x.model == CHAT
    }

    assert {x["instance"]: mean for x, mean in ranked} == pytest.approx(truth, rel=0.02)
    assert view("fleet", model=CHAT).shown("Busiest replica") == pytest.approx(
        {f"{CHAT} (both)": 14 / fmean([10, 14, 5])}
    )


def test_cold_starts_equal_the_truth(view):
    starts = view("cold-starts")
    pod_steps = POD_STEPS | {"engine": START_SECONDS}
    pod_steps["total"] = sum(pod_steps.values())

    assert starts.shown("Starts seen") == {"finished": 2, "failed": 0}
    assert view("cold-starts", seconds=600).shown("Starts seen")["finished"] == 1
    assert view("cold-starts", model=CHAT).shown("Starts seen")["finished"] == 1
    assert starts.shown("Time to start") == pytest.approx(
        {"mean": START_SECONDS, "longest in progress": 60}, abs=1
    )
    assert starts.shown("The mean start") == pytest.approx(START_STEPS | {"total": START_SECONDS})
    assert starts.shown("The mean pod") == pytest.approx(pod_steps, abs=1)
    assert starts.shown("Starting with no replica ready") == pytest.approx(
        {"time": 90, "of the error budget": 90 / (28 * 86400 * 0.05)}
    )
    assert {x["instance"]: t for x, t in lines(starts, "The last start", "Total")} == pytest.approx(
        {"10.0.1.13:10076": START_SECONDS, "10.0.4.11:10076": START_SECONDS}, abs=1
    )


def test_a_start_shows_though_it_is_far_shorter_than_a_step(view):
    day = view("cold-starts", ago=-600, seconds=86400, model=CHAT)
    panel = panel_named(day.dashboard, "Replicas by state")
    (starting,) = (t for t in panel["targets"] if t["legendFormat"] == "starting")

    assert day.request(panel, starting)[1]["step"] > 5 * START_SECONDS
    assert max(float(count) for _, count in day.result(panel, starting)[0]["values"]) == 1


def test_missing_rules_or_sidecars_are_named_as_the_cause_of_empty_panels(incident, tmp_path):
    with stores.writable_prometheus(tmp_path) as store:

        def view(uid):
            return View(store, DASHBOARDS[uid], incident.end - RANGE, incident.end)

        assert view("ttft-budget").shown("Data") == {"data": Data.NO_SIDECAR}
        incident.write_to(store, PLACE)
        assert view("ttft-budget").shown("Data") == {"data": Data.NO_RULES}
        assert view("ttft-budget").shown("Verdict") == {}
        assert CHAT in view("ttft-budget").options["model"]
        assert Phase.QUEUE in view("ttft-replica").shown("Mean TTFT by phase")
