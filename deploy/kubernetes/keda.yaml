# Scales the vLLM example on the replicas that its load needs. Load the recording rules first, and
# set the address, the namespace, the model, and the two figures marked SET.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef: {name: vllm}
  # With no replica, nothing counts the requests that arrive, so this cannot wake a service.
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # A queue lasts while a replica loads; make the period longer than a cold start.
        scaleUp:
          policies: [{type: Pods, value: 2, periodSeconds: 180}]
        scaleDown: {stabilizationWindowSeconds: 600}
  # The trigger that asks for more replicas wins. With no data a trigger fails, and then nothing is
  # scaled down.
  triggers:
    # Until the sidecars have an estimate of capacity, or 30 minutes after their last, it goes by
    # running requests instead. SET 32 to the number that one replica runs with ease.
    - type: prometheus
      name: needed
      metricType: AverageValue # so the query's value is the number of replicas
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: >-
          sum(model:ttft_replicas_needed:sum{namespace="inference",
          model_name="Qwen/Qwen2.5-0.5B-Instruct", serving_role="both"})
          or ceil(sum(avg_over_time(ttft_requests_running{namespace="inference",
          model_name="Qwen/Qwen2.5-0.5B-Instruct", serving_role="both"}[2m])) / 32)
        threshold: "1"
        ignoreNullValues: "false"
    # A queue adds replicas even if the estimate is wrong. This is seconds waited per second, for
    # each replica. SET 2 for one that takes 4 requests a second and may queue each for 0.5 s.
    - type: prometheus
      name: waiting
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: >-
          sum(rate(ttft_waiting_seconds_total{namespace="inference",
          model_name="Qwen/Qwen2.5-0.5B-Instruct", serving_role="both"}[2m]))
        threshold: "2"
        ignoreNullValues: "false"
