apiVersion: apps/v1
kind: Deployment
metadata:
  name: trtllm
  labels: {ttft-exporter: sidecar}
spec:
  selector:
    matchLabels: {app: trtllm}
  template:
    metadata:
      labels: {app: trtllm}
    spec:
      containers:
        - name: engine
          image: tensorrt-llm # set it to NVIDIA's release image, 1.2.1 or later
          command: [trtllm-serve]
          args:
            - Qwen/Qwen2.5-0.5B-Instruct
            - --host=0.0.0.0
            - --extra_llm_api_options=/etc/trtllm/options.yaml
          env:
            - {name: OTEL_EXPORTER_OTLP_TRACES_PROTOCOL, value: http/protobuf}
          ports:
            - {name: http, containerPort: 8000}
          readinessProbe:
            httpGet: {path: /health, port: http}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
            - {name: options, mountPath: /etc/trtllm}
      volumes:
        - name: shm
          emptyDir: {medium: Memory}
        - name: options
          configMap: {name: trtllm-options}
