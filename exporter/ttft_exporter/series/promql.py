"""Writes selectors from labels that came from outside."""

import json
import re
from collections.abc import Iterable


def one_of(label: str, values: Iterable[str]) -> str:
    literals = (re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", value) for value in sorted(set(values)))
    return f"{label}=~{json.dumps('|'.join(literals), ensure_ascii=False)}"


def selecting(name: object, *matchers: str) -> str:
    joined = ", ".join(filter(None, matchers))
    return f"{name}{{{joined}}}" if joined else str(name)
