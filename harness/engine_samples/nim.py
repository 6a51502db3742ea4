from harness.engine_samples import REAL, Sample

SAMPLES = [
    Sample(
        "NIM 1.0",
        "capture",
        REAL / "nim" / "1.0.0-llama-3.1-8b.prom",
        "nim",
        5,
        {"unattributed": 0.61198425 / 5},
        per_token=1.85685587 / 169,
    )
]
