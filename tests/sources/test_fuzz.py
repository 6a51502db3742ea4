"""Whatever a parser is given, it gives a sound value or one of our own errors.

Good inputs are damaged here and there, which reaches deeper than input that is random throughout.
The seeds are fixed; FUZZ_ROUNDS=100 runs a hundred times as many cases.
"""

import copy
import gzip
import json
import math
import os
import random
import re
from functools import partial

import pytest
import yaml
from google.protobuf.json_format import MessageToDict

from harness.simulators.otlp import export_body, export_message, flat_spans
from harness.simulators.vllm_metrics import T0, Rank, Request, polls_of, scrape_text
from ttft_exporter.config import Config, units
from ttft_exporter.config.loader import load_config
from ttft_exporter.explain.from_files import explain_files
from ttft_exporter.model.errors import ConfigError, TtftError, UnreadableError
from ttft_exporter.model.readings import Record
from ttft_exporter.outputs.as_json import report_json
from ttft_exporter.outputs.status_page import render_status_page
from ttft_exporter.plumbing.address import collector_address, metrics_address
from ttft_exporter.plumbing.json_lines import entries
from ttft_exporter.sources.spans import protobuf

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 1))
# fmt: off
NUMBERS = [
    "0", "-0", "-1", "0.5", "1e-320", "1e18", "1e308", "1e999", "NaN", "+Inf", "-Inf", "9" * 30,
    "9" * 5000,
]
TEXTS = [
    *NUMBERS, "", "%zz", "&a", "<<", "..", "!!binary", "\x1b[31m", *"\"'\\{}[]:,.-=#@/?%*~ \n\t\0",
    *"\ufeff\u00a0\u2028\u00b2\u0663\u0130\u2100\U0001f600",
]
VALUES = [
    None, True, 0, -1, 0.5, 1e-320, 1e18, 1e308, 2**64, 10**400, math.nan, math.inf, [], {}, [[]],
    [None], {"a": {}}, "\ud800", *TEXTS,
]
# fmt: on
REQUESTS = [Request(at=T0 + i / 2, queue=i * 1.2, cached=10 * i) for i in range(3)]
CONFIG = """
version: 1
engines:
  - {url: "http://u:p@a:8000/v1", name: a, stall_after: 5s, model: m, serving_role: prefill, log: x}
  - {url: "b:8000", drain: [records], dns: true}
  - {url: "c:8000", gpus: {file: f, uuids: [GPU-8932f937-d72c-4106-c12f-20bd9faed9f6]}}
budgets:
  - {name: chat, model: "l*", max_prompt_tokens: 8000, ttft: 2s, target: 95%, per_token: 50ms}
  - {name: rest, phases: {queue: 500ms, prefill: 1.2s}}
records: {grpc: 4317, http: "[::1]:4318", forward: "grpc://collector:4317"}
probes: [{name: p, url: "https://g/v1", direct: "a:8000", model: m, interval: 30s, timeout: 10s}]
monitoring: {group_by: [cluster], selector: 'job="ttft"', period: 30d, runbook_url: "https://r/"}
gpus: {enabled: true}
"""


def garbled(text, rng):
    for _ in range(rng.randint(1, 2)):
        at = rng.randint(0, len(text))
        end = at + rng.choice([0, 0, 1, 3, 40, len(text)])
        text = text[:at] + rng.choice([*TEXTS, text[rng.randint(0, at) : at]]) + text[end:]
    return text


