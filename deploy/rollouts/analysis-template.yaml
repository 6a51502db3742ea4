# Stops an Argo Rollout whose canary is slower than its stable pods. Set the image and the address,
# and add this step to the Rollout after a `setWeight`:
#
#   - analysis:
#       templates: [{templateName: ttft-compare}]
#       args:
#         - {name: namespace, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
#         - {name: stable-hash, valueFrom: {podTemplateHashValue: Stable}}
#         - {name: canary-hash, valueFrom: {podTemplateHashValue: Latest}}
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: ttft-compare
spec:
  args:
    - {name: prometheus, value: "http://prometheus-operated.monitoring.svc:9090"}
    - {name: tolerance, value: "10%"}
    - name: namespace
    - name: stable-hash
    - name: canary-hash
  metrics:
    - name: ttft-compare
      # Longer than --from, which leaves out the canary's warm-up.
      initialDelay: 17m
      provider:
        job:
          spec:
            # Exit 3, worse, fails at once. Exit 1, undecided or no answer from Prometheus, is
            # tried again for about five minutes, and then fails too.
            backoffLimit: 5
            podFailurePolicy:
              rules:
                - action: FailJob
                  onExitCodes: {operator: In, values: [2, 3]}
            template:
              spec:
                restartPolicy: Never
                automountServiceAccountToken: false
                containers:
                  - name: ttft
                    image: ttft-exporter
                    args:
                      - compare
                      # A Rollout's pods have their template's hash in their names.
                      - pod=~".*-{{args.stable-hash}}-.*"
                      - pod=~".*-{{args.canary-hash}}-.*"
                      - --prometheus={{args.prometheus}}
                      - --selector=namespace="{{args.namespace}}"
                      - --from=15m
                      - --tolerance={{args.tolerance}}
                      - --fail-if-worse
                    resources:
                      requests: {cpu: 250m, memory: 256Mi}
                      limits: {memory: 512Mi}
                    securityContext:
                      runAsNonRoot: true
                      runAsUser: 65532
                      allowPrivilegeEscalation: false
                      readOnlyRootFilesystem: true
                      capabilities: {drop: [ALL]}
                      seccompProfile: {type: RuntimeDefault}
