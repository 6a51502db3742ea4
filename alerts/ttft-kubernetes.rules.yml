# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-kubernetes
  interval: 60s
  rules:
  # 1 for each pod with a sidecar. One of its models stands for it.
  - record: replica:ttft_sidecar_pod:info
    expr: topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, model_name, serving_role) (replica:ttft_engine_state:info{pod!=""}))
  # A pod's start: the wait for a node.
  - record: replica:ttft_pod_start_step_seconds:max
    expr: |-
      (
        max by (cluster, namespace, pod) (kube_pod_status_scheduled_time)
        - max by (cluster, namespace, pod) (kube_pod_created) >= 0
      )
      * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
    labels:
      step: scheduling
  # Then its init containers.
  - record: replica:ttft_pod_start_step_seconds:max
    expr: |-
      (
        max by (cluster, namespace, pod) (kube_pod_status_initialized_time)
        - max by (cluster, namespace, pod) (kube_pod_status_scheduled_time) >= 0
      )
      * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
    labels:
      step: init
  # Then the time until its last container ran. A restart moves that moment, so this step and the
  # next are only known of a first start.
  - record: replica:ttft_pod_start_step_seconds:max
    expr: |-
      (
        max by (cluster, namespace, pod) (kube_pod_container_state_started)
        - max by (cluster, namespace, pod) (kube_pod_status_initialized_time) >= 0
        unless max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0
      )
      * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
    labels:
      step: image_pull
  # Then the time until the engine answered. A native sidecar's own figure would hold the image's
  # pull too.
  - record: replica:ttft_pod_start_step_seconds:max
    expr: |-
      (
        max by (cluster, namespace, pod) (ttft_engine_ready_timestamp_seconds)
        - max by (cluster, namespace, pod) (kube_pod_container_state_started) >= 0
        unless max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0
      )
      * on (cluster, namespace, pod) group_left (model_name, serving_role) replica:ttft_sidecar_pod:info
    labels:
      step: engine
  # Each pod's address, in namespaces that have a watcher. A pod that has ended still shows its
  # address, though another may have it now.
  - record: replica:ttft_pod_address:info
    expr: |-
      group by (cluster, namespace, pod_ip, pod) (kube_pod_info{pod_ip!=""})
      and on (cluster, namespace) replica:ttft_engine_state:info{pod=""}
      unless on (cluster, namespace, pod) kube_pod_status_phase{phase=~"Failed|Succeeded"} == 1
  # The pod at each address where the watcher reads an engine. An address that several pods share,
  # as on the host's network, names none.
  - record: replica:ttft_watched_pod:info
    expr: |-
      group by (cluster, namespace, pod, model_name, serving_role) (
        label_replace(
          replica:ttft_engine_state:info{pod="", state=~"ready|stalled|sleeping"},
          "pod_ip", "$1", "target", `(?:.*/)?\[?([0-9a-f.:]+)\]?:[0-9]+(?:/.*)?`
        )
        * on (cluster, namespace, pod_ip) group_left (pod)
        (replica:ttft_pod_address:info and on (cluster, namespace, pod_ip) count by (cluster, namespace, pod_ip) (replica:ttft_pod_address:info) == 1)
      )
  # The Deployments and StatefulSets whose pods serve each model now. A ReplicaSet's name is its
  # Deployment's and a hash.
  - record: workload:ttft_engine_now:info
    expr: |-
      group by (cluster, namespace, workload, model_name, serving_role) (
        (replica:ttft_engine_state:info{pod!="", model_name!=""} or replica:ttft_watched_pod:info)
        * on (cluster, namespace, pod) group_left (workload)
        topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, workload) (
          label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+)-[^-]+")
          or label_replace(kube_pod_owner{owner_kind="StatefulSet"}, "workload", "$1", "owner_name", "(.+)")
        ))
      )
  # The same, remembered while a workload has no pod, for as long as it exists. The hour spans a gap
  # in Prometheus or in kube-state-metrics.
  - record: workload:ttft_engine:info
    expr: |-
      workload:ttft_engine_now:info
      or on (cluster, namespace, workload) (
        (workload:ttft_engine:info or on (cluster, namespace, workload) last_over_time(workload:ttft_engine:info[1h]))
        and on (cluster, namespace, workload) (
          max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)"))
          or max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)"))
        )
      )
  # How many replicas a model's workloads ask for.
  - record: model:ttft_replicas_wanted:sum
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        workload:ttft_engine:info
        * on (cluster, namespace, workload) group_left () (
          max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)"))
          or max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)"))
        )
      )
