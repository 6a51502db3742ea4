"""Nothing that released.yaml lists may go. Additions pass."""

import base64
import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest
import yaml

from harness.paths import ROOT
from harness.real.certificates import Authority, server_context
from harness.real.clients import fetch
from harness.real.processes import free_port, running, wait_for
from harness.real.servers import serve_command
from tests.surface.answers import MODEL, engine, prometheus
from tests.surface.outputs import FIXTURES, environment, explain, key_paths, output, polls, run
from ttft_exporter import catalogue
from ttft_exporter.cli import main

PATIENCE_SECONDS = 30


def load(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))


RELEASED = load(Path(__file__).with_name("released.yaml"))


def entries(tree):
    if isinstance(tree, dict):
        below = {f"{key}: {entry}" for key, value in tree.items() for entry in entries(value)}
        return {*tree, *below}
    return set(map(str, tree if isinstance(tree, list | tuple | set) else [tree]))


def gone(kind, found):
    return sorted(entries(RELEASED[kind]) - entries(found))


def assert_kept(kind, found):
    if missing := gone(kind, found):
        pytest.fail("\n  ".join([f"Released {kind} that went or changed:", *missing]))


def closed_url():
    return f"http://127.0.0.1:{free_port()}"


def options_by_command():
    context = click.Context(main)
    commands = {f"ttft {n}": main.get_command(context, n) for n in main.list_commands(context)}
    return {
        name: [option for option in command.params if isinstance(option, click.Option)]
        for name, command in {"ttft": main, **commands}.items()
    }


def test_commands_and_flags():
    def spellings(option):
        choices = (f"{option.opts[0]} {choice}" for choice in getattr(option.type, "choices", ()))
        return [*option.opts, *option.secondary_opts, *choices]

    # Not from click's own help option, which keeps the names that it had in an earlier test.
    for_help = main.context_settings["help_option_names"]
    found = {
        command: for_help + [spelling for option in options for spelling in spellings(option)]
        for command, options in options_by_command().items()
    }
    assert_kept("commands", found)


def test_variables():
    found = {}
    for option in options_by_command()["ttft serve"]:
        names = [option.envvar] if isinstance(option.envvar, str) else option.envvar or ()
        found |= dict.fromkeys(names, option.opts)
    assert_kept("variables", found)


def test_exit_codes():
    closed = closed_url()

    def exit_code(line):
        return line, run(*line.format(closed=closed).split()).returncode

    with ThreadPoolExecutor(4) as pool:
        assert_kept("exit_codes", dict(pool.map(exit_code, RELEASED["exit_codes"])))


def test_routes(serve, start_sidecar):
    sidecar = start_sidecar("--no-gpus", "--engine", serve(engine()).url, env=environment())

    def answer(line):
        route, _, accept = line.partition(" as ")
        reply = fetch(sidecar.port, route, Accept=accept or "*/*")
        return f"{reply.status} {reply.headers.get_content_type()}"

    assert_kept("routes", {line: answer(line) for line in RELEASED["routes"]})


def test_config_keys():
    assert_kept("config_keys", key_paths(load(FIXTURES / "every-key.yaml")))

    output("check", "--config-only", "--config", "every-key.yaml")


def test_an_unknown_config_key_is_refused(tmp_path):
    """Otherwise a key that went would still be accepted."""
    (tmp_path / "config.yaml").write_text("budgets: [{no_such_key: 1}]")

    output("check", "--config-only", "--config", tmp_path / "config.yaml", code=2)


def test_web_config_keys(serve, tmp_path):
    config = Path(shutil.copy(FIXTURES / "every-web-key.yaml", tmp_path))
    assert_kept("web_config_keys", key_paths(load(config)))
    ca = Authority(tmp_path)
    cert_file, key_file = ca.issue("server")
    # The fixture names one file as both the server's certificate and the clients' CA.
    (tmp_path / "cert.pem").write_bytes(cert_file.read_bytes() + ca.file.read_bytes())
    key_file.rename(tmp_path / "key.pem")
    tls, port, log = ca.client(ca.issue("client")), free_port(), tmp_path / "sidecar.log"
    login = f"Basic {base64.b64encode(b'user:password').decode()}"
    flags = ("--no-gpus", "--engine", serve(engine()).url, "--web.config.file", config)

    with running(serve_command(port, *flags), log, environment()) as process:
        refused = wait_for(lambda: process.poll() is not None or fetch(port, tls=tls))
        assert process.poll() is None, log.read_text()
        reply = fetch(port, tls=tls, Authorization=login)

    headers = load(config)["http_server_config"]["headers"]
    assert (refused.status, reply.status) == (401, 200)
    assert {name: reply.headers[name] for name in headers} == headers


def test_metrics():
    metrics = (metric for section in catalogue.SECTIONS.values() for metric in section)

    assert_kept("metrics", {metric.name: {metric.kind: metric.labels} for metric in metrics})


