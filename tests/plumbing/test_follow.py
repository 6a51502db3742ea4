"""Following a file that another program writes."""

import os

import pytest

from ttft_exporter.plumbing.follow import Follower


@pytest.fixture
def path(tmp_path):
    return tmp_path / "engine.log"


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_only_whole_new_lines_come(path):
    append(path, b"\xef\xbb\xbfone\r\ntw")
    follower = Follower(path)
    assert follower.lines() == ["one"]
    assert follower.lines() == []
    append(path, b"o \xc3")
    assert follower.lines() == []
    append(path, b"\xa9\n")
    assert follower.lines() == ["two é"]


@pytest.mark.parametrize("from_end", [False, True])
def test_a_file_that_appears_late_is_read_whole(path, from_end):
    follower = Follower(path, from_end=from_end)
    assert (follower.lines(), follower.problem) == ([], "no such file or directory")
    append(path, b"one\n")
    assert (follower.lines(), follower.problem) == (["one"], None)


@pytest.mark.parametrize(("old", "new"), [(b"old\n", b"new\n"), (b"old\nha", b"lf\nnew\n")])
def test_from_the_end_nothing_old_comes(path, old, new):
    append(path, old)
    follower = Follower(path, from_end=True)
    assert follower.lines() == []
    append(path, new)
    assert follower.lines() == ["new"]


def test_a_rotated_file_is_finished_before_its_successor(path):
    append(path, b"one\n")
    follower = Follower(path)
    follower.lines()
    rotated = path.rename(path.with_suffix(".1"))
    append(rotated, b"two\n")
    assert follower.lines() == ["two"]
    append(rotated, b"three")
    append(path, b"four\n")
    assert follower.lines() == ["three", "four"]


@pytest.mark.parametrize("new", ["b", "longer than what was there"])
def test_a_file_that_was_emptied_is_read_from_its_start(path, new):
    path.write_text("first\n")
    follower = Follower(path)
    follower.lines()
    path.write_text(f"{new}\n")
    assert follower.lines() == [new]


def test_a_writer_that_keeps_its_place_after_truncation_loses_nothing(path):
    with path.open("wb", buffering=0) as writer:
        writer.write(b"first\n")
        follower = Follower(path)
        follower.lines()
        os.truncate(path, 0)
        writer.write(b"second\n")
        assert follower.lines() == ["second"]


def test_long_lines_are_dropped_and_work_is_bounded(path):
    append(path, b"x" * 100 + b"\nshort\n" + b"y" * 11 + b"\nend\n")
    follower = Follower(path, max_line_bytes=10, max_bytes_per_call=32)
    assert (follower.lines(), follower.behind) == ([], True)
    assert [line for _ in range(3) for line in follower.lines()] == ["short", "end"]
    assert (follower.lines(), follower.behind) == ([], False)


def test_a_pipe_never_blocks(path):
    os.mkfifo(path)
    follower = Follower(path)
    assert follower.lines() == []
    with path.open("wb", buffering=0) as writer:
        assert follower.lines() == []
        writer.write(b"one\n")
        assert follower.lines() == ["one"]


def test_a_directory_is_a_problem_not_a_crash(tmp_path):
    follower = Follower(tmp_path)
    assert (follower.lines(), follower.problem) == ([], "is a directory")
