"""GPUs, through NVML. pynvml is imported only where there is a driver."""
