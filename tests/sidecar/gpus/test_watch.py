"""What the sidecar reads of GPUs, through the real pynvml and a stand-in for NVIDIA's library."""

import csv
import json
import re
import shutil
import signal
import subprocess
import threading
import time
from types import SimpleNamespace

import pytest
import yaml

from harness.paths import ROOT
from harness.real.processes import get, wait_for
from harness.real.programs import prometheus_program
from harness.real.servers import send
from harness.simulators import nvml as n
from harness.simulators.nvml import NVML, StandIn, uuid
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.config import Config
from ttft_exporter.series.families import Families
from ttft_exporter.sidecar.gpus import watch as gpu_watch
from ttft_exporter.sidecar.monitor import SidecarMonitor
from ttft_exporter.sources.gpu.readings import Gauge, Gpu, GpuIdentity, Snapshot
from ttft_exporter.sources.gpu.xids import remedy_for

GIB = 1 << 30
TEMPERATURE = "temperature_celsius"
NO_XIDS = {f"xid_errors_total {fault}": 0 for fault in ("gpu", "application", "none")}
WHOLE_GPU = {
    "up": 1,
    "info": 1,
    "utilization_ratio": 0.87,
    "memory_used_bytes": 70 * GIB,
    "memory_total_bytes": 80 * GIB,
    "power_watts": 312.5,
    "power_limit_watts": 700,
    "temperature_celsius": 61,
    "sm_clock_hertz": 1905e6,
    "sm_clock_max_hertz": 1980e6,
    "pcie_link_width": 8,
    "pcie_link_width_max": 16,
    "pcie_link_generation": 4,
    "pcie_link_generation_max": 5,
    # The stand-in gives each duration field as many seconds as its id.
    "throttled_seconds_total power_cap": 74,
    "throttled_seconds_total sync_boost": 76,
    "throttled_seconds_total sw_thermal": 269,
    "throttled_seconds_total hw_thermal": 270,
    "throttled_seconds_total power_brake": 271,
    "ecc_errors_total corrected": 12,
    "ecc_errors_total uncorrected": 1,
    **NO_XIDS,
}


def series_of(seen, device):
    def key(sample):
        extra = (sample.labels.get(label) for label in ("reason", "kind", "fault"))
        return " ".join(filter(None, [sample.name.removeprefix("ttft_gpu_"), *extra]))

    return {key(s): s.value for s in seen.samples if s.labels.get("gpu") == uuid(device)}


def without(*starts):
    return {key: value for key, value in WHOLE_GPU.items() if not key.startswith(starts)}


def names_of(seen):
    return {s.labels["gpu"]: s.labels["name"] for s in seen.samples if s.name == "ttft_gpu_info"}


def gpu_metrics(seen):
    return {s.name for s in seen.samples if s.name.startswith("ttft_gpu_")}


def is_up(seen):
    return seen("ttft_gpu_nvml_up") == 1


def is_down(seen):
    return seen("ttft_gpu_nvml_up") == 0


@pytest.fixture
def nvml(tmp_path):
    return StandIn(tmp_path).install()


@pytest.fixture
def rank():
    return Rank()


@pytest.fixture
def start(start_sidecar, serve, rank):
    engine = serve(lambda handler: send(handler, scrape_text(rank)))

    def start(nvml, *flags):
        sidecar = start_sidecar("--engine", engine.url, *flags, env=nvml.env)
        return n.scraping_little(sidecar, "ttft_first_token_seconds_count", "ttft_exporter_polls")

    return start


def await_reads(sidecar, nvml, device=0, count=3):
    for celsius in range(70, 70 + count):
        nvml.set(device, temperature=celsius)
        sidecar.until(lambda seen, c=celsius: series_of(seen, device).get(TEMPERATURE) == c)


