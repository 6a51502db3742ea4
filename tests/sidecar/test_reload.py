"""A config that changes, or is bad, while the sidecar runs; and the sidecar's end."""

import fcntl
import json
import os
import signal
import socket
import subprocess
import threading
from dataclasses import replace

import pytest

from harness.real.processes import TTFT, free_port, get, running, wait_for
from harness.real.servers import Scrape, ttft
from harness.simulators.otlp import export_body, post
from harness.simulators.vllm_metrics import Rank, Request, scrape_text
from ttft_exporter.config import Config, Records
from ttft_exporter.config.loader import load_config
from ttft_exporter.config.overrides import Overrides
from ttft_exporter.model.errors import ConfigError, TtftError
from ttft_exporter.plumbing.notices import log
from ttft_exporter.sidecar.app import sidecar as sidecar_here
from ttft_exporter.sidecar.reload import Reloadable

RELOADED = "ttft_exporter_config_last_reload_successful"


def mount(folder, text):
    """Updates a file as the kubelet does a ConfigMap's: by swapping the link to its folder."""
    version = folder / f"..{len(list(folder.iterdir()))}"
    version.mkdir()
    (version / "ttft.yml").write_text(text)
    (folder / "..data_tmp").symlink_to(version.name)
    (folder / "..data_tmp").rename(folder / "..data")
    if not (folder / "ttft.yml").is_symlink():
        (folder / "ttft.yml").symlink_to("..data/ttft.yml")
    return folder / "ttft.yml"


def test_a_changed_budget_applies_and_loses_no_counter(serve, start_sidecar, tmp_path):
    rank = Rank()
    engine, config = serve(scrape_text(rank)), mount(tmp_path, "budgets: [{ttft: 2s}]")
    sidecar = start_sidecar("--engine", engine.url, "--config", config)
    sidecar.until(lambda seen: seen.state == "ready")
    engine.answer = scrape_text(rank.serve(queue=1))
    sidecar.until(lambda seen: seen("ttft_budget_requests_total") == 1)

    mount(tmp_path, "budgets: [{ttft: 500ms}]")
    sidecar.until(lambda seen: seen("ttft_budget_seconds") == 0.5)
    engine.await_polls(2)
    engine.answer = scrape_text(rank.serve(queue=1))
    seen = sidecar.until(lambda seen: seen("ttft_budget_requests_total") == 2)

    assert (seen("ttft_budget_breaches_total"), seen("ttft_attributed_requests_total")) == (1, 2)

    mount(tmp_path, "budgets: [{tftt: 9s}]")
    sidecar.process.send_signal(signal.SIGHUP)
    seen = sidecar.until(lambda seen: seen(RELOADED) == 0)

    assert (seen("ttft_budget_seconds"), seen.state) == (0.5, "ready")
    assert "ttft.yml:1: budgets[0].tftt: unknown key" in sidecar.log


def test_engines_come_change_and_go_and_the_others_keep_their_counters(serve, start_sidecar, save):
    rank = Rank()
    kept, dropped, moved, added = (
        serve(scrape_text(rank)),
        *(serve(scrape_text(Rank(m))) for m in "abc"),
    )

    def write(**engines):
        listed = [{"name": name, "url": server.url} for name, server in engines.items()]
        return save(json.dumps({"engines": listed}), "ttft.yml")

    def serving(seen):
        infos = (s.labels for s in seen.samples if s.name == "ttft_engine_info")
        return {labels["target"]: labels["model_name"] for labels in infos}

    sidecar = start_sidecar("--config", write(kept=kept, dropped=dropped, changed=moved))
    sidecar.until(lambda seen: len(serving(seen)) == 3)
    kept.answer = scrape_text(rank.serve(3))
    sidecar.until(lambda seen: seen("ttft_attributed_requests_total") == 3)

    write(kept=kept, changed=added, new=moved)
    sidecar.process.send_signal(signal.SIGHUP)
    seen = sidecar.until(lambda s: serving(s) == {"kept": "llama", "changed": "c", "new": "b"})
    polls = len(dropped.seen)
    kept.await_polls(5)

    assert seen("ttft_attributed_requests_total", target="kept") == 3
    assert 'target="dropped"' not in seen.text
    assert len(dropped.seen) <= polls + 1  # one may have been in flight


def test_a_file_counts_only_once_its_writer_is_done(save):
    path, loaded = save("budgets: [{ttft: 2s}]"), []
    file = Reloadable(
        str(path),
        lambda: loaded.append(load_config(str(path)).budgets[0].ttft),
        lambda: [str(path)],
    )
    file.load()

    for text in ("", "budgets:\n- ttft: 1", "budgets:\n- ttft: 15s"):
        save(text)
        file.check(forced=False)
    assert loaded == [2]
    for _ in range(3):
        file.check(forced=False)
    assert (loaded, file.problem) == ([2, 15], None)

    for spoil, problem in ((lambda: save(""), "it is empty"), (path.unlink, "no such file")):
        spoil()
        file.check(forced=True)
        assert problem in file.problem
    assert loaded == [2, 15]


