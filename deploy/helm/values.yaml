image:
  # Required: where you pushed the image built from deploy/Dockerfile.
  repository: ""
  # By default, the chart's appVersion. "TAG@sha256:..." pins a digest.
  tag: ""
  # Names of Secrets to pull it with.
  pullSecrets: []

# The engines' pods. None is changed or restarted.
engines: []
#  - name: llama
#    selector: {app: llama}  # the pods' labels
#    port: 8000              # the default
#    namespace: inference    # by default, the release's
#    sidecar: false          # true: scrape the pods' sidecars instead of watching from outside
#    scheme: http            # or https
#    path: ""                # of the metrics endpoint, if it is not found by itself
#    config: {}              # more keys of this engine's config, such as model or serving_role

# As in the config file; by default 2 s for 95% of requests. A change restarts nothing.
budgets: []
#  - {name: chat, ttft: 2s, target: 95%, page_at: 20%, phases: {queue: 500ms}}

# Who is told. Without `page`, this chart pages nobody. Each is a receiver of the operator's
# AlertmanagerConfig, less its name. A Secret that one names must exist in the release's namespace
# and in every engine's.
receivers:
  # For the paging alerts, such as {pagerdutyConfigs: [{routingKey: {name: pagerduty, key: key}}]}.
  page: {}
  # For warnings, such as {slackConfigs: [{apiURL: {name: slack, key: url}}]}.
  # Without it, they are left to your Alertmanager's own routes.
  ticket: {}

# As in the config file. With any, a prober runs in the release's namespace. Probes are real requests.
# Where engines are in several namespaces, give a probe its engine's `namespace`, and it runs there.
# This goes into a ConfigMap: keep a key in a Secret, listed under `secrets`, and out of the URL.
probes: []
#  - {name: public, url: "https://llm.example.com/v1", api_key_file: /etc/ttft-secrets/llm-key/key}

# kube-prometheus-stack takes only objects labelled with the name of its own Helm release.
# These go on the PodMonitors, PrometheusRules and AlertmanagerConfigs.
prometheusLabels:
  release: kube-prometheus-stack

podMonitor:
  # On by default; needs the Prometheus operator's CRDs.
  enabled: true
  # Time between scrapes.
  interval: 15s
  # More endpoint fields for the watcher and the prober, such as scheme, tlsConfig and basicAuth.
  endpoint: {}
  # The same for sidecars.
  sidecarEndpoint: {}

rules:
  # On by default; needs the operator's CRDs. They cover the whole cluster, so turn them off in a second release.
  enabled: true

dashboards:
  # On by default, as ConfigMaps. Turn them off in a second release.
  enabled: true
  # The labels that Grafana's dashboard loader looks for.
  labels:
    grafana_dashboard: "1"
  # Such as {grafana_folder: LLM}.
  annotations: {}

networkPolicy:
  # Off by default. It restricts the watcher and the prober, never an engine's pod.
  enabled: false
  # Who may reach /metrics and the status page.
  from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# The rest applies to the watcher and the prober.

# Names of Secrets, each mounted at /etc/ttft-secrets/NAME where it exists.
secrets: []
# For TLS and authentication, such as /etc/ttft-secrets/ttft-web/web.yml.
webConfigFile: ""
# More variables, in Kubernetes' form, such as {name: TTFT_LOG_FORMAT, value: json}.
env: []
# Each replica that is watched costs memory and CPU; raise these for a large fleet.
resources:
  requests: {cpu: 50m, memory: 96Mi}
  limits: {memory: 512Mi}
# As in a pod. They need no GPU node.
nodeSelector: {}
# As in a pod.
tolerations: []
# Such as a service mesh's.
podAnnotations: {}
