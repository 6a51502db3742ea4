"""Warnings about what a model runs on: starts, GPUs and the sidecar itself."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.alert import (
    DURATION,
    MODEL,
    PERCENT,
    REPLICA,
    SIDECAR,
    Alert,
    firing,
)
from ttft_exporter.generate.rules.kubernetes import POD, WORKLOAD, owners
from ttft_exporter.generate.rules.promql import Grouping, block, by, either, labelled, on, per

SLOW_START_SECONDS = 600
LOOPING_STARTS = 3
THROTTLED_SHARE = 0.5
_SIDECAR = on("job", "instance")


def platform_warnings(s: Grouping) -> list[Alert]:
    return [*_starts(s), *_gpus(s), *_sidecar(s)]


def _starts(s: Grouping) -> list[Alert]:
    timed, failed = (f"increase({s.raw(m)}[30m])" for m in (c.COLD_STARTS, c.FAILED_STARTS))
    requests = " or ".join(
        f'kube_pod_{kind}_resource_requests{{container=~"ttft.*"}}'
        for kind in ("container", "init_container")
    )
    gpus = 'kube_pod_container_resource_requests{resource=~".*(gpu|_mig_).*"}'
    ours = either(f"{owners()}\nand {on(*WORKLOAD)} {n.WORKLOAD}", f"group {by(*POD)} ({requests})")
    return [
        Alert(
            "TTFTColdStartSlow",
            f"time() - {s.raw(c.STARTING_SINCE)} > {SLOW_START_SECONDS}",
            "1m",
            "An engine has been starting for over ten minutes.",
            f"{REPLICA} has been starting for {DURATION}.",
            dashboard="ttft-cold-starts",
        ),
        Alert(
            "TTFTEngineCrashLooping",
            f"round({timed} + {failed} or {timed} or {failed}) >= {LOOPING_STARTS}",
            "1m",
            "An engine keeps restarting.",
            f"{REPLICA} has started {{{{ $value }}}} times in 30 minutes.",
            dashboard="ttft-cold-starts",
        ),
        Alert(
            "TTFTPodWaitingForGPU",
            f"group {by(*POD)} (kube_pod_status_unschedulable == 1)\n"
            f"and {on(*POD)} {gpus} > 0\n"
            f"and {on(*POD)} {block(ours)}",
            "10m",
            "An engine's pod asks for a GPU and fits on no node.",
            f"{SIDECAR} asks for a GPU and has not been scheduled for 10 minutes.",
            dashboard="ttft-cold-starts",
        ),
    ]


def _gpus(s: Grouping) -> list[Alert]:
    # A GPU with no target may be another tenant's, and each sidecar of its node repeats it.
    ours = 'target!=""'

    def rose(metric: c.Metric, label: str, value: str) -> str:
        series = s.raw(metric, ours, f'{label}="{value}"')
        return f"sum without ({label}) (increase({series}[1h])) > 0"

    errors = either(
        labelled(rose(c.GPU_ECC_ERRORS, "kind", "uncorrected"), problem="ecc"),
        labelled(rose(c.GPU_XID_ERRORS, "fault", "gpu"), problem="xid"),
    )
    slowed, watched = (f"rate({s.raw(m)}[10m])" for m in (c.GPU_SLOWED, c.GPU_WATCHED))
    return [
        Alert(
            "TTFTGPUThrottled",
            f"{per(slowed, watched)} >= {THROTTLED_SHARE}",
            "10m",
            "Throttling slows an engine's GPU for most of its busy time.",
            f"{MODEL}: a GPU of {REPLICA} is throttled for about {PERCENT} of its busy time.",
            dashboard="ttft-replica",
        ),
        Alert(
            "TTFTGPUErrors",
            errors,
            "0s",
            "An engine's GPU has reported a hardware error.",
            "{{ $labels.gpu }} of "
            + REPLICA
            + ' had {{ if eq $labels.problem "ecc" }}an uncorrected '
            "ECC error{{ else }}an XID error{{ end }} in the last hour. The sidecar's log says "
            "what each XID calls for.",
            dashboard="ttft-replica",
        ),
    ]


def _sidecar(s: Grouping) -> list[Alert]:
    nvml, build, source_down = s.raw(c.NVML_UP), s.raw(c.BUILD_INFO), "TTFTSourceDown"
    known = firing(source_down, 'source="nvml"')
    # NVML is down on every machine without a driver, so only its loss counts.
    lost = f"{nvml} == 0\nand {_SIDECAR} (max_over_time({nvml}[30m]) == 1 or {known})"
    one_gpu = s.raw(c.GPU_UP, 'target!=""') + f" == 0 unless {_SIDECAR} {nvml} == 0"
    # A Service that is scaled to zero has no address.
    look_up = s.raw(c.SOURCE_UP, 'source="dns"')
    at_zero = f"{look_up} and {on(*s.place)} {n.WANTED} == 0"
    sources = either(
        f"{s.raw(c.SOURCE_UP)} == 0\nunless ({at_zero})",
        labelled(block(lost), source="nvml"),
        labelled(one_gpu, source="gpu"),
    )
    unread = f'{n.REPLICA_STATE}{{state=~"unreadable|down"}}'
    was_ours = f"present_over_time({build}[15m]) or {firing('TTFTSidecarDown')}"
    # Each failed scrape starts an alert's `for` anew, so regular ones can keep it from firing.
    up = s.raw("up")
    failing = f"{up} == 0 or ({up} and changes({up}[10m]) >= 6)"
    return [
        Alert(
            "TTFTSidecarBlind",
            f"group without (state, engine) ({unread})",
            "10m",
            "A sidecar cannot read its engine.",
            f"{MODEL}: {REPLICA} is down or gives no usable metrics, so its TTFT is not known.",
            dashboard="ttft-replica",
        ),
        Alert(
            source_down,
            sources,
            "10m",
            "One of a sidecar's optional sources has stopped.",
            f"The sidecar at {SIDECAR} cannot read {{{{ or $labels.gpu $labels.source }}}}.",
            dashboard="ttft-replica",
        ),
        Alert(
            "TTFTSidecarMisconfigured",
            f"{s.raw(c.CONFIG_OK)} == 0",
            "5m",
            "A sidecar has refused its config file.",
            f"The sidecar at {SIDECAR} runs on its last good config or on the defaults.",
            dashboard="ttft-fleet",
        ),
        Alert(
            "TTFTSidecarDown",
            f"({failing})\nand {_SIDECAR} ({was_ours})",
            "5m",
            "A sidecar cannot be scraped.",
            f"The sidecar at {SIDECAR} cannot be scraped, or its scrapes keep failing, so its "
            "engine can fail without an alert.",
            dashboard="ttft-fleet",
        ),
        Alert(
            "TTFTMetricsAbsent",
            f"absent({build})\nunless on () sum({n.WANTED}) == 0",
            "15m",
            "No sidecar is being scraped.",
            "Prometheus has no metrics from any sidecar, so no TTFT alert can fire.",
            dashboard="ttft-fleet",
        ),
    ]