def test_a_reload_is_logged_only_when_a_file_has_changed(save, monkeypatch):
    files, certificate, said = [str(save("web"))], str(save("old", "cert")), []
    monkeypatch.setattr(log, "info", lambda text, *_: said.append(text))
    file = Reloadable(files[0], lambda: files.append(certificate), lambda: files[:2])
    file.load()

    for _ in range(3):
        file.check(forced=False)
    assert said == []
    save("renewed", "cert")
    for _ in range(3):
        file.check(forced=False)
    assert said == ["reloaded %s"]


def test_receivers_move_with_the_config_and_a_taken_port_changes_nothing(stack):
    def config(port):
        return Config(engines=(), records=Records(http=("127.0.0.1", port)))

    first, second, body = free_port(), free_port(), export_body([Request()])
    taken = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    sidecar = stack.enter_context(sidecar_here(config(first), ("127.0.0.1", 0), 1))

    with pytest.raises(TtftError, match="in use"):
        sidecar.apply(config(taken))
    assert (sidecar.monitor.config, post(first, body)[0]) == (config(first), 200)

    sidecar.apply(config(second))
    assert post(second, body)[0] == 200
    with pytest.raises(OSError, match="refused"):
        post(first, body)


def test_fallback_outlasts_a_missing_file_and_a_taken_port(serve, start_sidecar, tmp_path):
    config = tmp_path / "ttft.yml"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags = (
            "--engine",
            serve(scrape_text(Rank())).url,
            "--config",
            config,
            "--records.http",
            port,
        )
        env = os.environ | {"TTFT_CONFIG_FALLBACK": "true", "TTFT_LOG_FORMAT": "json"}
        sidecar = start_sidecar(*flags, env=env)
        seen = sidecar.until(lambda seen: seen.state == "ready")
    assert (seen(RELOADED), seen("ttft_budget_seconds")) == (0, 2)

    config.write_text("budgets: [{ttft: 3s}]")
    seen = sidecar.until(lambda seen: seen(RELOADED) == 1)
    first = json.loads(sidecar.log.splitlines()[0])

    assert (seen("ttft_budget_seconds"), post(port, export_body([Request()]))[0]) == (3, 200)
    assert (first["level"], "no such file" in first["msg"]) == ("error", True)
    assert all(json.loads(line)["time"] for line in sidecar.log.splitlines())


def test_a_fatal_error_is_json_too(save):
    done = ttft("serve", "--config", save("tftt: 2s"), "--log.format", "json")

    assert done.returncode == 2
    assert "unknown key" in json.loads(done.stderr)["msg"]


def test_flags_apply_to_every_engine_and_leave_the_rest(save):
    config = load_config(str(save("engines: [{url: 'a:1', model: x, dns: true}, {url: 'b:1'}]")))

    laid = Overrides(serving_role="decode", gpus_file="uuids", gpus=False).over(config)

    assert Overrides().over(config) == config
    assert not laid.gpus
    assert list(laid.engines) == [
        replace(e, serving_role="decode", gpus=replace(e.gpus, file="uuids"))
        for e in config.engines
    ]
    with pytest.raises(ConfigError, match="one engine only"):
        Overrides(log="-").over(config)


def test_it_serves_and_exits_0_though_its_engine_collector_clients_and_log_hang(serve, stack):
    release, (unread, log) = threading.Event(), os.pipe()
    stack.callback(release.set)
    stack.callback(os.close, unread)
    os.write(log, bytes(fcntl.fcntl(log, fcntl.F_GETPIPE_SZ)))
    hung, collector = serve(lambda _: release.wait(60)), serve(lambda _: release.wait(60))
    web, http = free_port(), free_port()
    command = [TTFT, "serve", "--engine", hung.url, f"--web.listen-address=127.0.0.1:{web}"]
    command += [f"--records.http={http}", f"--records.grpc={free_port()}"]
    command += ["--records.forward", collector.url, "--engine.log=-"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
    stack.enter_context(process)
    stack.callback(process.kill)
    os.close(log)
    assert Scrape(wait_for(lambda: get(f"http://127.0.0.1:{web}/metrics")))(RELOADED) == 1
    post(http, export_body([Request()]))
    wait_for(lambda: hung.seen and collector.seen)
    for port in (web, http):
        stack.enter_context(socket.create_connection(("127.0.0.1", port))).send(b"POST /")

    process.terminate()

    assert process.wait(20) == 0


def test_it_exits_0_though_reading_its_config_hangs(tmp_path, stack):
    os.mkfifo(config := tmp_path / "ttft.yml")
    process = stack.enter_context(running([TTFT, "serve", "--config", config], tmp_path / "log"))
    stack.callback(os.close, wait_for(lambda: os.open(config, os.O_WRONLY | os.O_NONBLOCK)))

    process.terminate()

    assert process.wait(20) == 0
