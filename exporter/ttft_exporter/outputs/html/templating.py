"""Fills a template of `templates/`. Every value is escaped, and its control characters are shown.

Importing this costs 2 MiB, so a sidecar does so only when its page is asked for.
"""

import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from ttft_exporter.model.phases import COLOURS
from ttft_exporter.model.text import clock, counted, duration, percent, printable

_CODE = re.compile(r"`([^`]+)`|((?<![\w-])--[a-z][\w.-]*\w)")
_AMOUNT = re.compile(r"\b\d[\d.,:]* (ms|s|min|h|UTC)\b")  # never broken over two lines


def render(template: str, **values: object) -> str:
    return _environment.get_template(template).render(values)


def asset(name: str) -> Markup:
    """A file of ours, to be put in the page as it is."""
    return Markup(files(__package__).joinpath("templates", name).read_text(encoding="utf-8"))


def prose(text: str) -> Markup:
    """A sentence that was written for the terminal, with its commands and flags set as code."""
    marked = _CODE.sub(lambda m: f"<code>{m[1] or m[2]}</code>", escape(printable(text)))
    return Markup(_AMOUNT.sub(r'<span class="amount">\g<0></span>', marked))


def _shown(value: object) -> object:
    if isinstance(value, float):  # a coordinate, since figures go through a filter
        return f"{round(value, 2):g}"
    if isinstance(value, str) and not (isinstance(value, Markup) or value.isprintable()):
        return printable(value)
    return value


_environment = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {f.__name__: f for f in (clock, counted, duration, percent, prose)}
_environment.globals |= {"asset": asset, "colours": COLOURS}
