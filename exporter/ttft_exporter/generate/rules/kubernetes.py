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
    either,
    group,
    labelled,
    on,
    record,
)

# It has none of the user's own grouping labels, so only these are matched.
POD = ("cluster", "namespace", "pod")
WORKLOAD = ("cluster", "namespace", "workload")


def groups(s: Grouping) -> list[Group]:
    return [group("kubernetes", SLOW_SECONDS, pod_starts(s) + workloads(s))]


def pod_starts(s: Grouping) -> list[Rule]:
    """The steps follow each other from the pod's creation to the engine's first answer.

    A native sidecar runs while the engine's image is pulled, so a start that it timed from its own
    first poll holds the pull. `engine` is therefore timed from the container's start instead.
    """

    def at(metric: str) -> str:
        return f"max {by(*POD)} ({metric})"

    started = at("kube_pod_container_state_started")
    steps = {
        "scheduling": (at("kube_pod_created"), at("kube_pod_status_scheduled_time")),
        "init": (at("kube_pod_status_scheduled_time"), at("kube_pod_status_initialized_time")),
        "image_pull": (at("kube_pod_status_initialized_time"), started),
        "engine": (started, at(s.raw(c.READY_AT))),
    }
    seconds = either(
        *(labelled(f"{end} - {start} >= 0", step=x) for x, (start, end) in steps.items())
    )
    # A restart moves a container's start time.
    restarted = f"{at('kube_pod_container_status_restarts_total')} > 0"
    first_start = f"unless {on(*POD, 'step')} " + block(
        either(*(labelled(restarted, step=step) for step in ("image_pull", "engine")))
    )
    known = f"{block(seconds)}\n{first_start}"
    # One of a pod's models stands for it.
    ours = f"topk {by(*POD)} (1, group {by(*POD, *s.pool)} ({n.REPLICA_STATE}))"
    extra = ", ".join(label for label in s.pool if label not in POD)
    return [record(n.POD_START_STEP, f"{block(known)}\n* {on(*POD)} group_left ({extra})\n{ours}")]


def workloads(s: Grouping) -> list[Rule]:
    """A Deployment or StatefulSet is remembered as a model's while it has no pod to say so."""
    size = _of_workloads("kube_deployment_spec_replicas", "kube_statefulset_replicas")
    served = f'{n.REPLICA_STATE}{{model_name!=""}}\n* {on(*POD)} group_left (workload)\n{owners()}'
    now = f"group {by(*WORKLOAD, *s.pool)} {block(served)}"
    before = f"last_over_time({n.WORKLOAD}[1h]) and {on(*WORKLOAD)} {block(size)}"
    return [
        record(n.WORKLOAD, f"{now}\nor {on(*WORKLOAD)} {block(before)}"),
        record(n.WANTED, _of_pools(s, size)),
    ]


def available(s: Grouping) -> str:
    """The replicas that Kubernetes sends requests to."""
    ready = ("kube_deployment_status_replicas_available", "kube_statefulset_status_replicas_ready")
    return _of_pools(s, _of_workloads(*ready))


def _of_workloads(deployments: str, stateful_sets: str) -> str:
    return either(
        *(
            f'max {by(*WORKLOAD)} (label_replace({metric}, "workload", "$1", "{label}", "(.+)"))'
            for metric, label in ((deployments, "deployment"), (stateful_sets, "statefulset"))
        )
    )


def _of_pools(s: Grouping, of_workloads: str) -> str:
    joined = f"{n.WORKLOAD}\n* {on(*WORKLOAD)} group_left ()\n{block(of_workloads)}"
    return f"sum {by(*s.pool)} {block(joined)}"


def owners() -> str:
    """1 for each pod, with its `workload`. A ReplicaSet's name is its Deployment's and a hash."""
    named = either(
        *(
            f'label_replace(kube_pod_owner{{owner_kind="{kind}"}}, '
            f'"workload", "$1", "owner_name", "{name}")'
            for kind, name in (("ReplicaSet", "(.+)-[^-]+"), ("StatefulSet", "(.+)"))
        )
    )
    return f"topk {by(*POD)} (1, group {by(*POD, 'workload')} {block(named)})"
