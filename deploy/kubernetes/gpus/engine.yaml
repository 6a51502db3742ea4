# Only the engine's container knows which GPUs it was given, so it writes them down. That is done
# in the background, where a hung driver holds nothing up.
- {op: add, path: /spec/template/spec/containers/0/command/0, value: bash}
- {op: add, path: /spec/template/spec/containers/0/command/1, value: -c}
- op: add
  path: /spec/template/spec/containers/0/command/2
  value: |
    (umask 022; nvidia-smi -L > /ttft/gpus.new && mv /ttft/gpus.new /ttft/gpus) &
    exec "$@"
- {op: add, path: /spec/template/spec/containers/0/command/3, value: --}