def test_served_metrics(serve, save, start_sidecar):
    url, found = serve(engine()).url, set()
    config = save(json.dumps({"engines": [{"url": url}], "probes": [{"url": url, "model": MODEL}]}))
    sidecar = start_sidecar("--no-gpus", "--config", config, interval="10ms", env=environment())

    deadline = time.monotonic() + PATIENCE_SECONDS
    while gone("served_metrics", found) and time.monotonic() < deadline:
        time.sleep(0.05)
        found |= set(re.findall(r"^ttft_\w+", fetch(sidecar.port).text, re.MULTILINE))

    assert_kept("served_metrics", found)


def test_explain_json(serve):
    recorded = polls("incident.jsonl.gz")
    refused = recorded[0] | {"t": recorded[-1]["t"] + 1}
    labels = f'engine="0",model_name="{MODEL}",reason="deferred"'
    deferring = f"{recorded[25]['body']}vllm:num_requests_waiting_by_reason{{{labels}}} 1\n"
    mid_incident = [*recorded[:25], recorded[25] | {"body": deferring}]
    reports = [
        explain("--prometheus", serve(prometheus).url),
        explain("-", stdin="\n".join(map(json.dumps, mid_incident))),
        explain("-", stdin="\n".join(map(json.dumps, [*recorded, refused]))),
        explain("spans.jsonl", "--config", "every-key.yaml"),
        explain("start.log"),
        explain("sidecar.prom.gz"),
    ]

    assert_kept("explain_json", key_paths(*reports))


def test_probe_json(serve, tmp_path):
    ca = Authority(tmp_path)
    url = serve(engine(), tls=server_context(ca.issue("server"))).url
    probe, trust = ("probe", url, "--json"), {"SSL_CERT_FILE": str(ca.file)}
    # A budget that it breaks gives a tail, and an engine that cannot be read gives a note.
    flags = ("--budget", "1ms", "--direct", f"127.0.0.1:{free_port()}", "--compare-cache")

    answered = output(*probe, "--model", MODEL, *flags, **trust)
    failed = output(*probe, "--model", "absent", code=1, **trust)

    assert_kept("probe_json", key_paths(json.loads(answered), json.loads(failed)))


def test_recording_keys(serve, tmp_path):
    def record(url, name, code):
        output("record", url, "--duration", "100ms", "--out", tmp_path / name, code=code)
        return map(json.loads, (tmp_path / name).read_text().splitlines())

    lines = [*record(serve(engine()).url, "read", 0), *record(closed_url(), "refused", 1)]

    assert_kept("recording_keys", key_paths(*lines))


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    out = tmp_path_factory.mktemp("generated")
    output("generate", "--out", out)
    return out


@pytest.fixture(scope="module")
def rules(generated):
    groups = (g for path in generated.glob("alerts/*.rules.yml") for g in load(path)["groups"])
    return [rule for group in groups for rule in group["rules"]]


def test_generated_files(generated):
    files = {path.relative_to(generated).as_posix() for path in generated.rglob("*.*")}

    assert_kept("generated_files", files)


def test_alerts(rules):
    assert_kept("alerts", {rule["alert"]: rule["labels"] for rule in rules if "alert" in rule})


def test_annotations(rules):
    found = {rule["alert"]: set(rule["annotations"]) for rule in rules if "alert" in rule}

    assert_kept("annotations", found | {"every alert": set.intersection(*found.values())})


def test_alertmanager_names(generated):
    receivers = load(generated / "alerts/alertmanager.yml")["receivers"]
    templates = re.findall(r'define "(.+?)"', (generated / "alerts/ttft.tmpl").read_text("utf-8"))

    found = {"receivers": [receiver["name"] for receiver in receivers], "templates": templates}
    assert_kept("alertmanager_names", found)


def test_recorded_series(rules):
    assert_kept("recorded_series", {rule["record"] for rule in rules if "record" in rule})


def test_dashboards(generated):
    dashboards = (json.loads(path.read_bytes()) for path in generated.glob("dashboards/*.json"))

    found = {d["uid"]: [v["name"] for v in d["templating"]["list"]] for d in dashboards}
    assert_kept("dashboards", found)


def test_chart_values():
    assert_kept("chart_values", key_paths(load(ROOT / "deploy/helm/values.yaml")))


def test_chart_schema():
    def accepted(schema):
        if "items" in schema:
            return [accepted(schema["items"])]
        named = dict.fromkeys(schema.get("propertyNames", {}).get("enum", ()))
        return named | {key: accepted(value) for key, value in schema.get("properties", {}).items()}

    schema = json.loads((ROOT / "deploy/helm/values.schema.json").read_bytes())
    assert_kept("chart_schema", key_paths(accepted(schema)))
