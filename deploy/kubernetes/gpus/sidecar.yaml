apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      initContainers:
        # A request for nvidia.com/gpu would take another GPU, not share the engine's.
        - name: ttft
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            - {name: TTFT_GPUS, value: "true"}
            - {name: TTFT_ENGINE_GPUS_FILE, value: /ttft/gpus}
