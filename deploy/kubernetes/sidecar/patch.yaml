apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      initContainers:
        # It has no probe of any kind: one that failed would take the engine out of service.
        - name: ttft
          image: ttft-exporter
          restartPolicy: Always
          args: [serve, --config=/etc/ttft/config.yaml, --config.fallback]
          env:
            - {name: TTFT_ENGINE, value: "http://127.0.0.1:8000"}
            - {name: TTFT_GPUS, value: "false"}
          ports:
            - {name: ttft, containerPort: 10076}
          # Equal, so that a Guaranteed pod stays so and keeps its pinned CPUs.
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {cpu: 250m, memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: ttft-config, mountPath: /etc/ttft, readOnly: true}
      volumes:
        # Optional, so that the pod starts without it.
        - name: ttft-config
          configMap: {name: ttft-sidecar, optional: true}
