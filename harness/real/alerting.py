"""Real Alertmanager and vmalert, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import yaml

from harness.paths import ALERTS, TOOLS
from harness.real.processes import listening
from harness.real.programs import debian_program, missing
from harness.real.stores import PrometheusApi


def amtool(*arguments):
    command = [debian_program("prometheus-alertmanager", "amtool"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def received(hook, path):
    return [json.loads(seen.body) for seen in list(hook.seen) if seen.path == path]


@contextlib.contextmanager
def alertmanager_process(folder, hook, group_wait=None):
    """The shipped routing. A receiver posts to /NAME, and its Slack message to /NAME/text."""
    config = yaml.safe_load((ALERTS / "alertmanager.yml").read_text())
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
        "--cluster.listen-address=",
    ]
    log = folder / "alertmanager.log"
    with listening(command, "--web.listen-address", "/-/ready", log) as (url, _):
        yield url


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
def vmalert_process(folder, storage, rules, alertmanager):
    command = [
        debian_program("victoria-metrics", "vmalert"),
        f"-rule={rules}",
        f"-datasource.url={storage.url}",
        f"-remoteWrite.url={storage.url}",
        "-remoteWrite.flushInterval=200ms",
        f"-notifier.url={alertmanager}",
    ]
    with listening(command, "-httpListenAddr", "/health", folder / "vmalert.log") as up:
        yield PrometheusApi(*up)
