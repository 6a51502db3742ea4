"""Finds the answer and the reasoning in a chunk, however a server has nested them in parts."""

from collections.abc import Iterator

MAX_DEPTH = 8
# Any other field describes a part: its type, an id, a signature.
_ANSWER_FIELDS = frozenset({"content", "text", "refusal", "value", "summary", "parts"})
_REASONING_FIELDS = frozenset(
    {
        *("reasoning", "reasoning_content", "reasoning_details", "reasoning_text"),
        *("thinking", "thinking_blocks"),
    }
)
_REASONING_TYPES = ("reasoning", "thinking")


def generated_text(parts: object) -> tuple[str, str]:
    """The answer's text, and the reasoning's."""
    texts = list(_texts(parts, MAX_DEPTH, is_reasoning=False))
    answer = "".join(text for text, is_reasoning in texts if not is_reasoning)
    return answer, "".join(text for text, is_reasoning in texts if is_reasoning)


def _texts(part: object, depth: int, *, is_reasoning: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(part, str):
        yield part, is_reasoning
    elif depth and isinstance(part, list):
        for each in part:
            yield from _texts(each, depth - 1, is_reasoning=is_reasoning)
    elif depth and isinstance(part, dict):
        kind = part.get("type")
        is_reasoning |= isinstance(kind, str) and kind.startswith(_REASONING_TYPES)
        for name, inner in part.items():
            if name in _REASONING_FIELDS:
                yield from _texts(inner, depth - 1, is_reasoning=True)
            elif name in _ANSWER_FIELDS:
                yield from _texts(inner, depth - 1, is_reasoning=is_reasoning)