def test_every_value_comes_in_base_units_and_passes_promtool(start, nvml):
    sidecar = start(nvml)

    seen = sidecar.until(is_up)

    assert series_of(seen, 0) == WHOLE_GPU
    assert seen("ttft_gpu_info", target="", driver="580.65.06", known_by="unknown")
    assert names_of(seen) == {uuid(0): "Stand-in"}
    lint = [prometheus_program("promtool"), "check", "metrics"]
    subprocess.run(lint, input=get(f"{sidecar.url}/metrics"), text=True, check=True)


def test_an_old_driver_is_read_by_the_older_calls_and_never_by_renumbered_fields(start, nvml):
    seen = start(nvml.install(old_driver=True).set(NVML, driver=535)).until(is_up)

    lacking = without("throttled_seconds_total hw_thermal", "throttled_seconds_total power_brake")
    older = {"memory_used_bytes": 71 * GIB, "throttled_seconds_total sw_thermal": 2}
    assert series_of(seen, 0) == lacking | older


def test_one_refused_call_costs_its_own_series_and_is_logged_once(start, nvml):
    nvml.set(NVML, count=2)
    for device in (0, 1):
        nvml.set(device, nvmlDeviceGetMemoryInfo_v2=n.NO_PERMISSION)
    sidecar = start(nvml)

    assert series_of(sidecar.until(is_up), 0) == without("memory")
    await_reads(sidecar, nvml)
    assert sidecar.log.count("no memory (insufficient permissions)") == 1

    nvml.set(1, nvmlDeviceGetMemoryInfo_v2=None)
    sidecar.until(lambda seen: series_of(seen, 1) == WHOLE_GPU)


def test_a_field_that_fails_in_a_call_that_succeeds_is_absent_not_zero(start, nvml):
    nvml.set(0, field270=n.NOT_SUPPORTED, nvmlDeviceGetTotalEccErrors=n.NOT_SUPPORTED)
    nvml.set(0, nvmlDeviceRegisterEvents=n.NOT_SUPPORTED, nvmlDeviceGetPowerUsage=n.UNKNOWN)
    nvml.set(0, garbled=1, nvmlDeviceGetCurrPcieLinkGeneration=12345)

    seen = start(nvml).until(is_up)

    expected = without("throttled_seconds_total hw_thermal", "ecc", "xid", "power_watts")
    del expected["pcie_link_generation"]
    assert series_of(seen, 0) == expected


def test_devices_that_vanish_mid_run_cost_only_gpu_series_and_blame_no_hardware(start, nvml, rank):
    sidecar = start(nvml)
    sidecar.until(lambda seen: is_up(seen) and seen.state == "ready")

    nvml.set(NVML, all=n.UNKNOWN)
    sidecar.until(lambda seen: gpu_metrics(seen) == {"ttft_gpu_nvml_up"})
    wait_for(lambda: sidecar.log.count("stand-in: init") >= 3)
    rank.serve(5)

    seen = sidecar.until(lambda seen: seen("ttft_first_token_seconds_count") == 5)
    assert (seen.state, is_down(seen)) == ("ready", True)
    assert get(f"{sidecar.url}/-/healthy")
    assert sidecar.log.count("That need not be the hardware") == 1

    nvml.set(NVML, all=None)
    sidecar.until(lambda seen: series_of(seen, 0) == WHOLE_GPU)


def test_unknown_errors_from_every_gpu_are_the_sources_though_constants_still_come(start, nvml):
    sidecar = start(nvml.set(NVML, count=2))
    sidecar.until(is_up)

    for device in (0, 1):
        nvml.set(device, all=n.UNKNOWN, nvmlDeviceGetMaxClockInfo=0, nvmlDeviceGetUUID=0)

    assert gpu_metrics(sidecar.until(is_down)) == {"ttft_gpu_nvml_up"}


