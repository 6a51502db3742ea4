apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefill
  labels: {ttft-exporter: sidecar}
spec:
  selector:
    matchLabels: {app: prefill}
  template:
    metadata:
      labels: {app: prefill}
    spec:
      enableServiceLinks: false
      initContainers:
        - name: ttft # the components fill in the rest
          env:
            - {name: TTFT_ENGINE_SERVING_ROLE, value: prefill}
      containers:
        - name: engine
          image: vllm/vllm-openai:v0.35.0
          command: [vllm, serve]
          args:
            - Qwen/Qwen2.5-0.5B-Instruct
            - '--kv-transfer-config={"kv_connector": "NixlConnector", "kv_role": "kv_producer"}'
          env:
            - name: VLLM_NIXL_SIDE_CHANNEL_HOST
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shm
          emptyDir: {medium: Memory}
