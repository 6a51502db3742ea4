"""Whose GPU it is, and when its throttling counts against an engine."""

import json
import os
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from harness.paths import ROOT
from harness.real.processes import free_port, get, running, wait_for
from harness.real.servers import send, ttft
from harness.simulators import nvml as n
from harness.simulators.nvml import NVML, StandIn, minor, uuid
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.config import Engine
from ttft_exporter.config.gpus import EngineGpus
from ttft_exporter.config.loader import load_config
from ttft_exporter.model.errors import ConfigError
from ttft_exporter.model.gpu_uuids import uuids_in
from ttft_exporter.sources.gpu.owners import Owner
from ttft_exporter.sources.gpu.readings import Clocks, Gauge, Gpu, GpuIdentity, Held, Snapshot

WATCHED, SLOWED = "ttft_gpu_watched_seconds_total", "ttft_gpu_slowed_seconds_total"
LISTING = f"GPU 0: NVIDIA H100 80GB HBM3 (UUID: {uuid(1)})\n"
MIG_LISTING = f"{LISTING}  MIG 1g.10gb     Device  0: (UUID: {uuid(110)})\n"


def snapshot_of(*devices, down=()):
    def identity(device):
        parent = (device - 100) // 10 if device >= 100 else None
        if parent is None:
            return GpuIdentity(uuid(device), "card", minor(device))
        return GpuIdentity(uuid(device), "instance", minor(parent), uuid(parent))

    return Snapshot(gpus={uuid(d): Gpu(identity(d), up=d not in down) for d in devices})


def owners(seen):
    infos = (s.labels for s in seen.samples if s.name == "ttft_gpu_info")
    return {(i["target"], i["gpu"], i["known_by"]) for i in infos if i["target"]}


@pytest.fixture
def nvml(tmp_path):
    return StandIn(tmp_path).install().set(NVML, count=3)


@pytest.fixture
def engine_on(serve):
    def engine_on(name, rank, **gpus):
        server = serve(lambda handler: send(handler, scrape_text(rank)))
        return {"url": server.url, "name": name, "gpus": gpus}

    return engine_on


@pytest.fixture
def start(start_sidecar, save, nvml):
    def start(*engines):
        config = save(yaml.safe_dump({"engines": list(engines)}), "config.yml")
        return n.scraping_little(start_sidecar("--config", config, env=nvml.env))

    return start


@pytest.fixture
def engine_process(stack, tmp_path, save):
    """Returns its URL and the id of its worker, which holds these devices' files."""

    def engine_process(*devices, library="libcudart.so.12", python=sys.executable):
        port = free_port()
        (tmp_path / "dev").mkdir(exist_ok=True)
        files = [save("", f"dev/nvidia{name}") for name in ("ctl", *map(minor, devices))]
        script, pid_file = ROOT / "harness/simulators/gpu_engine.py", tmp_path / f"{port}"
        arguments = [port, save(scrape_text(Rank()), f"scrape{port}"), save("x", library), pid_file]
        command = [python, "-I", script, *arguments, *files]
        stack.enter_context(running(command, tmp_path / "engine.log"))
        wait_for(lambda: get(f"http://127.0.0.1:{port}/metrics"))
        return f"http://127.0.0.1:{port}", int(wait_for(pid_file.read_text))

    return engine_process


def claim_of(url, snapshot, pids=None, **gpus):
    engine = Engine(Engine.at(url).address, "e", gpus=EngineGpus(**gpus))
    listed = {uuid(device): frozenset([pid]) for device, pid in (pids or {}).items()}
    return Owner(engine).claim(snapshot, True, lambda: listed)


