"""Runs programs until its standard input closes, then ends them and removes their folder.

The kernel closes that pipe however the demo ends, SIGKILL included. It is run as a script, with
the folder and a JSON object of commands by name.
"""

import contextlib
import ctypes
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

_PR_SET_PDEATHSIG = 1


def main(folder: Path, commands: dict[str, list[str]]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        for name, command in commands.items():
            with (folder / f"{name}.log").open("w") as log:
                try:
                    program = subprocess.Popen(
                        command,
                        cwd=folder,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        preexec_fn=_die_with_parent,
                    )
                except OSError as error:
                    print(error, file=log)
                    continue
            stack.callback(program.wait)
            stack.callback(program.kill)  # its data goes too, so there is nothing to flush
        sys.stdin.read()


def _die_with_parent() -> None:
    """For when this script is killed as well."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
