"""Runs `ttft` on the released fixtures, and reads what it gives."""

import gzip
import json
import os
import re
from pathlib import Path

from harness.real.servers import ttft

FIXTURES = Path(__file__).with_name("fixtures")


def environment(**more):
    return {k: v for k, v in os.environ.items() if not k.startswith("TTFT_")} | more


def run(*arguments, stdin="", **variables):
    return ttft(*arguments, input=stdin, cwd=FIXTURES, env=environment(**variables))


def output(*arguments, code=0, **options):
    done = run(*arguments, **options)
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
