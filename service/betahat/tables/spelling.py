"""Matching a name or a label to the one that it can only mean."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable

# Programs write the name "bill length" as bill_length or bill.length.
WORD_BREAK = re.compile(r"[\s_]+|(?<=[a-z])\.")


def loose_form(text: str) -> str:
    """What spellings share that differ only in case, Unicode form, padding, single quotes or a final full stop."""
    return unicodedata.normalize("NFKC", text.casefold()).strip().strip("'").rstrip(".")


def match_names(wanted: Collection[str], given: Iterable[str]) -> dict[str, str]:
    """For each wanted name, the given name that is the same, or else the only one that differs just in spelling.

    A wanted name with no such match is left out.
    """
    present = set(given)
    matches = {name: name for name in wanted if name in present}
    if len(matches) < len(wanted):
        spare = _by_loose_form(present.difference(matches))
        for form, names in _by_loose_form(name for name in wanted if name not in present).items():
            if len(names) == 1 and len(spare[form]) == 1:
                matches[names[0]] = spare[form][0]
    return matches


def _by_loose_form(names: Iterable[str]) -> defaultdict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[WORD_BREAK.sub(" ", loose_form(name))].append(name)
    return groups
