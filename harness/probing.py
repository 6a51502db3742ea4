"""Runs `ttft probe` as a user does."""

import json

from harness.real.servers import ttft


def probed(*arguments, **options):
    result = ttft("probe", *arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def probed_until_each_has(injected, *arguments, **options):
    """A busy machine adds delays of its own, so each phase need only hold what was put in it.

    The phases add up, so time that went to a wrong one is missing from the right one.
    benchmarks/probe.py bounds them from above too.
    """
    for _ in range(6):
        report = probed(*arguments, **options)
        phases = report["models"][0]["phases"]
        short = [p for p, s in injected.items() if phases.get(p, -1) < s - max(0.01, 0.05 * s)]
        if not short:
            break
    assert not short, phases
    return report