def test_gpus_come_from_the_config_or_a_late_file_and_the_rest_are_nobodys(
    start, engine_on, tmp_path
):
    file = tmp_path / "gpus.txt"
    sidecar = start(
        engine_on("a", Rank(), uuids=[uuid(0).upper()]), engine_on("b", Rank(), file=str(file))
    )

    wait_for(lambda: "is of no use: there is no such file" in sidecar.log)
    assert owners(sidecar.until(owners)) == {("a", uuid(0), "config")}
    file.write_text(LISTING)

    seen = sidecar.until(lambda seen: ("b", uuid(1), "file") in owners(seen))
    assert seen.by("ttft_gpu_power_watts", "target") == {"a": 312.5, "b": 312.5, "": 312.5}
    assert sidecar.log.count("is of no use") == 1


def test_two_engines_on_mig_instances_share_the_parent_and_its_throttling(
    start, engine_on, nvml, save
):
    nvml.set(1, instances=0b111, reasons=n.HW_THERMAL)
    sidecar = start(
        engine_on("a", Rank().set(running=1), file=str(save(MIG_LISTING))),
        engine_on("b", Rank().set(running=1), uuids=[uuid(111)]),
    )

    seen = sidecar.until(lambda seen: seen(SLOWED, target="a") and seen(SLOWED, target="b"))

    assert owners(seen) == {
        *(("a", uuid(device), "file") for device in (1, 110)),
        *(("b", uuid(device), "config") for device in (1, 111)),
    }


def test_an_engines_gpus_are_found_through_its_port_and_its_workers(start, engine_process, nvml):
    (first, worker), (second, other_worker) = engine_process(0, 1, 2), engine_process(0, 1, 2)
    nvml.set(0, pid=worker).set(1, instances=0b11).set(111, pid=other_worker).set(2, pid=worker)

    sidecar = start({"url": first, "name": "a"}, {"url": second, "name": "b"})

    seen = sidecar.until(lambda seen: len({target for target, _, _ in owners(seen)}) == 2)
    assert owners(seen) == {
        *(("a", uuid(device), "process") for device in (0, 2)),
        *(("b", uuid(device), "process") for device in (1, 111)),
    }


def test_where_nvml_has_the_hosts_ids_a_single_open_device_file_decides(engine_process):
    url, worker = engine_process(1)

    # Another tenant's process on device 0 has, on the host, the id that the worker has here.
    claim = claim_of(url.replace("127.0.0.1", "localhost"), snapshot_of(0, 1), pids={0: worker})

    assert (claim.uuids, claim.known_by) == ({uuid(1)}, "device_file")


@pytest.mark.parametrize(
    ("devices", "library", "why"),
    [
        ((0, 1), "libcuda.so.580.65.06", "several GPUs open"),
        ((), "libcudart-9335f6a2.so.12", "no GPU open"),
        ((5,), "libcudart.so.13", "not visible here"),
        ((0,), "libssh.so.4", "may be a proxy"),
    ],
)
def test_what_is_not_certain_is_not_guessed(engine_process, devices, library, why):
    url, _ = engine_process(*devices, library=library)

    claim = claim_of(url, snapshot_of(0, 1))

    assert (claim.uuids, claim.known_by) == (set(), "unknown")
    assert why in str(claim)


def test_vllms_rust_front_end_is_no_proxy_though_it_loads_no_cuda(engine_process, tmp_path):
    (program := tmp_path / "vllm-rs").symlink_to(os.path.realpath(sys.executable))
    url, _ = engine_process(1, library="libc.so.6", python=program)

    assert claim_of(url, snapshot_of(0, 1)).uuids == {uuid(1)}


def test_the_only_gpu_is_not_given_to_an_engine_at_another_address(engine_process):
    url, worker = engine_process(0)

    for host, why in [("engine.invalid", "not on loopback"), ("127.0.0.2", "no process here")]:
        claim = claim_of(url.replace("127.0.0.1", host), snapshot_of(0), pids={0: worker})
        assert not claim.uuids
        assert why in str(claim)