def corrupted(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(rng.randint(0, 2)) + data[at + rng.choice([0, 1, 2, 9999]) :]


def reshaped(tree, rng):
    """With one value, at any depth, dropped or replaced."""

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    tree = copy.deepcopy(tree)
    node, key = rng.choice(list(places(tree)))
    if rng.random() < 0.15:
        del node[key]
    elif isinstance(node[key], str) and rng.random() < 0.5:
        node[key] = garbled(node[key], rng)
    else:
        node[key] = rng.choice(VALUES)
    return tree


def misreported(text, rng):
    """A scrape that is still well-formed, with another number, a line lost or a line twice."""
    lines = text.splitlines(keepends=True)
    totals = [i for i, line in enumerate(lines) if not re.search(r'le="\d', line)]
    at = rng.choice(rng.choice([totals, range(len(lines))]))
    renumbered = f"{lines[at].rpartition(' ')[0]} {rng.choice(NUMBERS)}\n"
    lines[at] = rng.choice([renumbered, renumbered, renumbered, "", lines[at] * 2])
    return "".join(lines)


def as_lines(objects):
    return "".join(f"{json.dumps(each)}\n" for each in objects)


def fuzz(cases, damage, check, errors):
    """Both outcomes must occur, or the damage is too light or too heavy to test anything."""
    refused = 0
    for seed in range(cases * ROUNDS):
        given = damage(random.Random(seed))
        try:
            check(given)
        except errors as error:
            refused += 1
            message = str(error)
        except Exception as error:
            error.add_note(f"seed {seed}: {given!r:.2000}")
            raise
        else:
            continue
        assert message.strip(), f"seed {seed}"
    assert 0 < refused < cases * ROUNDS


@pytest.fixture
def explain(save):
    def explain(*contents):
        paths = [str(save(content, f"file{i}")) for i, content in enumerate(contents)]
        report = explain_files(paths, Config(), own_budgets=False)
        render_status_page(report).encode()
        for model in json.loads(json.dumps(report_json(report), allow_nan=False))["models"]:
            phases, budget = model.get("phases", {}), model.get("budget", {})
            assert min([*phases.values(), *model.get("ttft", {}).values(), 0]) == 0
            assert 0 <= budget.get("breaches", 0) <= budget.get("requests", 0)
            if phases:
                assert sum(phases.values()) == pytest.approx(model["ttft"]["mean"], 1e-3, 1e-3)

    return explain


@pytest.mark.parametrize(
    ("parse", "samples", "is_sound"),
    [
        (units.parse_duration, ["2s", "1m 30s", "1.5"], lambda s: 0 <= s < math.inf),
        (units.parse_share, ["99.5%", "0.95"], lambda ratio: 0 < ratio < 1),
        (units.parse_tokens, ["8000", "32,768"], lambda tokens: tokens > 0),
        (units.parse_name, ["chat"], lambda name: name and name.isprintable()),
        (
            partial(units.parse_listen_address, default_host=""),
            [":10076", "[::1]:80", "host:80"],
            lambda listener: 0 <= listener[1] < 65536,
        ),
    ],
    ids=["duration", "target", "tokens", "name", "listener"],
)
def test_units(parse, samples, is_sound):
    def check(text):
        assert is_sound(parse(text))

    fuzz(1000, lambda rng: garbled(rng.choice(samples), rng), check, ConfigError)


@pytest.mark.parametrize(
    "parse", [metrics_address, lambda url: collector_address(url).address], ids=["engine", "otlp"]
)
def test_addresses(parse):
    samples = ["http://user:pass@host:8000/v1?key=k", "[::1]:8000", "8000", "grpcs://host/a b"]

    def check(url):
        address = parse(url)
        assert 0 < address.port < 65536
        assert re.fullmatch(r"/[!-~]*", address.path + address.query)  # fit for a request line
        assert str(address).isprintable()
        address.host.encode("idna")  # as connecting to it does

    fuzz(2000, lambda rng: garbled(rng.choice(samples), rng), check, ConfigError)


def test_configs(save):
    tree = yaml.safe_load(CONFIG)

    def damage(rng):
        return garbled(CONFIG, rng) if rng.random() < 0.3 else json.dumps(reshaped(tree, rng))

    def check(text):
        config = load_config(str(save(text)))
        assert config.budgets_for("any model").unsized.ttft > 0
        " ".join([*config.warnings(), *(engine.name for engine in config.engines)]).encode()

    fuzz(100, damage, check, ConfigError)


def test_json_lines():
    objects = [{"t": index, "nested": [{"a": "b"}]} for index in range(4)]
    samples = [as_lines(objects), json.dumps(objects, indent=1)]

    def check(text):
        lines = text.split("\n")
        for number, entry in entries(iter(f"{line}\n" for line in lines), lambda _: None):
            assert isinstance(entry, dict)
            assert 1 <= number <= len(lines)

    fuzz(1000, lambda rng: garbled(rng.choice(samples), rng), check, UnreadableError)


def test_recordings(explain):
    polls = [
        {"t": poll.at, "status": 200, "body": poll.body, "took": 0.01, "clock_offset": 0}
        for poll in polls_of(REQUESTS, interval=2, linger=1)
    ]

    def damage(rng):
        if (kind := rng.random()) < 0.1:
            return corrupted(gzip.compress(as_lines(polls).encode(), mtime=0), rng)
        if kind < 0.6:
            return as_lines(reshaped(polls, rng))
        odd = rng.choice(polls)
        return as_lines(p | {"body": misreported(p["body"], rng)} if p is odd else p for p in polls)

    fuzz(50, damage, explain, TtftError)


def test_spans_in_json(explain):
    forms = [list(flat_spans(export_body(REQUESTS))), [MessageToDict(export_message(REQUESTS))]]

    def damage(rng):
        form = rng.choice(forms)
        return garbled(as_lines(form), rng) if rng.random() < 0.2 else as_lines(reshaped(form, rng))

    fuzz(150, damage, explain, TtftError)


def test_spans_in_protobuf():
    body = export_body(REQUESTS, resource={"ttft.target": "a"})

    def check(data):
        for span in (span for batch in protobuf.decode(data) for span in batch.spans):
            if isinstance(span, Record):
                assert 0 <= span.ttft <= span.duration < math.inf
                assert all(0 <= seconds < math.inf for seconds in span.phases.values())

    fuzz(1000, partial(corrupted, body), check, UnreadableError)


def test_dumps(explain):
    rank = Rank().serve(5)
    scrapes = [scrape_text(rank), scrape_text(rank.serve(5, queue=3.0))]

    def damage(rng):
        dumps = scrapes[rng.randint(0, 1) :]
        at = rng.randrange(len(dumps))
        dumps[at] = rng.choice([garbled, misreported, misreported])(dumps[at], rng)
        return dumps

    fuzz(100, damage, lambda dumps: explain(*dumps), TtftError)
