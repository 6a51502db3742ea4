apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      initContainers:
        - name: ttft
          env:
            - {name: TTFT_ENGINE_LOG, value: /ttft/engine.log}
          volumeMounts:
            - {name: ttft-shared, mountPath: /ttft, readOnly: true}
      volumes:
        # No sizeLimit: passing one evicts the pod.
        - name: ttft-shared
          emptyDir: {}
