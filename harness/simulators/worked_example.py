"""The delays that are put around and into the engine, for the probe to find."""

from harness.real.nginx import BUFFERING

AROUND = {"network": 0.02, "gateway": 0.1, "delivery": 0.15}
ENGINE = {"queue": 0.5, "prefill": 1.2}
TRUTH = {**AROUND, **ENGINE, "cold_start": 0}
HELD = {"directives": BUFFERING, "delivery": 0}