def test_a_lost_gpu_is_down_with_its_last_xid_while_the_other_is_still_read(start, nvml):
    sidecar = start(nvml.set(NVML, count=2))
    sidecar.until(is_up)

    nvml.set(1, all=n.LOST, xids=1, xid0=79)

    lost = {"up": 0, "info": 1, "xid_errors_total gpu": 1}
    sidecar.until(lambda seen: series_of(seen, 1) == lost)
    await_reads(sidecar, nvml)
    assert sidecar.log.count(f"{uuid(1)} cannot be read: the driver has lost it") == 1
    assert f"{uuid(1)}: XID 79" in sidecar.log
    assert sidecar.log.count("stand-in: init") == 1

    nvml.set(1, all=None, xids=1)
    sidecar.until(lambda seen: series_of(seen, 1) == WHOLE_GPU | {"xid_errors_total gpu": 1})
    nvml.set(1, xids=4, xid1=13, xid2=31, xid3=48)
    counted = {"xid_errors_total gpu": 2, "xid_errors_total application": 2}
    sidecar.until(lambda seen: series_of(seen, 1) == WHOLE_GPU | counted)


@pytest.mark.parametrize(
    ("xids", "fault", "words"),
    [
        ((63, 92, 121), "none", "no action"),
        ((43, 45), "application", "no action"),
        ((8, 13, 31, 94), "application", "restart the application"),
        ((48, 64, 95, 109, 119), "gpu", "reset it"),
        ((79,), "gpu", "drain the node"),
        ((74, 149, 9999), "gpu", "look that up"),
    ],
)
def test_each_xid_has_the_remedy_that_nvidia_gives(xids, fault, words):
    assert {(r.fault, words in r.words) for r in map(remedy_for, xids)} == {(fault, True)}


def test_an_xid_counts_for_the_mig_instance_that_it_came_from(start, nvml):
    sidecar = start(nvml.set(0, instances=0b11))
    sidecar.until(is_up)

    # From the second instance, from one that is hidden from us, and from the GPU as a whole.
    nvml.set(0, xids=3, xid0=119, xid_gi0=8, xid_ci0=0, xid1=95, xid_gi1=3, xid2=63)

    seen = sidecar.until(lambda seen: seen("ttft_gpu_xid_errors_total", fault="none"))
    counted = {
        d: {k: v for k, v in series_of(seen, d).items() if "xid" in k} for d in (0, 100, 101)
    }
    assert counted == {
        0: NO_XIDS | {"xid_errors_total none": 1},
        100: NO_XIDS,
        101: NO_XIDS | {"xid_errors_total gpu": 1},
    }
    assert f"{uuid(101)}: XID 119: stop all work on this GPU, and reset it" in sidecar.log


def test_the_only_gpu_stays_down_when_lost_and_the_driver_is_let_go_for_a_reset(start, nvml):
    sidecar = start(nvml)
    sidecar.until(is_up)

    nvml.set(0, all=n.LOST)
    wait_for(lambda: sidecar.log.count("stand-in: shutdown") >= 3)

    seen = sidecar.scrape()
    assert (is_up(seen), series_of(seen, 0)) == (True, {"up": 0, "info": 1})
    assert sidecar.log.count("the driver has lost it") == 1
    nvml.set(0, all=None)
    sidecar.until(lambda seen: series_of(seen, 0) == WHOLE_GPU)


def test_a_hung_nvml_leaves_metrics_answering_serves_nothing_stale_and_recovers(start, nvml, rank):
    sidecar = start(nvml)
    sidecar.until(lambda seen: is_up(seen) and seen.state == "ready")

    nvml.set(NVML, all=n.HANG)
    wait_for(lambda: "stand-in: hang" in sidecar.log)
    rank.serve(3)

    sidecar.until(lambda seen: seen("ttft_first_token_seconds_count") == 3)
    assert gpu_metrics(sidecar.until(is_down)) == {"ttft_gpu_nvml_up"}
    nvml.set(NVML, all=None)
    sidecar.until(lambda seen: series_of(seen, 0) == WHOLE_GPU)
    assert sidecar.log.count("NVML cannot be read: a call has not returned") == 1


