"""Percent and currency signs, which are dropped from numbers, so that one column must not mix them unnoticed."""

from collections.abc import Callable, Mapping

from betahat.errors import Notice, listing
from betahat.tables.schema import ReadAs


def record_signs(signs: Mapping[str, set[str]], read_as: ReadAs) -> None:
    """`signs` has each column's, with "" for a bare number."""
    read_as.percent = [name for name, found in signs.items() if "%" in found] or None
    read_as.currencies = {name: sorted(own) for name, found in signs.items() if (own := found - {"", "%"})} or None


def with_earlier_signs(signs: Mapping[str, set[str]], earlier: ReadAs) -> dict[str, set[str]]:
    """The columns of later rows that have a sign, each with the signs that it had in the earlier file too."""
    before = _recorded(earlier)
    return {name: found | before.get(name, {""}) for name, found in signs.items() if found - {""}}


def warn_of_lost_signs(base: ReadAs, added: ReadAs, has_values: Callable[[str], bool], warnings: list[Notice]) -> None:
    """Warn where appended rows have bare numbers in a column of percentages. `has_values` is asked of the new rows."""
    signed = _recorded(added)
    bare = [name for name in base.percent or () if name not in signed and has_values(name)]
    warn_of_mixed_signs({name: {"%", ""} for name in bare}, warnings)


def _recorded(read_as: ReadAs) -> dict[str, set[str]]:
    signs = {name: set(currencies) for name, currencies in (read_as.currencies or {}).items()}
    for name in read_as.percent or ():
        signs.setdefault(name, set()).add("%")
    return signs


def warn_of_mixed_signs(signs: Mapping[str, set[str]], warnings: list[Notice]) -> None:
    # A bare number beside $15 is in dollars, but beside 15% it may be a fraction.
    mixed = {name: found for name, found in signs.items() if len(found if "%" in found else found - {""}) > 1}
    if mixed:
        units = sorted(sign or "no sign" for sign in next(iter(mixed.values())))
        message = (
            f"The numbers in {listing(mixed)} are in several units, such as {listing(units)}. The signs were dropped "
            "and nothing was converted, so 15% is 15. Write each column in one unit."
        )
        warnings.append(Notice(code="mixed_units", message=message, columns=list(mixed)))
