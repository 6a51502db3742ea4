import subprocess

from tests.support import metrics_reference
from tests.support.captures import ROOT
from tests.support.programs import prometheus_program
from tests.support.servers import ttft


def test_the_generated_files_in_the_repository_are_current(tmp_path):
    assert ttft("generate", "--out", tmp_path).returncode == 0
    made = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.glob("*/*")}

    assert made == {name: (ROOT / name).read_bytes() for name in made}, "run `make generate`"
    assert metrics_reference.PATH.read_text() == metrics_reference.reference(), (
        "run `make generate`"
    )


def test_promtool_accepts_the_rules():
    command = [prometheus_program("promtool"), "check", "rules", *ROOT.glob("alerts/*.rules.yml")]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
