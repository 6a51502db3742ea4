"""Hands the settings that are written into manifests to the real command's own parsers."""

import os
from unittest import mock

import click

from ttft_exporter.cli import main
from ttft_exporter.config.loader import load_config


def parsed(arguments, variables=None):
    """Raises on a flag, a value or a TTFT_ variable that the command does not know."""
    variables = {name: text for name, text in (variables or {}).items() if name.startswith("TTFT_")}
    command = main.get_command(click.Context(main), arguments[0])
    if arguments[0] == "serve":
        assert set(variables) <= {option.envvar for option in command.params}
    with mock.patch.dict(os.environ, variables):
        return command.make_context(arguments[0], list(arguments[1:])).params


def variables_of(container):
    return {variable["name"]: variable.get("value", "") for variable in container.get("env", [])}


def loaded(text, folder):
    (path := folder / "config.yaml").write_text(text)
    return load_config(str(path))
