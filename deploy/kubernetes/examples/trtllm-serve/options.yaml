# For the default backend, PyTorch. trtllm-serve does not start on a key that it does not know.
# Without this there are no Prometheus metrics and no spans.
return_perf_metrics: true
# Load and KV cache figures.
enable_iter_perf_stats: true
otlp_traces_endpoint: http://127.0.0.1:4318/v1/traces
