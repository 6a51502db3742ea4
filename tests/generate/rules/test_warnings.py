"""Each warning under promtool, on a fleet that should raise it and on one that just should not."""

import pytest

from harness.rule_checks import RuleTest
from harness.simulators.made_up_series import HEALTHY, MINUTE, change, gateway, workload
from ttft_exporter import catalogue as c
from ttft_exporter.config.monitoring import Gateway, Monitoring
from ttft_exporter.generate.rules import rule_files
from ttft_exporter.generate.rules.gateways import HISTOGRAMS

CASES = []


def case(alert, minutes, says):
    """The function builds the fleet that raises the alert if `bad`, and its near miss if not."""

    def keep(build):
        CASES.append(pytest.param(alert, minutes, says, build, id=build.__name__))
        return build

    return keep


@case("TTFTBudgetSlowBurn", 74, "llama: about 8% of requests missed the default TTFT budget")
def a_slow_burn(fleet, bad):
    fleet.replica(slow=0.08 if bad else 0.04)


@case("TTFTBudgetSlowBurn", 13, "llama: about 12% of requests missed the default TTFT budget")
def half_of_page_at(fleet, bad):
    fleet.replica(slow=0.12).gauge(c.BUDGET_PAGE_AT, 0.2 if bad else 0.3)


@case("TTFTBudgetInDoubt", 33, "between 1% and 22% of requests missed the default TTFT budget")
def bounds_on_both_sides_of_the_target(fleet, bad):
    fleet.replica(slow=0.01).counter(c.POSSIBLE_BREACHES, 5 * (0.22 if bad else 0.04))


@case("TTFTBudgetInDoubt", 33, "about the phase. Start it with --buckets '[2]'.")
def a_phase_in_doubt(fleet, bad):
    replica = fleet.replica(slow=0.08).says("queue", doubt="phase" if bad else "")
    replica.counter(c.POSSIBLE_BREACHES, 1)
    replica.gauge(c.BUCKET_ADVICE, 1, advice="Start it with --buckets '[2]'.")


@case("TTFTHeadroomLow", 8, "llama: 9 requests a second are offered")
def little_headroom(fleet, bad):
    fleet.replica().counter(c.ARRIVALS, 9 if bad else 8).gauge(c.CAPACITY, 10)


@case("TTFTPhaseOverBudget", 18, "llama: the queue phase takes 600ms on average")
def an_engines_phase(fleet, bad):
    replica = fleet.replica(phases=HEALTHY | {"queue": 0.6 if bad else 0.4})
    replica.gauge(c.BUDGET_PHASE, 0.5, phase="queue")
    # Documents may take longer to prefill, and the mean covers them too.
    replica.gauge(c.BUDGET_PHASE, 0.1, phase="prefill")
    replica.judge(1, name="documents").gauge(c.BUDGET_PHASE, 0.5, phase="queue")


@case("TTFTPhaseOverBudget", 18, "llama: the delivery phase takes 500ms on average")
def a_probes_phase(fleet, bad):
    prober = fleet.sidecar().probe(15, overrun={"delivery": 0})
    prober.gauge(c.BUDGET_PHASE, 0.15, phase="delivery").counter(c.PROBE_FIRST_TOKEN, 1, "_count")
    prober.counter(c.PROBE_PHASE_SECONDS, 0.5 if bad else 0.1, phase="delivery")


@case("TTFTPhaseOverBudget", 20, "llama: the gateway phase takes 250ms on average")
def a_gateways_phase(fleet, bad):
    fleet.replica().gauge(c.BUDGET_PHASE, 0.1, phase="gateway")
    dynamo = HISTOGRAMS[Gateway.DYNAMO].name
    gateway(fleet, dynamo, {"model": "llama"}, 5, [0.45 if bad else 0.25])


