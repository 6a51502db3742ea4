# Scales the vLLM example on time spent waiting, which rises at once and counts the clients that
# give up. Set the address, the namespace, the model and both thresholds.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: vllm
spec:
  scaleTargetRef: {name: vllm}
  # With no replica, no engine reports a wait, so this signal cannot wake a service.
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # The queue lasts while a replica loads; make the period longer than a cold start.
        scaleUp:
          policies: [{type: Pods, value: 2, periodSeconds: 180}]
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    # Seconds waited per second, for each replica. A replica that takes 4 requests a second and
    # may queue each for 0.5 s gets a threshold of 2.
    - type: prometheus
      name: waiting
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: >-
          sum(rate(ttft_waiting_seconds_total{namespace="inference",
          model_name="Qwen/Qwen2.5-0.5B-Instruct", serving_role="both"}[1m]))
        threshold: "2"
        ignoreNullValues: "false" # no data is an error, not an empty queue
    # Once there are enough replicas nobody waits. This keeps them while they are busy.
    - type: prometheus
      name: running
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        query: >-
          sum(avg_over_time(ttft_requests_running{namespace="inference",
          model_name="Qwen/Qwen2.5-0.5B-Instruct", serving_role="both"}[1m]))
        threshold: "32"
        ignoreNullValues: "false"
