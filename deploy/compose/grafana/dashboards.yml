apiVersion: 1
providers:
  - name: ttft
    folder: TTFT
    type: file
    options: {path: /etc/grafana/dashboards}
