"""What the tests and the benchmarks share: simulators, real programs and the real-vLLM rig."""