def test_a_dead_engine_and_a_lost_gpu_stay_joined(engine_process):
    url, worker = engine_process(0, 1)
    owner, both = Owner(Engine.at(url)), {uuid(0): {worker}, uuid(1): {worker}}
    assert owner.claim(snapshot_of(0, 1), True, lambda: both).uuids == both.keys()

    assert owner.claim(snapshot_of(0, 1), False, dict).uuids == both.keys()
    after_loss = owner.claim(snapshot_of(0, 1, down=[1]), True, lambda: {uuid(0): {worker}})
    assert after_loss.uuids == both.keys()


@pytest.mark.parametrize(
    "content",
    [
        LISTING,
        LISTING.replace("\n", "\r\n").encode("utf-16"),
        f"\ufeffuuid\n{uuid(1)}",
        f"NVIDIA_VISIBLE_DEVICES={uuid(1).upper()},{uuid(1)}\n",
        f"{LISTING}GPU 1: NVIDIA H100 (UUID: {uuid(0)[:-3]}",
    ],
)
def test_the_file_is_read_however_it_was_saved(save, content):
    claim = claim_of("engine.invalid", snapshot_of(0, 1), file=str(save(content)))

    assert (claim.uuids, claim.problems) == ({uuid(1)}, ())


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "holds no UUID"),
        ("Failed to initialize NVML: Unknown Error\n", "holds no UUID"),
        (LISTING * 2000, "over the limit of 64 KiB"),
        (LISTING.replace(uuid(1), uuid(5)), f"NVML does not show its {uuid(5)}"),
    ],
    ids=range(4),
)
def test_a_file_of_no_use_says_why(save, content, why):
    snapshot = snapshot_of(0, 1)

    claim = claim_of("engine.invalid", snapshot, file=str(save(content)))

    assert not claim.uuids & snapshot.gpus.keys()
    assert why in claim.problems[0]


@given(st.text(), st.uuids(), st.text())
def test_a_uuid_is_found_in_any_text_and_all_that_is_found_is_in_it(before, own, after):
    text = f"{before} GPU-{own} {after}"

    found = uuids_in(text)

    assert f"GPU-{own}" in found
    assert all(each.lower() in text.lower() for each in found)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("engines: [{gpus: {uuids: [0]}}]", r"uuids\[0\]: an index can change"),
        ("engines: [{gpus: {uuids: [GPU-8932f937]}}]", "not one whole UUID"),
        (f"engines: [{{gpus: {{uuids: ['{uuid(0)},{uuid(1)}']}}}}]", "not one whole UUID"),
        ("engines: [{gpus: {uuid: []}}]", "did you mean 'uuids'"),
        ("engines: [{gpus: {file: }}]", "it has no value"),
        ("gpus: {enabled: maybe}", "neither true nor false"),
        ("gpus: false", "keys from: enabled"),
    ],
)
def test_a_mistake_in_the_config_is_named(save, text, why):
    with pytest.raises(ConfigError, match=why):
        load_config(str(save(text)))


@pytest.mark.parametrize(
    ("reasons", "megahertz", "watts", "is_slowed"),
    [
        (0, 1980, 700, False),
        (n.IDLE, 345, 700, False),
        (n.IDLE | n.POWER_CAP, 345, 300, False),
        (n.LOCKED_CLOCKS, 900, 700, False),
        (n.POWER_CAP, 1850, 700, False),
        (n.POWER_CAP, 1400, 700, False),
        (n.POWER_CAP, 900, 700, True),
        (n.POWER_CAP, 1850, 400, False),
        (n.POWER_CAP, 1400, 400, True),
        (n.SW_THERMAL, 1900, 700, False),
        (n.SW_THERMAL | n.POWER_CAP, 1400, 700, True),
        (n.SW_THERMAL, None, 700, None),
        (n.HW_THERMAL, 1980, 700, True),
        (0x400, 1200, 700, False),
    ],
)
def test_only_throttling_that_markedly_lowers_the_clock_counts(
    reasons, megahertz, watts, is_slowed
):
    gauges = {Gauge.MAX_CLOCK: 1980e6, Gauge.STOCK_POWER_LIMIT: 700, Gauge.POWER_LIMIT: watts}
    gpu = Gpu(GpuIdentity(uuid(0), "card"), gauges=gauges)

    assert gpu.is_slowed(Clocks(Held(reasons), megahertz and megahertz * 1e6)) is is_slowed