@case("TTFTCacheHitRatioFalling", 42, "llama: 10% of prompt tokens come from a cache")
def lost_cache_hits(fleet, bad):
    replica, hits = fleet.replica(), 100 if bad else 500
    replica.counter(c.PROMPT_TOKENS, change(800, 20 * MINUTE, hits), source="local_cache")
    replica.counter(c.PROMPT_TOKENS, change(200, 20 * MINUTE, 1000 - hits), source="computed")


@case("TTFTKVCachePressure", 13, "llama: requests are being preempted")
def preemption(fleet, bad):
    fleet.replica(preemptions=0.5 if bad else 0.1)


@case("TTFTKVCachePressure", 13, "waiting while the KV cache is full")
def a_full_kv_cache(fleet, bad):
    fleet.replica(kv=0.95, waiting=3 if bad else 0)


@case("TTFTReplicaSlow", 18, "llama: engine at b has a mean TTFT of 1s")
def a_slow_replica(fleet, bad):
    fleet.replica("a")
    fleet.replica("b", phases={"prefill": 1 if bad else 0.55})
    fleet.replica("alone", model="alone", phases={"prefill": 1})
    fleet.replica("c", model="quick", phases={"prefill": 0.01})
    fleet.replica("d", model="quick", phases={"prefill": 0.1})


@case("TTFTDecodeSlow", 18, "llama: the mean time for each token is 80ms")
def slow_decode_but_not_slow_steps_that_give_several_tokens(fleet, bad):
    replica = fleet.replica().gauge(c.BUDGET_PER_TOKEN, 0.05)
    replica.counter(c.INTER_TOKEN, 100, "_count").counter(c.INTER_TOKEN, 8, "_sum")
    replica.counter(c.OUTPUT_TOKENS, 105 if bad else 305)


@case("TTFTRequestsFailing", 13, "llama: 20% of requests are rejected")
def rejections(fleet, bad):
    replica = fleet.replica().counter(c.REQUESTS, 4, outcome="ok")
    replica.counter(c.REQUESTS, 1 if bad else 0.1, outcome="rejected")


@case("TTFTRequestsFailing", 13, "llama: 50% of requests are aborted by their clients")
def clients_timing_out(fleet, bad):
    replica = fleet.replica().counter(c.REQUESTS, 4, outcome="ok")
    replica.counter(c.REQUESTS, 4 if bad else 1, outcome="aborted")


@case(
    "TTFTProbeFailing", 8, "llama: 75% of the probe edge's requests failed in 15 minutes, from eu"
)
def failing_probes(fleet, bad):
    prober = fleet.sidecar().probe(15).counter(c.PROBE_REQUESTS, 0.02, outcome="ok")
    prober.counter(c.PROBE_REQUESTS, 0.06 if bad else 0.01, outcome="timeout")


@case("TTFTColdStartSlow", 13, "engine at b has been starting for 13m")
def a_slow_start(fleet, bad):
    fleet.replica("a")
    starting = fleet.replica("b", model=None, state="starting")
    starting.gauge(c.STARTING_SINCE, 0 if bad else change(0, 9 * MINUTE, None))


@case("TTFTEngineCrashLooping", 12, "engine at b has started 4 times")
def a_crash_loop(fleet, bad):
    fleet.replica("a")
    looping = fleet.replica("b", model=None, state="starting").counter(c.COLD_STARTS, 0)
    looping.counter(c.FAILED_STARTS, lambda t: (t in (60, 240, 420, 540)[: 4 if bad else 2]) / 60)


@case("TTFTPodWaitingForGPU", 12, "pending asks for a GPU")
def a_pending_pod(fleet, bad):
    fleet.replica("a")
    workload(fleet, 2, {"a": True} | ({"pending": True} if bad else {}))
    workload(fleet, 1, {"training": True}, name="training")
    for pod in ("pending", "training") if bad else ("training",):
        labels = {"namespace": "prod", "pod": pod}
        fleet.gauge("kube_pod_status_unschedulable", labels, 1)
        fleet.gauge(
            "kube_pod_container_resource_requests", labels | {"resource": "nvidia_com_gpu"}, 1
        )


