"""Fonts, and users' text made to fit."""

import re
from functools import lru_cache

from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

SIZE = 9
CJK_FONTS = [
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
]
# matplotlib ships the first and the last. Naming the last makes a missing glyph a box, and not a warning.
FAMILIES = [
    "DejaVu Sans",
    *sorted(set(fontManager.get_font_names()) & set(CJK_FONTS), key=CJK_FONTS.index)[:1],
    "Last Resort High-Efficiency",
]
# More characters than fit across any chart.
LONGEST = 240

_FONT = FontProperties(family=FAMILIES, size=SIZE)
# Line breaks, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")


@lru_cache(4096)
def _advance(character: str) -> float:
    return text_to_path.get_text_width_height_descent(character, _FONT, ismath=False)[0] / 72


def width_of(text: str) -> float:
    """Of its longest line, in inches, at the ordinary size."""
    return max(sum(map(_advance, line)) for line in text.split("\n"))


def fitted(text: str, inches: float) -> str:
    """One line no wider than this. Long names tend to differ at their ends, so the middle gives way."""
    text = _UNPRINTABLE.sub(" ", text)
    if len(text) <= LONGEST and width_of(text) <= inches:
        return text
    kept = min(len(text), LONGEST) // 2
    while kept > 1 and width_of(f"{text[:kept]}…{text[-kept:]}") > inches:
        kept -= 1
    return f"{text[:kept]}…{text[-kept:]}"


def in_two_lines(text: str, inches: float) -> str:
    """A name broken at the space or hyphen that leaves it narrowest, if that makes it fit, or else `fitted`."""
    text = fitted(text, 3 * inches)
    halves = [(text[: gap.end()].rstrip(), text[gap.end() :]) for gap in re.finditer(r"(?<=\w)[ -](?=.)", text)]
    narrowest = min(halves, key=lambda lines: max(map(width_of, lines)), default=(text,))
    if width_of(text) > inches >= max(map(width_of, narrowest)):
        return "\n".join(narrowest)
    return fitted(text, inches)


def wrapped(text: str, inches: float) -> list[str]:
    lines: list[str] = []
    for word in (fitted(word, inches) for word in text.split(" ") if word):
        if lines and width_of(f"{lines[-1]} {word}") <= inches:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
