"""The running sidecar: threads that poll and receive, and a server that only reads."""
