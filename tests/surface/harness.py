"""Runs `ttft` as a user does, and stands in for the servers that it talks to."""

import contextlib
import gzip
import http.client
import ipaddress
import json
import os
import re
import socket
import ssl
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families

TTFT = Path(sys.executable).with_name("ttft")
FIXTURES = Path(__file__).with_name("fixtures")
LOOPBACK = "127.0.0.1"
MODEL = "demo/simulated-llm"
PATIENCE_SECONDS = 30


def environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith("TTFT_")} | more


def ttft(*arguments, stdin="", **variables):
    return subprocess.run(
        [TTFT, *arguments],
        input=stdin,
        capture_output=True,
        text=True,
        cwd=FIXTURES,
        env=environment(**variables),
        timeout=PATIENCE_SECONDS,
    )


def output(*arguments, code=0, **options):
    done = ttft(*arguments, **options)
    assert done.returncode == code, done.stderr
    return done.stdout


def explain(*arguments, **options):
    return json.loads(output("explain", "--json", *arguments, **options))


def leaves(tree, path=""):
    """Pairs such as ("models[0].ttft.mean", 1.5)."""
    if isinstance(tree, dict) and tree:
        for key, value in tree.items():
            yield from leaves(value, f"{path}.{key}" if path else key)
    elif isinstance(tree, list) and tree:
        for index, value in enumerate(tree):
            yield from leaves(value, f"{path}[{index}]")
    else:
        yield path, tree


def key_paths(*trees):
    """Such as "models", "models[].ttft" and "models[].ttft.mean"."""
    paths = {re.sub(r"\[\d+\]", "[]", path) for tree in trees for path, _ in leaves(tree)}
    return {path[: end.start()] for path in paths for end in re.finditer(r"\[|(?<!])(\.|$)", path)}


def unzipped(name):
    return gzip.decompress((FIXTURES / name).read_bytes()).decode()


def polls(name):
    return [json.loads(line) for line in unzipped(name).splitlines()]


@contextlib.contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind((LOOPBACK, 0))
        yield held.getsockname()[1]


def get(port, route, headers=None, tls=None):
    if tls:
        connection = http.client.HTTPSConnection(LOOPBACK, port, timeout=10, context=tls)
    else:
        connection = http.client.HTTPConnection(LOOPBACK, port, timeout=10)
    with contextlib.closing(connection):
        connection.request("GET", route, headers=headers or {})
        reply = connection.getresponse()
        return reply, reply.read().decode()


@contextlib.contextmanager
def sidecar(*flags):
    with closed_port() as port:
        command = [TTFT, "serve", "--no-gpus", "--web.listen-address", f"{LOOPBACK}:{port}", *flags]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not _is_open(port):
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline, "the sidecar did not open its port"
                time.sleep(0.02)
            yield port
        finally:
            process.kill()


def _is_open(port):
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0


def write_certificate(folder):
    """One self-signed certificate serves as the CA's, the server's and the client's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    address = x509.IPAddress(ipaddress.ip_address(LOOPBACK))
    day = timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, cert_file, key_file = serialization.Encoding.PEM, folder / "cert.pem", folder / "key.pem"
    cert_file.write_bytes(certificate.public_bytes(pem))
    key_file.write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return cert_file, key_file


@contextlib.contextmanager
def serving(handler, certificate=None):
    with ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        if certificate:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(*certificate)
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.reads = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"])).decode()

    def reply(self, status, text="", kind="text/plain"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())


class Engine(_Handler):
    """Replays the recorded incident's scrapes, and answers completions of its model."""

    scrapes = tuple(poll["body"] for poll in polls("incident.jsonl.gz") if poll["body"])

    def do_GET(self):
        if self.path != "/metrics":
            return self.reply(404)
        self.server.reads += 1
        return self.reply(200, self.scrapes[min(self.server.reads, len(self.scrapes)) - 1])

    def do_POST(self):
        if json.loads(self.body())["model"] != MODEL:
            return self.reply(500)
        deltas = [{"reasoning_content": "Hm"}, {"content": "Yes"}, {"content": "."}]
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        events[-1]["choices"][0]["finish_reason"] = "length"
        usage = {"prompt_tokens": 50, "prompt_tokens_details": {"cached_tokens": 16}}
        timing = {"queue_time_ms": 240, "time_to_first_token_ms": 10, "generation_time_ms": 1}
        events.append({"choices": [], "usage": usage | {"completion_tokens": 3}, "metrics": timing})
        time.sleep(0.25)  # so that the queue is guilty on a busy machine too
        stream = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, events), "[DONE]"))
        return self.reply(200, stream, "text/event-stream")


class Prometheus(_Handler):
    """Evaluates nothing: a query gets the saved sidecar's samples of the first metric it names."""

    samples = tuple(
        sample
        for family in text_string_to_metric_families(unzipped("sidecar.prom.gz"))
        for sample in family.samples
    )

    def do_POST(self):
        form = {key: values[0] for key, values in parse_qs(self.body()).items()}
        name = re.search(r"\bttft_\w+", form["query"])[0]
        result = [
            {
                "metric": {**sample.labels, "instance": "sidecar", "cluster": "east"},
                "values": [[float(form["end"]), str(sample.value)]],
            }
            for sample in self.samples
            if sample.name == name
        ]
        answer = {"status": "success", "data": {"resultType": "matrix", "result": result}}
        self.reply(200, json.dumps(answer), "application/json")
