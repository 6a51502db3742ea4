"""The probe against vLLM's own server: straight, and through a real nginx."""

import pytest

from harness.probing import probed, probed_until_each_has
from harness.real.nginx import nginx_before
from harness.rig.server import MODEL
from harness.simulators.worked_example import AROUND, HELD

pytestmark = pytest.mark.vllm

STEP_SECONDS = 0.018  # a quick one of the rig's steps, which vary around 20 ms


def through_nginx(rig, folder, injected, **path):
    with nginx_before(int(rig.vllm.url.rpartition(":")[2]), folder, **AROUND | path) as front:
        report = probed_until_each_has(injected, front.url, "--direct", rig.vllm.url, env=front.env)
    (request,) = report["probes"]
    print(f"\n{path}: { ({p: round(s * 1000, 1) for p, s in request['phases'].items()}) }")
    return request


def test_delays_around_vllm_land_in_their_phases(rig, tmp_path):
    request = through_nginx(rig, tmp_path, AROUND | {"prefill": STEP_SECONDS})

    assert (request["engine_timing"], request["buffered"]) == ("metrics", False)


def test_nginx_holding_vllms_stream_is_delivery(rig, tmp_path):
    request = through_nginx(rig, tmp_path, AROUND | {"delivery": 15 * STEP_SECONDS}, **HELD)

    assert request["buffered"]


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
