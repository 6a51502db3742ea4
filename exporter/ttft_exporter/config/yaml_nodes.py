"""Walks YAML nodes rather than loaded values, so that every error has its line and key.

It also keeps scalars as they were typed: a model called `1.10` or `no` stays that text.
"""

import difflib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml

from ttft_exporter.config.units import parse_path
from ttft_exporter.model.errors import ConfigError

T = TypeVar("T")
MAX_DEPTH = 20
MAX_MERGES = 20
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


@dataclass(frozen=True, slots=True)
class Node:
    file: str
    key: str  # the path from the top, such as budgets[0].ttft
    line: int
    value: yaml.Node | None

    def error(self, message: str) -> ConfigError:
        key = f" {self.key}:" if self.key else ""
        return ConfigError(f"{self.file}:{self.line}:{key} {message}")

    def scalar(self, parse: Callable[[str], T]) -> T:
        if self._is_empty():
            raise self.error("it has no value")
        if not isinstance(self.value, yaml.ScalarNode):
            raise self.error("expected a single value, not a list or keys")
        return self.checked(parse, self.value.value)

    def checked(self, make: Callable[..., T], *arguments: Any, **settings: Any) -> T:
        """Gives any ConfigError this node's line and key."""
        try:
            return make(*arguments, **settings)
        except ConfigError as error:
            raise self.error(str(error)) from None

    def path(self) -> str:
        """A relative one is taken from the folder of the file that names it."""
        typed = self.scalar(parse_path)
        return typed if typed == "-" else str(Path(self.file).parent / typed)

    def items(self) -> list["Node"]:
        if self._is_empty():
            return []
        if not isinstance(self.value, yaml.SequenceNode):
            raise self.error("expected a list; start each entry with '- '")
        return [
            Node(self.file, f"{self.key}[{index}]", item.start_mark.line + 1, item)
            for index, item in enumerate(self.value.value)
        ]

    def named(self, read: Callable[["Node"], T], noun: str, most: int) -> dict[str, T]:
        """A list of things, by their `name`."""
        if len(items := self.items()) > most:
            raise items[most].error(f"over {most} {noun}s")
        found: dict[str, Any] = {}
        for item in items:
            thing: Any = read(item)
            if thing.name in found:
                raise item.error(f"another {noun} is called {thing.name!r}; give each a name")
            found[thing.name] = thing
        return found

    def fields(self, known: Collection[str] | None) -> dict[str, "Node"]:
        """With None, any key is allowed."""
        return self._fields(known, iter(range(MAX_MERGES)))

    def _fields(
        self, known: Collection[str] | None, merges_left: Iterator[int]
    ) -> dict[str, "Node"]:
        if self._is_empty():
            return {}
        if not isinstance(self.value, yaml.MappingNode):
            keys = f", with keys from: {', '.join(known)}" if known else ""
            raise self.error(f"expected 'key: value' lines{keys}")
        inherited: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in self.value.value:
            line = key.start_mark.line + 1
            if key.tag == _MERGE:
                for base in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if next(merges_left, None) is None:
                        raise self.error(f"over {MAX_MERGES} merges with '<<'")
                    merged = Node(self.file, self.key, line, base)._fields(known, merges_left)
                    inherited = merged | inherited
                continue
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            # In `{url:http://user:password@host}`, which lacks a space, all of it is the key.
            shown = name.partition(":")[0][:100]
            node = Node(self.file, f"{self.key}.{shown}".lstrip("."), line, value)
            if known is not None and name not in known:
                raise node.error(_unknown_key(name, known))
            if name in own:
                raise node.error(f"it is set twice, first on line {own[name].line}")
            own[name] = node
        return inherited | own

    def _is_empty(self) -> bool:
        return self.value is None or self.value.tag == _NULL


def parse_yaml(text: str, file: str) -> Node:
    # Text pasted from a web page or a chat is often indented with no-break spaces.
    text = text.replace("\u00a0", " ")
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise ConfigError(f"{file}: it is nested over {MAX_DEPTH} levels deep")
        documents = [d for d in yaml.compose_all(text, yaml.SafeLoader) if d.tag != _NULL]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{file}:{line}: {_syntax_problem(error)}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file}: it has control characters; is it a text file?") from None
    if documents[1:]:
        raise ConfigError(f"{file}:{documents[1].start_mark.line + 1}: a second YAML document")
    top = documents[0] if documents else None
    return Node(file, "", top.start_mark.line + 1 if top else 1, top)


def _unknown_key(name: str, known: Collection[str]) -> str:
    if ":" in name:
        return "the colon after a key needs a space after it"
    nearest = difflib.get_close_matches(name[:100].lower(), known, n=1, cutoff=0.5)
    if nearest:
        return f"unknown key; did you mean {nearest[0]!r}?"
    return f"unknown key; the keys here are: {', '.join(known)}"


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    """Without PyYAML's excerpt of the line, which may hold a password."""
    if "'\\t'" in (error.problem or ""):
        return "a tab; YAML is indented with spaces"
    if "alias" in f"{error.context} {error.problem}":
        return 'a value that starts with * needs quotes, as in model: "*"'
    return f"not valid YAML: {error.problem}"
