"""`explain --prometheus` from engines' own series, in real servers that no sidecar wrote to."""

import contextlib
import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from harness.engine_samples import every_sample
from harness.real.stores import prometheus_holding, victoria_metrics_holding
from harness.rollouts import simulated
from harness.simulators.batching_engine import Tuning
from harness.simulators.offline_sidecar import OfflineSidecar
from harness.simulators.scrapes import Scrapes
from harness.simulators.vllm_metrics import T0, Rank, Request, polls_of
from ttft_exporter.accounting.tally import Split, Tally
from ttft_exporter.cli.explain import explain
from ttft_exporter.config import Config
from ttft_exporter.diagnosis.advice import Cause
from ttft_exporter.diagnosis.moments import Moment
from ttft_exporter.diagnosis.report import report_model
from ttft_exporter.diagnosis.verdict import Verdict
from ttft_exporter.explain.prometheus.few_scrapes import without_unproven_limits
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.phases import Phase
from ttft_exporter.model.readings import Pool
from ttft_exporter.model.status import Gauges
from ttft_exporter.model.sums import Sums

MINUTE, DAY = 60, 86400
START, END = T0, T0 + 10 * MINUTE
BUSY = simulated.Service(Tuning(slots=3, shows_arrivals=True), rate=2, prompt=300, answer=60)
ODD_NAME = 'a "model"\\ of %s'
# Real captures are long, so only NIM's, which has no simulated one, is used where it is at hand.
SAMPLES = [
    sample
    for sample in every_sample()
    if sample.requests
    and (callable(sample.source) or (sample.kind == "nim" and sample.source.exists()))
]


def engine(first=-1, last=11, slow=(4, 7), interval=60, model="llama", is_new=False):
    """A request every 5 s between two minutes; between the `slow` minutes they queue for 3 s."""
    requests = [
        Request(at=T0 + at + 0.3, queue=3.0 * (slow[0] <= at / MINUTE < slow[1]))
        for at in range(first * MINUTE, last * MINUTE, 5)
    ]
    polls = polls_of(requests, interval, linger=1, ranks=[Rank(model)] * len(requests))
    started = f"{T0 + first * MINUTE - 10 if is_new else T0 - 1000}"
    return [replace(p, body=p.body.replace(f"{T0 - 1000}", started)) for p in polls]


def scrape(scrapes, polls, namespace, instance, **labels):
    for poll in polls:
        scrapes.add(poll.at, f"up 1\n{poll.body}", namespace=namespace, instance=instance, **labels)


def watch(scrapes, polls, namespace, instance, copies=({},)):
    """Of several copies, each misses the scrapes of a different few minutes."""
    sidecar = OfflineSidecar(Config(), polls[0].at)
    for index, poll in enumerate(polls):
        sidecar.take(poll)
        text = sidecar.scrape_text()
        for number, labels in enumerate(copies):
            if not copies[1:] or index // 2 != number + 2:
                scrapes.add(poll.at, text, namespace=namespace, instance=instance, **labels)


@pytest.fixture(scope="module")
def scrapes():
    scrapes, usual, often, calm = Scrapes(), engine(), engine(interval=15), engine(slow=(0, 0))
    scrape(scrapes, often, "15s", "a:8000")
    scrape(scrapes, usual, "60s", "a:8000")
    renamed = [replace(poll, body=poll.body.replace("vllm:", "vllm_")) for poll in usual]
    for poll in renamed:  # pushed by a collector, so there is no `up`
        scrapes.add(poll.at, poll.body, namespace="pushed", instance="a:8000")
    scrape(scrapes, often[:22] + often[42:], "pair", "a:8000", monitor="one")
    scrape(scrapes, often[::4], "pair", "a:8000", monitor="two")
    scrape(scrapes, usual[:3] + usual[5:], "gap", "a:8000")
    scrape(scrapes, usual[:4] + usual[10:], "hole", "a:8000")
    scrape(scrapes, engine(last=3), "down", "a:8000")
    for minute in (4, 5, 6):
        scrapes.add(T0 + minute * MINUTE, "up 0", namespace="down", instance="a:8000")
    scrape(scrapes, engine(7, is_new=True), "down", "a:8000")
    scrape(scrapes, engine(model=ODD_NAME), "odd", 'a%s"|:8000', model_name2="x")
    scrape(scrapes, usual, "fleet", "a:8000", pod="slow", zone="east")
    scrape(scrapes, calm, "fleet", "b:8000", pod="well", zone="west")
    scrape(scrapes, engine(last=5), "churn", "a:8000", pod="old")
    scrape(scrapes, engine(5, is_new=True), "churn", "b:8000", pod="new")
    scrape(scrapes, engine(last=3) + engine(4, is_new=True), "churn", "c:8000", pod="restarted")
    scrape(scrapes, usual, "both", "a:8000")
    watch(scrapes, usual, "both", "a:10076")
    watch(scrapes, usual, "twice", "a:10076", [{"monitor": "one"}, {"monitor": "two"}])
    scrape(scrapes, engine(last=6), "gone", "a:8000")
    scrape(scrapes, usual, "late", "b:8000")
    watch(scrapes, usual[9:], "late", "b:10076")
    scrape(scrapes, usual, "watched", "c:8000")
    watch(scrapes, usual, "watcher", "c:10076")
    busy, _ = simulated.polled(BUSY, seed=1, seconds=5 * MINUTE, every=15)
    idle = [(busy[0], T0 - DAY / 2 + at) for at in (60, 120)] + [
        (busy[-1], T0 + DAY / 2 - at) for at in (60, 0)
    ]
    scrape(
        scrapes,
        sorted([*busy, *(replace(p, at=at) for p, at in idle)], key=lambda p: p.at),
        "peak",
        "a:8000",
    )
    hourly = [Request(at=T0 + hour * 3600 + 0.3) for hour in range(-30, 25)]
    scrape(scrapes, polls_of(hourly, 240, linger=1), "days", "a:8000")
    for at in (0, 60):
        scrapes.add(T0 + at, "vllm:time_to_first_token_seconds_count 1", namespace="filtered")
    for number, sample in enumerate(SAMPLES):
        for times in (1, 2):
            text = "\n".join(filter(None, map(str.strip, sample.scrape_text(times).split("\n"))))
            scrapes.add(T0 + 60 * times, text, namespace="kinds", instance=str(number))
    return scrapes