@case("TTFTGPUThrottled", 13, "llama: a GPU of engine at a is throttled for about 80%")
def throttling(fleet, bad):
    replica = fleet.replica("a").counter(c.GPU_THROTTLED, 1, gpu="GPU-1", reason="power_cap")
    replica.counter(c.GPU_WATCHED, 1).counter(c.GPU_SLOWED, 0.8 if bad else 0.2)


@case("TTFTGPUErrors", 3, "GPU-1 of engine at a had an uncorrected ECC error")
def ecc_errors(fleet, bad):
    replica = fleet.replica("a").counter(
        c.GPU_ECC_ERRORS, 1, target="", gpu="GPU-2", kind="uncorrected"
    )
    replica.counter(c.GPU_ECC_ERRORS, 1, gpu="GPU-1", kind="uncorrected" if bad else "corrected")


@case("TTFTGPUErrors", 3, "GPU-1 of engine at a had an XID error")
def xid_errors(fleet, bad):
    fleet.replica("a").counter(
        c.GPU_XID_ERRORS, 1, gpu="GPU-1", fault="gpu" if bad else "application"
    )


@case("TTFTSidecarBlind", 12, "llama: engine at a is down or gives no usable metrics")
def an_unreadable_engine(fleet, bad):
    fleet.replica("a", rate=0, state="unreadable" if bad else change("unreadable", 300, "ready"))


@case("TTFTSourceDown", 12, "The sidecar at a cannot read log")
def a_lost_source(fleet, bad):
    fleet.replica("a").gauge(c.SOURCE_UP, int(not bad), source="log")


@case("TTFTSourceDown", 35, "The sidecar at a cannot read nvml")
def lost_nvml_but_not_a_machine_without_it(fleet, bad):
    sidecar = fleet.sidecar("a").gauge(c.NVML_UP, change(int(bad), MINUTE, 0))
    sidecar.gauge(c.GPU_UP, change(1, MINUTE, 0) if bad else None, target="engine", gpu="GPU-1")


@case("TTFTSidecarMisconfigured", 6, "The sidecar at a runs on its last good config")
def a_refused_config(fleet, bad):
    fleet.sidecar("a").gauge(c.CONFIG_OK, int(not bad))


@case("TTFTSidecarDown", 20, "The sidecar at b cannot be scraped")
def a_lost_sidecar_but_not_a_deleted_pod_or_another_exporter(fleet, bad):
    fleet.sidecar("a")
    lost = fleet.sidecar("b", alive=change(True, 2 * MINUTE, False))
    fleet.gauge("up", lost.labels, change(1, 2 * MINUTE, 0 if bad else None))
    fleet.gauge("up", {"job": "node", "instance": "node:9100"}, 0)


@case("TTFTMetricsAbsent", 19, "no metrics from any sidecar")
def no_sidecar_but_not_after_scaling_to_zero(fleet, bad):
    exists = change(True, 2 * MINUTE, False)
    fleet.replica("a", alive=exists)
    if not bad:
        workload(fleet, change(1, 2 * MINUTE, 0), {"a": exists})


@pytest.mark.parametrize(("alert", "minutes", "says", "build"), CASES)
def test_a_warning_fires_and_its_near_miss_does_not(tmp_path, alert, minutes, says, build):
    bad, near_miss = (RuleTest(tmp_path, step=MINUTE, only=alert) for _ in range(2))
    build(bad.fleet, True)
    build(near_miss.fleet, False)

    shown = bad.message(minutes * MINUTE, alert)
    assert shown.count("description=") == 1, shown
    assert says in shown
    near_miss.has_fired(minutes * MINUTE)
    near_miss.run()


def test_every_warning_has_a_case():
    groups = rule_files(Monitoring())["ttft-warnings"]

    assert {rule["alert"] for group in groups for rule in group["rules"] if "alert" in rule} == {
        case.values[0] for case in CASES
    }
