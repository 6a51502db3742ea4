apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
  labels: {ttft-exporter: sidecar}
spec:
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      # A Service called vllm would set VLLM_PORT, which vLLM reads as its own setting.
      enableServiceLinks: false
      containers:
        - name: engine
          image: vllm/vllm-openai:v0.35.0
          command: [vllm, serve]
          args:
            - Qwen/Qwen2.5-0.5B-Instruct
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
