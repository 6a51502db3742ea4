"""The `ttft` command. A subcommand's module is imported only when it runs."""

import errno
import importlib
import io
import os
import sys
from typing import Any

import click

from ttft_exporter import __version__
from ttft_exporter.model.errors import TtftError
from ttft_exporter.model.text import printable

COMMANDS = ("serve", "explain", "plan", "compare", "record", "probe", "check", "generate", "demo")
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF, errno.EAGAIN)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command

    def main(self, *arguments: Any, **settings: Any) -> Any:
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # it was closed, as by >&-
                setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
        try:
            return super().main(*arguments, **settings)
        except OSError as error:  # click has dealt with a closed pipe
            if error.errno not in _WRITE_ERRORS or error.filename:
                raise
            sys.stdout = None  # or Python would try the same write again as it exits
            sys.exit(f"Error: cannot write the output: {error.strerror}")

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a model's name can be in any script
        try:
            return super().invoke(ctx)
        except TtftError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(error.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ttft")
def main() -> None:
    """Turns an LLM service's time to first token into a latency budget."""
