"""The probe against vLLM's own server: straight, and through a real nginx."""

import json

import pytest

from benchmarks.probe import AROUND, HELD
from tests.rig.server import MODEL
from tests.support.nginx import nginx_before
from tests.support.servers import ttft

pytestmark = pytest.mark.vllm

STEP_SECONDS = 0.02  # of the rig's worker


def probed(*arguments, **options):
    result = ttft("probe", *arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def through_nginx(rig, folder, **path):
    """The quickest of three probes, since the machine's other work can only add time."""
    with nginx_before(int(rig.vllm.url.rpartition(":")[2]), folder, **AROUND | path) as front:
        report = probed(front.url, "--direct", rig.vllm.url, "--count", 3, env=front.env)
    quickest = min(report["probes"], key=lambda request: request["ttft"])
    print(f"\n{path}: { ({p: round(s * 1000, 1) for p, s in quickest['phases'].items()}) }")
    return quickest


def test_delays_around_vllm_land_in_their_phases(rig, tmp_path):
    request = through_nginx(rig, tmp_path)

    assert (request["engine_timing"], request["buffered"]) == ("metrics", False)
    assert {phase: request["phases"][phase] for phase in AROUND} == pytest.approx(AROUND, abs=0.03)
    assert request["phases"]["prefill"] >= STEP_SECONDS


def test_nginx_holding_vllms_stream_is_delivery(rig, tmp_path):
    request = through_nginx(rig, tmp_path, **HELD)

    assert request["buffered"]
    assert request["phases"]["delivery"] == pytest.approx(15 * STEP_SECONDS, abs=0.05)


def test_vllms_prefix_cache_shows_in_the_comparison(rig):
    report = probed(rig.vllm.url, "--direct", rig.vllm.url, "--compare-cache")
    uncached, cached = (report["cache_comparison"][kind] for kind in ("uncached", "cached"))
    print(
        f"\nprefill {uncached['phases']['prefill']:.3f} s, then {cached['phases']['prefill']:.3f} s"
    )

    assert report["models"][0]["model"] == MODEL
    assert "gateway" not in report["models"][0]["phases"]
    assert uncached["cached_tokens"] < 100 < 1200 < cached["cached_tokens"]
    assert cached["phases"]["prefill"] < uncached["phases"]["prefill"] / 2
