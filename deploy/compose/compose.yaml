# The sidecar beside your own engine, with Prometheus, Alertmanager and Grafana.
# Add `-f demo.yaml` for a simulated engine. Every port is on loopback only.
name: ttft
services:
  ttft:
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    # A folder is mounted, not the file, so that an edit is seen and restarts nothing.
    command: [serve, --config=/etc/ttft/config.yaml, --no-gpus]
    environment:
      TTFT_ENGINE: ${TTFT_ENGINE:-http://host.docker.internal:8000}
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes: ["./ttft:/etc/ttft:ro"]
    ports: ["127.0.0.1:10076:10076"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d # the error budget looks back 28 days
      - --enable-feature=exemplar-storage
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../../alerts:/etc/prometheus/alerts:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    volumes:
      - ../../alerts:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    ports: ["127.0.0.1:9093:9093"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on this machine may look; there is no administrator with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ttft-budget.json
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/ttft.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/ttft.yml:ro
      - ../../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  prometheus:
  alertmanager:
