"""What import-linter cannot check of the project's layout."""

import ast
import graphlib
from collections import Counter

import grimp
import pytest

from harness.paths import ROOT

SOURCE = ROOT / "exporter" / "ttft_exporter"
FOLDERS = ("exporter", "tests", "harness", "benchmarks", "docs", "deploy", "alerts", "dashboards")


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("ttft_exporter", "harness", "tests", "benchmarks", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_nothing_imports_a_test(imports):
    assert [module for used in imports.values() for module in used if ".test_" in module] == []


def test_no_folder_has_over_20_files():
    files = (path for top in FOLDERS for path in (ROOT / top).rglob("*") if path.is_file())
    sizes = Counter(path.parent for path in files if "__pycache__" not in path.parts)

    assert {folder: size for folder, size in sizes.items() if size > 20} == {}


def test_no_module_imports_itself_through_others_not_even_through_its_package(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_a_class_name_means_one_thing():
    trees = (ast.parse(path.read_text()) for path in SOURCE.rglob("*.py"))
    names = Counter(n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef))

    assert [name for name, uses in names.items() if uses > 1 and name[0] != "_"] == []
