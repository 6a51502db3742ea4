"""Builds deploy/Dockerfile with buildah, on a Debian base that is made here, and runs it."""

import json
import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness.paths import ROOT, TOOLS
from harness.real.processes import free_port, get, running, wait_for
from harness.real.programs import installed_program, missing
from tests.deploy.tools import SIDECAR, run
from ttft_exporter import __version__

pytestmark = pytest.mark.deploy
MAX_ADDED_MIB = 80
# A container runtime's part: a read-only root, a process 1 and the image's user.
AS_A_CONTAINER = """
root=$1 user=$2; shift 2
mount --bind "$root" "$root"; mount -o remount,bind,ro "$root"; mount -t proc proc "$root/proc"
exec chroot --userspec="$user" "$root" env -i "$@"
"""


@dataclass
class Image:
    buildah: tuple
    container: str
    root: Path
    config: dict

    def command(self, *words):
        namespaces = ("unshare", "--mount", "--pid", "--fork")
        inside = (self.root, self.config["User"], *self.config["Env"], *words)
        return [*namespaces, "sh", "-ec", AS_A_CONTAINER, "sh", *inside]


def base_archive():
    archive = TOOLS / "image-base.tar"
    if not archive.exists():
        apt = Path("/etc/apt")
        candidates = (apt / "sources.list.d/debian.sources", apt / "sources.list")
        sources = next((path for path in candidates if path.exists()), None)
        unfinished = archive.with_name(f"image-base-{os.getpid()}.tar")
        packages = "--include=python3,python3-venv,python3-pip,libstdc++6"
        run("mmdebstrap", "--variant=essential", packages, "", unfinished, sources)
        unfinished.rename(archive)
    return archive


def buildah_in(folder):
    """Overlays are many times faster than copies, but not every file system can hold them."""
    overlay, copies = (
        (
            "buildah",
            f"--root={folder}/{driver}-store",
            f"--runroot={folder}/{driver}-run",
            f"--storage-driver={driver}",
        )
        for driver in ("overlay", "vfs")
    )
    return copies if run(*overlay, "images", check=False).returncode else overlay


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    programs = [installed_program(name, name) for name in ("buildah", "mmdebstrap")]
    if os.geteuid() != 0 or not all(programs):
        missing("buildah and mmdebstrap", "run as root on Debian")
    folder = tmp_path_factory.mktemp("image")
    buildah = buildah_in(folder)
    base = run(*buildah, "from", "scratch").stdout.strip()
    run(*buildah, "add", base, base_archive(), "/")
    # The build takes its wheels from a folder, so it needs none of this machine's network settings.
    offline = ("--env=PIP_NO_INDEX=1", "--env=PIP_FIND_LINKS=/wheels", "--env=PATH=/usr/bin:/bin")
    run(*buildah, "config", *offline, base)
    asked = "import sys; print('{}.{}'.format(*sys.version_info))"
    version = run(
        *buildah, "run", "--isolation=chroot", base, "python3", "-c", asked
    ).stdout.strip()
    run(*buildah, "commit", "--rm", base, "localhost/base")
    download = (
        sys.executable,
        "-m",
        "pip",
        "download",
        "-d",
        folder / "wheels",
        "--only-binary=:all:",
    )
    run(*download, "--python-version", version, "-c", ROOT / "constraints.txt", "hatchling", ROOT)
    build = ("build", "--isolation=chroot", "--pull-never", f"--volume={folder}/wheels:/wheels:ro")
    build += ("--build-arg=BASE=localhost/base", "-f", "deploy/Dockerfile", "-t", "localhost/ttft")
    run(*buildah, *build, ".", cwd=ROOT)
    container = run(*buildah, "from", "--pull-never", "localhost/ttft").stdout.strip()
    config = json.loads(run(*buildah, "inspect", "localhost/ttft").stdout)["OCIv1"]["config"]
    yield Image(buildah, container, Path(run(*buildah, "mount", container).stdout.strip()), config)
    run(*buildah, "rm", "--all")
    run(*buildah, "rmi", "--all", "--force")


def test_buildah_runs_it_as_the_user_that_the_manifests_name(image):
    def inside(*command):
        return run(*image.buildah, "run", "--isolation=chroot", image.container, *command).stdout

    assert __version__ in inside("ttft", "--version")
    assert int(inside("id", "-u")) == SIDECAR["securityContext"]["runAsUser"]


def test_it_adds_only_the_pinned_dependencies_and_little_weight(image):
    pins = {line.split(" ;")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    installed = {
        path.stem.lower().replace("-", "==").replace("_", "-")
        for path in image.root.glob("opt/ttft/lib/*/site-packages/*.dist-info")
    }
    added = sum(path.lstat().st_size for path in (image.root / "opt").rglob("*")) / (1 << 20)
    print(f"The image adds {added:.0f} MiB to its base.")

    assert installed - pins == {f"ttft-exporter=={__version__}"}
    assert added < MAX_ADDED_MIB
    assert not (image.root / "source").exists()


def test_as_process_1_on_a_read_only_root_it_serves_and_exits_0_at_sigterm(image, serve, tmp_path):
    assert "Read-only" in run(*image.command("touch", "/tmp/file"), check=False).stderr
    address = f"127.0.0.1:{free_port()}"
    stuck = serve(lambda _: time.sleep(30))
    flags = [f"--web.listen-address={address}", f"--engine={stuck.url}"]
    flags += [f"--records.grpc={free_port()}", f"--records.http={free_port()}"]
    command = image.command(*image.config["Entrypoint"], *image.config["Cmd"], *flags)
    with running(command, tmp_path / "log") as outer:
        wait_for(lambda: outer.poll() is not None or get(f"http://{address}/metrics"), 60)
        assert outer.poll() is None, (tmp_path / "log").read_text()
        wait_for(lambda: stuck.seen)
        pid = int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text())
        assert f"NSpid:\t{pid}\t1\n" in Path(f"/proc/{pid}/status").read_text()
        signalled = time.monotonic()
        os.kill(pid, signal.SIGTERM)

        assert outer.wait(10) == 0
        print(f"It exited {time.monotonic() - signalled:.2f} s after SIGTERM.")
