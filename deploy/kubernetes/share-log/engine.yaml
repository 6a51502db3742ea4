# Standard error joins the output. If the engine dies just as it prints, tee may lose those lines.
# Puts `bash -c SCRIPT --` before the engine's command. By `exec`, the engine is still process 1,
# with its own signals and exit code. At 16 MiB, or on a full disk, tee gives up on the file and
# goes on feeding `kubectl logs`.
- {op: add, path: /spec/template/spec/containers/0/command/0, value: bash}
- {op: add, path: /spec/template/spec/containers/0/command/1, value: -c}
- op: add
  path: /spec/template/spec/containers/0/command/2
  value: |
    exec > >(trap '' HUP INT TERM XFSZ; ulimit -f 16384; umask 022; exec tee /ttft/engine.log) 2>&1
    exec "$@"
- {op: add, path: /spec/template/spec/containers/0/command/3, value: --}
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: {name: ttft-shared, mountPath: /ttft}