def test_one_hung_gpu_costs_only_its_own_series_and_does_not_hold_up_the_exit(start, nvml):
    sidecar = start(nvml.set(NVML, count=2))
    sidecar.until(is_up)

    nvml.set(1, nvmlDeviceGetPowerUsage=n.HANG)

    sidecar.until(lambda seen: series_of(seen, 1) == {"up": 0, "info": 1})
    await_reads(sidecar, nvml)
    assert sidecar.log.count("stand-in: hang") == 1
    sidecar.process.terminate()
    assert sidecar.process.wait(20) == 0


def test_a_start_that_outlasts_the_time_limit_is_still_used(start, nvml):
    sidecar = start(nvml.set(NVML, nvmlInitWithFlags=n.HANG))
    sidecar.until(is_down)

    nvml.set(NVML, nvmlInitWithFlags=None)

    sidecar.until(is_up)
    assert sidecar.log.count("stand-in: init") == 1


def test_values_expire_by_themselves_if_their_reader_stops(monkeypatch):
    gpu = Gpu(GpuIdentity(uuid(0), "card"), gauges={Gauge.POWER: 5.0})
    monkeypatch.setattr(gpu_watch.GpuSource, "read", lambda _: Snapshot(gpus={uuid(0): gpu}))
    monitor, stop = SidecarMonitor(Config(engines=()), 0), threading.Event()
    monkeypatch.setattr(stop, "wait", lambda _: stop.set())
    watch = gpu_watch.GpuWatch(monitor, 1)
    watch.run(stop)

    def scrape():
        watch.collect(out := Families())
        return {sample.name: sample.value for family in out for sample in family.samples}

    assert scrape()["ttft_gpu_power_watts"] == 5
    later = time.monotonic() + 15
    monkeypatch.setattr(gpu_watch, "time", SimpleNamespace(monotonic=lambda: later))
    assert scrape() == {"ttft_gpu_nvml_up": 0}


@pytest.mark.skipif(n.has_real_nvml(), reason="needs a machine with no NVIDIA driver")
def test_with_no_driver_pynvml_stays_unloaded_until_one_comes(start, tmp_path):
    nvml = StandIn(tmp_path)
    nvml.env["PYTHONPROFILEIMPORTTIME"] = "1"
    sidecar = start(nvml)

    assert gpu_metrics(sidecar.until(is_down)) == {"ttft_gpu_nvml_up"}
    assert "pynvml" not in sidecar.log

    nvml.set(NVML, nvmlInitWithFlags=n.MISMATCH).install()
    wait_for(lambda: "library and kernel module differ" in sidecar.log)
    nvml.set(NVML, nvmlInitWithFlags=None)
    sidecar.until(is_up, 70)
    assert "pynvml" in sidecar.log
    assert sidecar.log.count("INFO no GPU metrics, as NVML cannot be read: there is no NVIDIA") == 1


def test_switched_off_nvml_is_untouched_and_a_reload_takes_it_up_or_lets_it_go(start, nvml, save):
    sidecar = start(nvml, "--config", save("gpus: {enabled: false}"))

    def switch(enabled):
        save(f"gpus: {{enabled: {enabled}}}")
        sidecar.process.send_signal(signal.SIGHUP)

    seen = sidecar.until(lambda seen: (seen("ttft_exporter_polls_total") or 0) > 10)
    assert not gpu_metrics(seen)
    assert "stand-in" not in sidecar.log

    switch(True)
    sidecar.until(is_up)
    switch(False)
    wait_for(lambda: "stand-in: shutdown" in sidecar.log)
    assert not gpu_metrics(sidecar.scrape())