@pytest.fixture(scope="module")
def servers(scrapes, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        kinds = {"prometheus": prometheus_holding, "vm": victoria_metrics_holding}
        yield {
            k: stack.enter_context(f(tmp_path_factory.mktemp(k), scrapes)) for k, f in kinds.items()
        }


def explained(url, namespaces, *flags, start=START, end=END):
    window = ("--from", f"{start:.0f}", "--to", f"{end:.0f}")
    words = ["--prometheus", url, *window, "--selector", f'namespace=~"{namespaces}"', "--json"]
    return json.loads(CliRunner().invoke(explain, [*words, *flags], catch_exceptions=False).stdout)


@pytest.mark.parametrize(
    ("server", "namespace"),
    [
        *(("prometheus", name) for name in ("15s", "60s", "pushed", "pair", "gap", "odd")),
        ("vm", "pair"),
    ],
)
def test_an_engines_own_series_give_its_requests_once_and_its_incident(servers, server, namespace):
    report = explained(servers[server], namespace)

    (model,) = report["models"]
    assert model["model"] == (ODD_NAME if namespace == "odd" else "llama")
    assert (model["requests"], model["budget"]["breaches"]) == (120, 36)
    assert model["phases"] == pytest.approx({"overhead": 0.01, "queue": 0.9, "prefill": 0.1})
    assert (model["verdict"]["phase"], model["coverage"]) == ("queue", 1)
    (incident,) = model["incidents"]
    assert incident["from"] == pytest.approx(T0 + 4 * MINUTE, abs=MINUTE)
    assert "A sidecar" in report["notes"][0]


def test_every_kind_of_engine_is_found_and_read_as_its_own_scrapes_are(servers):
    report = explained(servers["prometheus"], "kinds", "--by", "replica", end=T0 + 2 * MINUTE)

    found = {model["labels"]["replica"]: model for model in report["models"]}
    assert len({sample.kind for sample in SAMPLES}) >= 4
    for number, sample in enumerate(SAMPLES):
        model = found[str(number)]
        assert (model["requests"], model["serving_role"]) == (sample.requests, sample.role), sample
        assert sum(model["phases"].values()) == pytest.approx(sum(sample.phases.values()), rel=1e-3)


@pytest.mark.parametrize("start", [START - MINUTE, END - 7 * DAY], ids=["minutes", "week"])
def test_pods_that_come_go_and_restart_lose_no_request_that_was_scraped(servers, start):
    (model,) = explained(servers["prometheus"], "churn", start=start, end=END + MINUTE)["models"]

    assert model["requests"] == 12 * (6 + 6 + 4 + 7)


def test_an_incident_in_a_long_gap_is_not_passed_over_in_silence(servers):
    report = explained(servers["prometheus"], "hole")

    assert report["models"][0]["requests"] == 120 - 84
    assert report["models"][0]["coverage"] < 0.5
    assert "84 requests from gaps" in report["notes"][-1]
    assert "mean TTFT was 1.4 s" in report["notes"][-1]


@pytest.mark.parametrize(("minutes", "is_ongoing"), [(6, True), (20, False)])
def test_an_incident_of_pods_that_are_long_gone_is_not_going_on(servers, minutes, is_ongoing):
    (model,) = explained(servers["prometheus"], "gone", end=T0 + minutes * MINUTE)["models"]

    assert [incident["ongoing"] for incident in model["incidents"]] == [is_ongoing]
    assert ("The series stop" in " ".join(model.get("notes", ()))) is not is_ongoing


def test_failed_scrapes_of_the_only_replica_are_an_incident(servers):
    (model,) = explained(servers["prometheus"], "down")["models"]

    assert [i["from"] for i in model["incidents"]] == [pytest.approx(T0 + 180, abs=MINUTE)]


@pytest.mark.parametrize(
    ("scrapes_of_it", "prefill", "cause"),
    [(3, 0.6, None), (3, 0.1, "slots_full"), (10, 0.6, "slots_full")],
)
def test_a_few_scrapes_do_not_tell_full_slots_from_a_busy_gpu(scrapes_of_it, prefill, cause):
    timeline = [
        Moment(T0 + 60 * n, T0 + 60 * n + 60, Split(60, Sums({Phase.PREFILL: 60 * prefill})), 600)
        for n in range(scrapes_of_it)
    ]
    model = report_model(Pool("llama"), Tally(), Config().budgets_for("llama"), Gauges())
    verdict = Verdict(False, "", "Why. Fix.", Phase.QUEUE, Cause.SLOTS_FULL, remedy="Fix.")

    verdict = without_unproven_limits(replace(model, verdict=verdict, timeline=timeline)).verdict

    assert (verdict.cause, "GPU may be nearly full" in verdict.advice) == (cause, not cause)


def test_a_week_is_read_at_every_scrape_around_its_incident(servers):
    report = explained(servers["prometheus"], "15s", start=T0 - 4 * DAY, end=T0 + 3 * DAY + 30)

    (model,) = report["models"]
    assert [(i["from"], i["to"]) for i in model["incidents"]] == [(T0 + 240, T0 + 420)]
    assert model["coverage"] < 0.01


def test_a_week_of_sidecars_series_is_too(servers):
    report = explained(servers["prometheus"], "both", start=T0 - 4 * DAY, end=T0 + 3 * DAY)

    (model,) = report["models"]
    assert [i["from"] for i in model["incidents"]] == [pytest.approx(T0 + 240, abs=MINUTE)]


def test_the_period_before_a_day_is_read_too(servers):
    (model,) = explained(servers["prometheus"], "days", start=T0, end=T0 + DAY)["models"]

    assert (model["requests"], model["review"]["before"]["requests"]) == (24, 24)
    assert "capacity" not in model["review"]["peak_load"]
    assert model["review"]["peak_load"]["capacity_unknown"].startswith("It needs")


def test_a_days_peak_is_set_against_the_capacity_of_that_time(servers):
    (model,) = explained(servers["prometheus"], "peak", start=T0 - DAY / 2, end=T0 + DAY / 2)[
        "models"
    ]

    peak = model["review"]["peak_load"]
    assert T0 - MINUTE <= peak["from"] < peak["to"] <= T0 + 6 * MINUTE
    assert peak["per_second"] == pytest.approx(BUSY.rate, rel=0.15)
    # Its slots would all be taken at about 2.3 requests a second.
    assert peak["capacity"]["max_per_second"] == pytest.approx(2, rel=0.25)
    assert "capacity" not in model


@pytest.mark.parametrize(
    ("namespaces", "is_of_engines"),
    [("both", False), ("twice", False), ("late", True), ("watche.", False)],
)
def test_a_replica_with_both_kinds_of_series_counts_once(servers, namespaces, is_of_engines):
    report = explained(servers["prometheus"], namespaces)

    assert [model["requests"] for model in report["models"]] == [120]
    assert ("engines' own series" in " ".join(report.get("notes", ()))) is is_of_engines


def test_the_slow_replica_is_named_by_its_pod(servers):
    (model,) = explained(servers["prometheus"], "fleet")["models"]

    assert (model["requests"], model["verdict"]["replicas"]) == (240, ["slow"])


@pytest.mark.parametrize(
    ("namespace", "label", "breaches"),
    [
        ("fleet", "replica", {"slow": 36, "well": 0}),
        ("fleet", "zone", {"east": 36, "west": 0}),
        ("both", "replica", {"a:10076/127.0.0.1:8000": 36}),
    ],
)
def test_by_gives_a_report_for_each_value(servers, namespace, label, breaches):
    models = explained(servers["prometheus"], namespace, "--by", label)["models"]

    assert {m["labels"][label]: m["budget"]["breaches"] for m in models} == breaches
    assert {model["budget"]["name"] for model in models} == {"default"}


def test_a_label_that_no_series_has_is_pointed_out(servers):
    assert (
        "No series has the label 'pdo'"
        in explained(servers["vm"], "60s", "--by", "pdo")["notes"][-1]
    )


def test_series_that_cannot_be_read_are_an_error_with_the_cause(servers):
    with pytest.raises(TtftError, match=r"cannot be read: .*time_to_first_token_seconds"):
        explained(servers["prometheus"], "filtered", end=T0 + MINUTE)
