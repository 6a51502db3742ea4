"""What the commands do when their output cannot be written."""

import os
import resource
import subprocess
from functools import partial
from pathlib import Path

import pytest

from harness.real.processes import TTFT
from harness.real.servers import ttft
from harness.simulators.staged_engine import StagedEngine
from harness.simulators.vllm_metrics import Rank, scrape_text
from ttft_exporter.model.errors import TtftError
from ttft_exporter.plumbing.writing import write_files


@pytest.fixture
def dump(save):
    return save(scrape_text(Rank().serve(5)))


def files_of_at_most(size):
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (size, size))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_failed_write_keeps_the_earlier_report(dump, save, tmp_path):
    html, before = save("earlier", "report.html"), contents(tmp_path)

    result = ttft("explain", dump, "--html", html, preexec_fn=files_of_at_most(999))

    assert (result.returncode, result.stderr) == (
        1,
        f"Error: cannot write {html}: File too large\n",
    )
    assert contents(tmp_path) == before


def test_a_failed_write_keeps_the_whole_earlier_set(save, tmp_path):
    config, out = save("monitoring: {period: 7d, group_by: [region]}"), tmp_path / "out"
    ttft("generate", "--out", out)
    (last := out / "alerts/runbooks.md").unlink()
    last.symlink_to(tmp_path / "no such folder/runbooks.md")
    before = contents(out)

    result = ttft("generate", "--out", out, "--config", config)

    assert (result.returncode, result.stdout) == (1, "")
    assert f"cannot write {last}" in result.stderr
    assert contents(out) == before


def test_a_link_and_a_mode_stay_and_a_new_file_gets_the_usual_mode(save, tmp_path):
    target, link, new = save("earlier", "target"), tmp_path / "link", tmp_path / "new"
    usual = target.stat().st_mode
    target.chmod(0o640)
    link.symlink_to("target")

    write_files({link: "é", new: ""})

    assert (link.readlink(), target.read_bytes()) == (Path("target"), "é".encode())
    assert (target.stat().st_mode & 0o777, new.stat().st_mode) == (0o640, usual)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_it_is_the_files_permission_that_counts_and_not_its_folders(save, tmp_path, stack):
    locked, free = save("earlier", "locked"), save("earlier", "free")
    locked.chmod(0o444)
    with pytest.raises(TtftError, match="Permission denied"):
        write_files({locked: "new"})
    tmp_path.chmod(0o555)
    stack.callback(tmp_path.chmod, 0o755)
    write_files({free: "new"})

    assert (locked.read_text(), free.read_text()) == ("earlier", "new")


def test_a_pipe_or_standard_output_is_written_to_and_not_replaced(dump, tmp_path, stack):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    stack.callback(os.close, reader)
    write_files({pipe: "hello"})
    with (saved := tmp_path / "saved").open("w") as stdout:
        subprocess.run([TTFT, "explain", dump, "--json", "--html", "/dev/stdout"], stdout=stdout)

    assert os.read(reader, 99) == b"hello"
    assert saved.read_text().startswith("{")
    assert "</html>" in saved.read_text()


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "explain {dump}",
        "explain {dump} --json",
        "check --config-only",
        "generate --out {dump}.out",
        "probe {url} --model llama",
    ],
)
def test_a_full_output_gives_a_message_and_a_closed_one_none(command, dump, serve, stack):
    def said(**options):
        result = subprocess.run([TTFT, *arguments], stderr=subprocess.PIPE, text=True, **options)
        return result.returncode, result.stderr

    url = serve(StagedEngine(pace=0)).url
    arguments = [word.format(dump=dump, url=url) for word in command.split()]
    full, (reader, unread) = os.open("/dev/full", os.O_WRONLY), os.pipe()
    os.close(reader)
    stack.callback(os.close, unread)
    stack.callback(os.close, full)

    assert said(stdout=full) == (1, "Error: cannot write the output: No space left on device\n")
    assert said(stdout=unread) == (1, "")
    assert said(preexec_fn=partial(os.close, 1)) == (0, "")