def test_a_mig_instance_has_its_own_memory_and_utilisation_is_absent_not_zero(start, nvml):
    nvml.set(0, instances=0b101, utilisation=0, nvmlDeviceGetMemoryInfo_v2=n.NO_PERMISSION)
    sidecar = start(nvml)

    seen = sidecar.until(is_up)

    assert series_of(seen, 0) == without("utilization", "memory")
    memory = {"memory_total_bytes": 10 * GIB, "memory_used_bytes": 8.75 * GIB}
    for instance in (100, 102):
        assert series_of(seen, instance) == {"up": 1, "info": 1, "mig_info": 1, **memory, **NO_XIDS}
        assert seen("ttft_gpu_mig_info", gpu=uuid(instance), parent=uuid(0))
    nvml.set(0, instances=0b001)
    sidecar.until(lambda seen: series_of(seen, 100) and not series_of(seen, 102))


def test_no_rule_or_panel_joins_ttft_to_a_gpus_series_or_a_gpu_to_a_pod():
    def queries(part):
        if isinstance(part, dict) and "expr" in part:
            yield part["expr"]
        elif isinstance(part, dict | list):
            for each in part.values() if isinstance(part, dict) else part:
                yield from queries(each)

    root = ROOT
    shipped = [yaml.safe_load(path.read_text()) for path in root.glob("alerts/*.rules.yml")]
    shipped += [json.loads(path.read_text()) for path in root.glob("dashboards/*.json")]
    of_gpus = [query for query in queries(shipped) if "ttft_gpu_" in query]

    assert of_gpus
    for query in of_gpus:
        assert not re.search(r"ttft_(budget|first_token|phase|tail)|\bon ?\([^)]*\bpod\b", query)


@pytest.mark.gpu
def test_a_real_gpu_reads_as_nvidia_smi_has_it(start_sidecar, serve):
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"]).returncode:
        pytest.skip("needs an NVIDIA GPU and nvidia-smi")
    # By nvidia-smi's name: ours, the factor between them, and how far two reads may differ.
    compared = {
        "memory.total": ("memory_total_bytes", 1 << 20, 1),
        "memory.used": ("memory_used_bytes", 1 << 20, 64),
        "utilization.gpu": ("utilization_ratio", 0.01, 20),
        "power.draw": ("power_watts", 1, 30),
        "enforced.power.limit": ("power_limit_watts", 1, 0.01),
        "temperature.gpu": ("temperature_celsius", 1, 3),
        "clocks.sm": ("sm_clock_hertz", 1e6, 200),
        "clocks.max.sm": ("sm_clock_max_hertz", 1e6, 0),
        "pcie.link.width.max": ("pcie_link_width_max", 1, 0),
        "pcie.link.gen.max": ("pcie_link_generation_max", 1, 0),
    }
    query = f"--query-gpu=uuid,name,driver_version,mig.mode.current,{','.join(compared)}"
    sidecar = start_sidecar("--engine", serve(scrape_text(Rank())).url)
    sidecar.until(is_up, 60)

    def differences():
        text = subprocess.check_output(["nvidia-smi", query, "--format=csv,noheader,nounits"])
        rows = list(csv.reader(text.decode().splitlines(), skipinitialspace=True))
        assert rows
        seen = sidecar.scrape()
        for gpu, name, driver, mig, *values in rows:
            assert seen("ttft_gpu_info", gpu=gpu, driver=driver)
            assert names_of(seen)[gpu] == name
            for (metric, factor, margin), value in zip(compared.values(), values, strict=True):
                ours = seen(f"ttft_gpu_{metric}", gpu=gpu)
                if value.startswith(("[", "N/A")) or (mig == "Enabled" and "memory" in metric):
                    agree = ours is None
                else:
                    agree = ours is not None and abs(ours / factor - float(value)) <= margin
                if not agree:
                    yield gpu, metric, ours, value

    # The two are not read at one instant, so a GPU under a changing load gets several tries.
    deadline = time.monotonic() + 10
    while (found := list(differences())) and time.monotonic() < deadline:
        time.sleep(0.25)
    assert found == []
