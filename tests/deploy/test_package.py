"""The package, installed outside the checkout in each way that people install it."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness.paths import ROOT
from harness.real.processes import TTFT, free_port, get, running, wait_for
from tests.deploy.tools import GUIDE, conda_folder, guide_blocks, run
from ttft_exporter import __version__

pytestmark = pytest.mark.deploy
UV = Path(sys.executable).with_name("uv")
OTHER_PYTHONS = os.environ.get("TTFT_TEST_PYTHONS", "").split()
# pip is slow, so by default it is tried only as the guide uses it.
INSTALLERS = ("pip", "uv") if OTHER_PYTHONS else ("uv",)
WAYS = [(installer, source) for installer in INSTALLERS for source in ("wheel", "sdist", "git")]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Made from the files that git would have, committed or not."""
    folder = tmp_path_factory.mktemp("package")
    clone = folder / "clone"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.stdout.split("\0")):
        if os.path.lexists(ROOT / name):
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name, follow_symlinks=False)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for command in (("init",), ("add", "-A"), (*author, "commit", "--no-verify", "-m", "Test")):
        run("git", *command, cwd=clone)
    run(UV, "build", "--python", sys.executable, "-o", folder, clone)  # the wheel from the sdist
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{clone.as_uri()}", "clone": clone}


def install(installer, source, python, folder):
    if installer == "uv":
        env = {**os.environ, "UV_TOOL_DIR": f"{folder}/tools", "UV_TOOL_BIN_DIR": f"{folder}/bin"}
        run(UV, "tool", "install", "--python", python, source, env=env, cwd=folder)
    else:
        run(python, "-m", "venv", folder)  # with its own pip: an older one fails on a newer Python
        run(folder / "bin/pip", "install", "--no-compile", source, cwd=folder)
    return folder / "bin/ttft"


def check_installed(ttft, folder, engine):
    """It generates the same files as the checkout, and serves with both span receivers loaded."""
    assert __version__ in run(ttft, "--version", cwd=folder).stdout
    assert "demo" in run(ttft, "--help", cwd=folder).stdout  # this imports every command
    written = run(ttft, "generate", "--out", ".", cwd=folder).stdout.split()
    assert len(written) > 2
    for name in written:
        assert (folder / name).read_bytes() == (ROOT / name).read_bytes()
    address = f"127.0.0.1:{free_port()}"
    command = [ttft, "serve", "--engine", engine.url, "--web.listen-address", address]
    command += ["--records.grpc", free_port(), "--records.http", free_port()]
    with running(command, folder / "serve.log"):
        assert "<style" in wait_for(lambda: get(f"http://{address}/"), 60)
        wait_for(lambda: 'unreadable"' in get(f"http://{address}/metrics") and engine.seen)
    assert "Traceback" not in (folder / "serve.log").read_text()


@pytest.mark.parametrize(("installer", "source"), WAYS)
def test_each_way_of_installing_works(installer, source, sources, tmp_path, serve):
    ttft = install(installer, sources[source], sys.executable, tmp_path)

    check_installed(ttft, tmp_path, serve())


@pytest.mark.parametrize(("installer", "source"), [("pip", "wheel"), ("uv", "git")])
@pytest.mark.parametrize("version", OTHER_PYTHONS or [None])
def test_other_pythons_run_it_too(version, installer, source, sources, tmp_path, serve):
    if version is None:
        pytest.skip('set TTFT_TEST_PYTHONS, such as to "3.12 3.15"')
    python = conda_folder(f"python-{version}", f"python={version}") / "python"
    ttft = install(installer, sources[source], python, tmp_path)

    check_installed(ttft, tmp_path, serve())
    if installer == "pip":
        check_tour(ttft, tmp_path)


def check_tour(ttft, folder):
    tour = run(ttft, "demo", "--once", f"--web.listen-address=127.0.0.1:{free_port()}", cwd=folder)
    _, _, busy, incident, remedy, recovery = re.split(r"\d/5 ", " ".join(tour.stdout.split()))
    (slots,) = re.findall(r"Raise --max-num-seqs from 8 to (\d+)", incident)

    assert ("Within budget" in busy, "headroom" in busy, tour.stderr) == (True, True, "")
    assert f"restarts with {slots} slots" in remedy
    assert ("Over budget" in incident, "Within budget" in recovery) == (True, True)


def test_installed_as_the_guide_says_it_gives_the_tour(sources, tmp_path):
    (block,) = guide_blocks("### The package", "### systemd")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = block.replace("/opt/ttft", str(tmp_path))
    run("bash", "-ec", script, cwd=sources["clone"], env={**os.environ, "PATH": path})

    check_tour(tmp_path / "bin/ttft", tmp_path)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ttft ex", "explain"), ("ttft serve --config.f", "--config.fallback")],
)
def test_bash_completes_commands_and_flags(typed, offered):
    setup = re.search(r"\| bash \| `(.*)` \|", GUIDE.read_text())[1]
    script = f"""{setup}
        COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}
        $(complete -p ttft | sed 's/.*-F //'); echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(TTFT).parent}{os.pathsep}{os.environ['PATH']}"

    assert run("bash", "-c", script, env={**os.environ, "PATH": path}).stdout == f"{offered}\n"
