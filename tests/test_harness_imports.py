"""Tests and benchmarks share code only through harness/."""

import ast
import graphlib

from harness.paths import ROOT

FOLDERS = ("harness", "tests", "benchmarks")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*.py")
}


def imported_by(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            whole = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in whole)


IMPORTS = {module: MODULES.keys() & imported_by(module) for module in MODULES}
PAIRS = [(module, other) for module, others in IMPORTS.items() for other in others]


def test_each_folder_imports_only_itself_and_the_harness():
    assert [(a, b) for a, b in PAIRS if b.split(".")[0] not in ("harness", a.split(".")[0])] == []


def test_nothing_imports_a_test():
    assert [(a, b) for a, b in PAIRS if MODULES[b].name.startswith("test_")] == []


def test_no_imports_form_a_cycle():
    graphlib.TopologicalSorter(IMPORTS).prepare()
