"""From tallies to the sidecar's metrics, and back from a sidecar or from Prometheus."""
