"""What trtllm-serve gives beside its Prometheus page: request records and iteration statistics."""