def test_throttling_is_booked_only_to_a_busy_engine_on_that_gpu(start, engine_on, nvml):
    nvml.set(0, reasons=n.SW_THERMAL, clock=900).set(1, reasons=n.POWER_CAP, clock=1850)
    nvml.set(2, nvmlDeviceGetCurrentClocksEventReasons=n.NO_PERMISSION)
    brief = Rank()
    sidecar = start(
        engine_on("hot", Rank().set(running=2), uuids=[uuid(0), uuid(1), uuid(2)]),
        engine_on("capped", Rank().set(running=2), uuids=[uuid(1)]),
        engine_on("half seen", Rank().set(running=2), uuids=[uuid(1), uuid(2)]),
        engine_on("unjoined", Rank().set(running=2)),
        engine_on("idle", Rank(), uuids=[uuid(0)]),
        engine_on("brief", brief, uuids=[uuid(0)]),
    )

    def has_enough(seen):
        brief.serve()  # its requests come and go between polls
        return all((seen(WATCHED, target=t) or 0) > 0.2 for t in ("hot", "capped", "brief"))

    seen = sidecar.until(has_enough)
    watched = seen.by(WATCHED, "target", model_name="llama")
    assert watched.keys() == {"hot", "capped", "brief"}
    assert seen.by(SLOWED, "target") == watched | {"capped": 0}


def test_slow_prefill_on_a_throttled_gpu_gives_both_in_the_verdict(start, serve, nvml):
    nvml.set(0, reasons=n.SW_THERMAL, clock=700).set(1, reasons=n.POWER_CAP, clock=1850)

    def engine(model, device):
        rank = Rank(model).set(running=1)
        server = serve(lambda handler: send(handler, scrape_text(rank.serve(prefill=3.0))))
        return {"url": server.url, "name": model, "gpus": {"uuids": [uuid(device)]}}

    sidecar = start(engine("hot", 0), engine("capped", 1))
    sidecar.until(lambda seen: seen(WATCHED, target="hot") and seen(WATCHED, target="capped"))

    explained = json.loads(ttft("explain", sidecar.url, "--window", "2s", "--json").stdout)

    verdicts = {model["model"]: model["verdict"] for model in explained["models"]}
    assert (verdicts["hot"]["phase"], verdicts["hot"].get("cause")) == ("prefill", "gpu_throttled")
    assert (verdicts["capped"]["phase"], verdicts["capped"].get("cause")) == ("prefill", None)
    assert get(sidecar.url).count("A GPU is throttled") == 1


def test_check_says_what_is_read_and_whose_it_is_though_a_gpu_hangs(nvml, save, engine_on):
    nvml.set(0, nvmlDeviceGetTotalEccErrors=n.NOT_SUPPORTED).set(2, all=n.HANG)
    engines = [engine_on("a", Rank(), uuids=[uuid(0)]), engine_on("b", Rank())]

    done = ttft("check", "--config", save(yaml.safe_dump({"engines": engines})), env=nvml.env)

    lines = [line.strip() for line in done.stdout.partition("\nGPUs\n")[2].splitlines()]
    assert done.returncode == 0
    assert lines[:4] == [
        "ok    NVML reads 2 GPUs, with driver 580.65.06",
        "note  GPU 2 cannot be read: a call has not returned in 3 s",
        "note  Stand-in: no ECC errors (not supported)",
        f"ok    a runs on {uuid(0)}, going by the config",
    ]
    assert lines[4].startswith("note  b is joined to no GPU: the process at its port has not")
