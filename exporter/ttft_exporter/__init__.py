"""ttft-exporter. The `ttft` command is the public surface; no Python name is."""

__version__ = "0.1.0"
