"""Writes files so that a failure, such as a full disk, leaves the earlier ones as they were."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ttft_exporter.model.errors import TtftError

_DESCRIPTOR = re.compile(r"/dev/(std|fd/)|/proc/")


def write_files(texts: Mapping[Path, str]) -> None:
    """None is replaced until all are written. A link, and a file's mode and owner, stay."""
    with contextlib.ExitStack() as clean_up:
        drafts: dict[Path, Path] = {}
        for path, text in texts.items():
            with _naming(path):
                if _DESCRIPTOR.match(str(path)) or (path.exists() and not path.is_file()):
                    with path.open("ab") as stream:
                        stream.write(text.encode())
                elif path.exists() and not _is_replaceable(path.resolve()):
                    path.write_bytes(text.encode())
                else:
                    drafts[path] = _draft(path, text, clean_up)
        for path, draft in drafts.items():
            with _naming(path):
                try:
                    draft.replace(os.path.realpath(path))
                except OSError:  # such as a file that is mounted by itself
                    path.write_bytes(draft.read_bytes())


def _is_replaceable(path: Path) -> bool:
    """A read-only file must not be replaced, and one in a read-only folder cannot be."""
    return os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)


def _draft(path: Path, text: str, clean_up: contextlib.ExitStack) -> Path:
    draft = Path(os.path.realpath(path)).with_name(f".ttft-{os.urandom(8).hex()}.tmp")
    with draft.open("xb") as file:
        clean_up.callback(draft.unlink, missing_ok=True)
        with contextlib.suppress(OSError):  # there is no earlier file, or only root may
            earlier = path.stat()
            draft.chmod(earlier.st_mode)
            os.chown(draft, earlier.st_uid, earlier.st_gid)
        file.write(text.encode())
    return draft


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TtftError(f"cannot write {path}: {error.strerror}") from None
