"""What trtllm-serve gives beside Prometheus metrics: request records and iteration statistics."""
