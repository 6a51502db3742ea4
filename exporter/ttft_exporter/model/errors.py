"""Failures that a user can act on. Each message names its cause and is shown as it is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class TtftError(Exception):
    """The job could not be done."""

    exit_code = 1


class ConfigError(TtftError):
    """The config or the command line is wrong."""

    exit_code = 2


class UnreadableError(TtftError):
    """An engine's answer, or a file, holds nothing that we can use."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause if line is None else f"line {line}: {cause}")
        self.cause = cause  # the same from poll to poll, so that it is logged once


@contextmanager
def naming(source: str) -> Iterator[None]:
    """Says which file or URL was unreadable."""
    try:
        yield
    except UnreadableError as error:
        raise TtftError(f"{source}: {error}") from None


def bad_status(status: int, hints: Mapping[int, str]) -> UnreadableError:
    hint = hints.get(status, "redirects are not followed" if 300 <= status < 400 else None)
    return UnreadableError(f"it answers HTTP {status}" + (f" ({hint})" if hint else ""))
