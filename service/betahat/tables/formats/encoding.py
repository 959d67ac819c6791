"""Which character encoding a text file is in."""

import codecs
import re
from collections.abc import Sequence

SAMPLE_BYTES, LONGEST_WORD = 200_000, 100
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19]")
HIGH_BYTE = re.compile(rb"[\x80-\xff]")
# Two-byte encodings may have any byte from @ on as the second half of a character.
NON_ASCII_WORD = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][@-~\x80-\xff]*")
RUN_OF_HIGH_BYTES = re.compile(rb"[\x80-\xff][^ ]?[\x80-\xff]")
REPLACEMENT = "\ufffd"


def detect_encoding(data: bytes, candidates: Sequence[str], usual: str | None) -> str | None:
    """The encoding of bytes that are not all ASCII, or None if they are not text.

    `usual` is the encoding of the training file. It is preferred, as a few rows are too little to guess from.
    """
    first = HIGH_BYTE.search(data)
    start = max(0, first.start() - LONGEST_WORD) if first else 0
    sample = data[start : start + SAMPLE_BYTES]
    if CONTROL_BYTE.search(data[:1024]) and not _is_mostly_utf8(sample):
        return _ask_chardet(data, candidates, None)  # UTF-16, or no text at all
    if _is_mostly_utf8(sample) or _is_mostly_utf8(data):
        return "utf-8"
    # The digits and repeated labels of a table would drown out the few words that tell encodings apart.
    words = b" ".join(dict.fromkeys(NON_ASCII_WORD.findall(sample)))
    if usual and not usual.startswith("utf") and _mostly_decodes(words, usual):
        return usual
    if _is_latin_script(words):
        candidates = [name for name in candidates if len("é".encode(name, "ignore")) == 1] or candidates
    # The first listed is kept where it reads the sample the same, and where stray bytes fit no candidate.
    preferred = next((name for name in map(_codec_name, candidates) if not name.startswith("utf")), "utf-8")
    found = _ask_chardet(words, candidates, preferred) or preferred
    return preferred if words.decode(found, "replace") == words.decode(preferred, "replace") else found


def _codec_name(encoding: str) -> str:
    return codecs.lookup(encoding).name.removesuffix("-sig")


def _ask_chardet(data: bytes, candidates: Sequence[str], otherwise: str | None) -> str | None:
    import chardet

    found = chardet.detect(data, include_encodings=candidates, no_match_encoding=otherwise, compat_names=False)
    return _codec_name(found["encoding"]) if found["encoding"] else None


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
