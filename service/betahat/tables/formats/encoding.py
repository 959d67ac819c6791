"""Which character encoding a text file is in."""

import codecs
import re
from collections.abc import Sequence

SAMPLE_BYTES, LONGEST_WORD = 200_000, 100
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")
HIGH_BYTE = re.compile(rb"[\x80-\xff]")
# Two-byte encodings may have any byte from @ on as the second half of a character.
NON_ASCII_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+(?:[\x80-\xff][@-~]?[A-Za-z]*+)+")
RUN_OF_HIGH_BYTES = re.compile(rb"[\x80-\xff][^ ]?[\x80-\xff]")
# The share of the best guess's confidence at which the first listed encoding is taken instead.
CLOSE_ENOUGH = 0.8
REPLACEMENT = "\ufffd"


def detect_encoding(data: bytes, candidates: Sequence[str], usual: str | None) -> str | None:
    """The encoding of bytes that are not all ASCII, or None if they are not text.

    `usual` is the encoding of the training file. It is preferred, as a few rows are too little to guess from.
    """
    first = HIGH_BYTE.search(data)
    start = max(0, first.start() - LONGEST_WORD) if first else 0
    sample = data[start : start + SAMPLE_BYTES]
    if CONTROL_BYTE.search(data[:1024]) and not _is_mostly_utf8(sample):
        return next(iter(_guesses(data, candidates)), None)  # UTF-16, or no text at all
    if _is_mostly_utf8(sample) or _is_mostly_utf8(data):
        return "utf-8"
    # The digits and repeated labels of a table would drown out the few words that tell encodings apart.
    words = b" ".join(dict.fromkeys(NON_ASCII_WORD.findall(sample)))
    if usual and not usual.startswith("utf") and _mostly_decodes(words, usual):
        return usual
    if _is_latin_script(words):
        candidates = [name for name in candidates if len("é".encode(name, "ignore")) == 1] or candidates
    guesses = _guesses(words, candidates)
    # Where stray bytes fit no candidate, decoding as the first listed names their line.
    preferred = next((name for name in map(_codec_name, candidates) if not name.startswith("utf")), "utf-8")
    best = next(iter(guesses), preferred)
    reads_the_same = words.decode(best, "replace") == words.decode(preferred, "replace")
    return preferred if reads_the_same or guesses.get(preferred, -1) >= CLOSE_ENOUGH * guesses[best] else best


def _guesses(data: bytes, candidates: Sequence[str]) -> dict[str, float]:
    """The candidates that decode the bytes, each with chardet's confidence, best first."""
    import chardet

    found = chardet.detect_all(
        data, ignore_threshold=True, include_encodings=candidates, no_match_encoding=None, compat_names=False
    )
    return {_codec_name(guess["encoding"]): guess["confidence"] for guess in found if guess["encoding"]}


def _codec_name(encoding: str) -> str:
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _is_mostly_utf8(data: bytes) -> bool:
    """Whether there are UTF-8 characters, and no fewer than the bytes which are not UTF-8."""
    valid = data.decode(errors="ignore")
    stray_bytes = len(data) - len(valid.encode())
    characters = len(valid) - len(valid.encode("ascii", "ignore"))
    return characters >= max(1, stray_bytes)


def _mostly_decodes(words: bytes, encoding: str) -> bool:
    stray_bytes = words.decode(encoding, "replace").count(REPLACEMENT)
    return 2 * stray_bytes < len(words.split())


def _is_latin_script(words: bytes) -> bool:
    """Whether the bytes beyond ASCII stand among plain letters, or alone, as accents and signs do."""
    plain_letters = len(re.findall(rb"[A-Za-z]", words))
    return plain_letters > len(HIGH_BYTE.findall(words)) or not RUN_OF_HIGH_BYTES.search(words)
