# Made by `ttft generate`; changes here are lost when it runs again.
groups:
- name: ttft-kubernetes
  interval: 60s
  rules:
  - record: replica:ttft_pod_start_step_seconds:max
    expr: |-
      (
        (
          (label_replace(max by (cluster, namespace, pod) (kube_pod_status_scheduled_time) - max by (cluster, namespace, pod) (kube_pod_created) >= 0, "step", "scheduling", "", ""))
          or
          (label_replace(max by (cluster, namespace, pod) (kube_pod_status_initialized_time) - max by (cluster, namespace, pod) (kube_pod_status_scheduled_time) >= 0, "step", "init", "", ""))
          or
          (label_replace(max by (cluster, namespace, pod) (kube_pod_container_state_started) - max by (cluster, namespace, pod) (kube_pod_status_initialized_time) >= 0, "step", "image_pull", "", ""))
          or
          (label_replace(max by (cluster, namespace, pod) (ttft_engine_ready_timestamp_seconds) - max by (cluster, namespace, pod) (kube_pod_container_state_started) >= 0, "step", "engine", "", ""))
        )
        unless on (cluster, namespace, pod, step) (
          (label_replace(max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0, "step", "image_pull", "", ""))
          or
          (label_replace(max by (cluster, namespace, pod) (kube_pod_container_status_restarts_total) > 0, "step", "engine", "", ""))
        )
      )
      * on (cluster, namespace, pod) group_left (model_name, serving_role)
      topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, model_name, serving_role) (replica:ttft_engine_state:info))
  - record: workload:ttft_engine:info
    expr: |-
      group by (cluster, namespace, workload, model_name, serving_role) (
        replica:ttft_engine_state:info{model_name!=""}
        * on (cluster, namespace, pod) group_left (workload)
        topk by (cluster, namespace, pod) (1, group by (cluster, namespace, pod, workload) (
          (label_replace(kube_pod_owner{owner_kind="ReplicaSet"}, "workload", "$1", "owner_name", "(.+)-[^-]+"))
          or
          (label_replace(kube_pod_owner{owner_kind="StatefulSet"}, "workload", "$1", "owner_name", "(.+)"))
        ))
      )
      or on (cluster, namespace, workload) (
        last_over_time(workload:ttft_engine:info[1h]) and on (cluster, namespace, workload) (
          (max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)")))
          or
          (max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)")))
        )
      )
  - record: model:ttft_replicas_wanted:sum
    expr: |-
      sum by (cluster, namespace, model_name, serving_role) (
        workload:ttft_engine:info
        * on (cluster, namespace, workload) group_left ()
        (
          (max by (cluster, namespace, workload) (label_replace(kube_deployment_spec_replicas, "workload", "$1", "deployment", "(.+)")))
          or
          (max by (cluster, namespace, workload) (label_replace(kube_statefulset_replicas, "workload", "$1", "statefulset", "(.+)")))
        )
      )
