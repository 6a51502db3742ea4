"""What only kube-state-metrics knows: a pod's start before its engine's, and what is wanted."""

from ttft_exporter import catalogue as c
from ttft_exporter.generate.rules import names as n
from ttft_exporter.generate.rules.promql import (
    SLOW_SECONDS,
    Group,
    Grouping,
    Rule,
    block,
    by,
    group,
    on,
    record,
)

SIDECAR_POD = "replica:ttft_sidecar_pod:info"
POD_ADDRESS = "replica:ttft_pod_address:info"
WATCHED_POD = "replica:ttft_watched_pod:info"
SERVING = "workload:ttft_engine_now:info"
AVAILABLE = "model:ttft_replicas_available:sum"

READ = "ready|stalled|sleeping"  # the states in which an engine itself has named its model
# kube-state-metrics has none of the user's own grouping labels, so only these are matched.
NAMESPACE = ("cluster", "namespace")
POD, WORKLOAD, ADDRESS = ((*NAMESPACE, label) for label in ("pod", "workload", "pod_ip"))
_IP_OF_TARGET = r"(?:.*/)?\[?([0-9a-f.:]+)\]?:[0-9]+(?:/.*)?"  # [name/]address:port[/path]


def groups(s: Grouping) -> list[Group]:
    return [group("kubernetes", SLOW_SECONDS, [*_pod_starts(s), *_watched(s), *_workloads(s)])]


def _pod_starts(s: Grouping) -> list[Rule]:
    def at(metric: str) -> str:
        return f"max {by(*POD)} ({metric})"

    def step(name: str, start: str, end: str, comment: str) -> Rule:
        seconds = f"{at(end)}\n- {at(start)} >= 0"
        if started in (start, end):
            seconds += f"\nunless {at('kube_pod_container_status_restarts_total')} > 0"
        query = f"{block(seconds)}\n* {on(*POD)} group_left ({extra}) {SIDECAR_POD}"
        return record(n.POD_START_STEP, query, comment, step=name)

    scheduled, initialized = (f"kube_pod_status_{x}_time" for x in ("scheduled", "initialized"))
    started = "kube_pod_container_state_started"
    extra = ", ".join(label for label in s.pool if label not in POD)
    return [
        record(
            SIDECAR_POD,
            f'topk {by(*POD)} (1, group {by(*POD, *s.pool)} ({n.REPLICA_STATE}{{pod!=""}}))',
            "1 for each pod with a sidecar. One of its models stands for it.",
        ),
        step("scheduling", "kube_pod_created", scheduled, "A pod's start: the wait for a node."),
        step("init", scheduled, initialized, "Then its init containers."),
        step(
            "image_pull",
            initialized,
            started,
            "Then the time until its last container ran. A restart moves that moment, so this "
            "step and the next are only known of a first start.",
        ),
        step(
            "engine",
            started,
            s.raw(c.READY_AT),
            "Then the time until the engine answered. A native sidecar's own figure would hold "
            "the image's pull too.",
        ),
    ]


def _watched(s: Grouping) -> list[Rule]:
    read = f'{n.REPLICA_STATE}{{pod="", state=~"{READ}"}}'
    addressed = f'label_replace(\n  {read},\n  "pod_ip", "$1", "target", `{_IP_OF_TARGET}`\n)'
    alone = f"{POD_ADDRESS} and {on(*ADDRESS)} count {by(*ADDRESS)} ({POD_ADDRESS}) == 1"
    joined = f"{addressed}\n* {on(*ADDRESS)} group_left (pod)\n({alone})"
    return [
        record(
            POD_ADDRESS,
            f'group {by(*ADDRESS, "pod")} (kube_pod_info{{pod_ip!=""}})\n'
            f'and {on(*NAMESPACE)} {n.REPLICA_STATE}{{pod=""}}\n'
            f'unless {on(*POD)} kube_pod_status_phase{{phase=~"Failed|Succeeded"}} == 1',
            "Each pod's address, in namespaces that have a watcher. A pod that has ended still "
            "shows its address, though another may have it now.",
        ),
        record(
            WATCHED_POD,
            f"group {by(*POD, *s.pool)} {block(joined)}",
            "The pod at each address where the watcher reads an engine. An address that several "
            "pods share, as on the host's network, names none.",
        ),
    ]


def _workloads(s: Grouping) -> list[Rule]:
    size = _of_workloads("kube_deployment_spec_replicas", "kube_statefulset_replicas")
    pods = f'{n.REPLICA_STATE}{{pod!="", model_name!=""}} or {WATCHED_POD}'
    served = f"({pods})\n* {on(*POD)} group_left (workload)\n{owners()}"
    last = f"{n.WORKLOAD} or {on(*WORKLOAD)} last_over_time({n.WORKLOAD}[1h])"
    before = f"({last})\nand {on(*WORKLOAD)} {block(size)}"
    return [
        record(
            SERVING,
            f"group {by(*WORKLOAD, *s.pool)} {block(served)}",
            "The Deployments and StatefulSets whose pods serve each model now. A ReplicaSet's "
            "name is its Deployment's and a hash.",
        ),
        record(
            n.WORKLOAD,
            f"{SERVING}\nor {on(*WORKLOAD)} {block(before)}",
            "The same, remembered while a workload has no pod, for as long as it exists. The hour "
            "spans a gap in Prometheus or in kube-state-metrics.",
        ),
        record(n.WANTED, _of_pools(s, size), "How many replicas a model's workloads ask for."),
    ]


def available(s: Grouping) -> Rule:
    """For the group of the alert that reads it, since a minute's delay would be too long."""
    ready = ("kube_deployment_status_replicas_available", "kube_statefulset_status_replicas_ready")
    comment = "How many replicas Kubernetes sends requests to. Absent without kube-state-metrics."
    return record(AVAILABLE, _of_pools(s, _of_workloads(*ready)), comment)


def _of_workloads(deployments: str, stateful_sets: str) -> str:
    return "\nor ".join(
        f'max {by(*WORKLOAD)} (label_replace({metric}, "workload", "$1", "{label}", "(.+)"))'
        for metric, label in ((deployments, "deployment"), (stateful_sets, "statefulset"))
    )


def _of_pools(s: Grouping, of_workloads: str) -> str:
    joined = f"{n.WORKLOAD}\n* {on(*WORKLOAD)} group_left () {block(of_workloads)}"
    return f"sum {by(*s.pool)} {block(joined)}"


def owners() -> str:
    """1 for each pod, with its `workload`."""
    named = "\nor ".join(
        f'label_replace(kube_pod_owner{{owner_kind="{kind}"}}, '
        f'"workload", "$1", "owner_name", "{name}")'
        for kind, name in (("ReplicaSet", "(.+)-[^-]+"), ("StatefulSet", "(.+)"))
    )
    return f"topk {by(*POD)} (1, group {by(*POD, 'workload')} {block(named)})"
