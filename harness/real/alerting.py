"""Real Alertmanager, VictoriaMetrics and vmalert, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path

import yaml

from harness.captures import ROOT
from harness.real.processes import free_port, get, running, wait_for
from harness.real.programs import TOOLS, debian_program, missing
from harness.real.servers import Prometheus

ALERTS = ROOT / "alerts"


def amtool(*arguments):
    command = [debian_program("prometheus-alertmanager", "amtool"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def post(url, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(url, body.encode(), {"Content-Type": "application/json"})
    direct.open(request, timeout=30).close()


def received(hook, path):
    return [json.loads(seen.body) for seen in list(hook.seen) if seen.path == path]


@contextlib.contextmanager
def alertmanager_process(folder, hook, group_wait=None):
    """The shipped routing. A receiver posts to /NAME, and its Slack message to /NAME/text."""
    config, address = yaml.safe_load((ALERTS / "alertmanager.yml").read_text()), _loopback()
    for receiver in config["receivers"]:
        url = f"{hook.url}/{receiver['name']}"
        message = {x: f'{{{{ template "ttft.slack.{x}" . }}}}' for x in ("title", "text")}
        receiver["webhook_configs"] = [{"url": url}]
        receiver["slack_configs"] = [{"api_url": f"{url}/text", **message}]
    for route in config["route"]["routes"] if group_wait else ():
        route["group_wait"] = group_wait
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    shutil.copy(ALERTS / "ttft.tmpl", folder)
    command = [
        *_alertmanager(),
        f"--config.file={folder / 'alertmanager.yml'}",
        f"--storage.path={folder / 'alertmanager'}",
        f"--web.listen-address={address}",
        "--cluster.listen-address=",
    ]
    with running(command, folder / "alertmanager.log"):
        wait_for(lambda: get(f"http://{address}/-/ready"), 60, "Alertmanager")
        yield f"http://{address}"


def _alertmanager():
    """Debian's reads its own templates from /usr/share, so an unpacked one is given its own."""
    program = debian_program("prometheus-alertmanager", "prometheus-alertmanager")
    if not Path(program).is_relative_to(TOOLS):
        return [program]
    apart = ["unshare", "-m" if os.geteuid() == 0 else "-rm"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"]).returncode:
        missing("Alertmanager", "install prometheus-alertmanager")
    script = 'mount --bind "$0" /usr/share && exec "$@"'
    return [*apart, "sh", "-c", script, Path(program).parents[1] / "share", program]


@contextlib.contextmanager
def victoria_metrics_process(folder):
    address = _loopback()
    command = [
        debian_program("victoria-metrics", "victoria-metrics"),
        f"-storageDataPath={folder / 'victoria'}",
        f"-httpListenAddr={address}",
        "-search.latencyOffset=0",
        "-search.disableCache",
    ]
    with running(command, folder / "victoria.log"):
        wait_for(lambda: get(f"http://{address}/health"), 60, "VictoriaMetrics")
        yield Prometheus(f"http://{address}")


@contextlib.contextmanager
def vmalert_process(folder, storage, rules, alertmanager):
    address = _loopback()
    command = [
        debian_program("victoria-metrics", "vmalert"),
        f"-rule={rules}",
        f"-httpListenAddr={address}",
        f"-datasource.url={storage.url}",
        f"-remoteWrite.url={storage.url}",
        "-remoteWrite.flushInterval=200ms",
        f"-notifier.url={alertmanager}",
    ]
    with running(command, folder / "vmalert.log"):
        wait_for(lambda: get(f"http://{address}/health"), 60, "vmalert")
        yield Prometheus(f"http://{address}")


def _loopback():
    return f"127.0.0.1:{free_port()}"
