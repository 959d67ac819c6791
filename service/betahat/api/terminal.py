"""Values, tables and paragraphs as lines of plain text that are safe to print in a terminal."""

import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

LINE_WIDTH = 100
# One long name should not push every row of its table off the screen.
WIDEST_PADDING = 50


def shown(value: Any) -> str:
    """A value from JSON as text. Every user's text passes through here, which spells out its control characters."""
    if value is None:
        return "NA"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if isinstance(value, dict):
        return f"{{{pairs(value)}}}"
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in str(value))


def pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{shown(name)} = {shown(value)}" for name, value in values.items())


def paragraph(text: str, indent: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(
        LINE_WIDTH, indent, subsequent_indent=indent + "  ", break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(shown(text))


def table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[str]:
    """The first column is aligned to the left, and the others to the right."""
    cells = [[shown(value) for value in row] for row in (headings, *rows)]
    widths = [min(WIDEST_PADDING, max(map(_width, column))) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        paddings = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        others = (padding + cell for cell, padding in zip(row[1:], paddings[1:], strict=True))
        lines.append("  ".join([row[0] + paddings[0], *others]).rstrip())
    return lines


def _width(text: str) -> int:
    """The columns that a terminal gives to a text: two for a Chinese character, none for an accent."""
    if text.isascii():
        return len(text)
    spacing = [character for character in text if not unicodedata.combining(character)]
    return len(spacing) + sum(unicodedata.east_asian_width(character) in "WF" for character in spacing)
