"""Percent and currency signs, which are dropped from numbers, so that one column must not mix them unnoticed."""

from collections.abc import Callable, Mapping

from betahat.errors import Notice, listing
from betahat.tables.schema import ReadAs


def record_signs(signs: Mapping[str, set[str]], read_as: ReadAs, warnings: list[Notice]) -> None:
    """`signs` has each column's, with "" for a bare number."""
    read_as.percent = [name for name, found in signs.items() if "%" in found] or None
    read_as.currencies = {name: sorted(own) for name, found in signs.items() if (own := found - {"", "%"})} or None
    _warn_if_mixed(signs, warnings)


def warn_of_changed_signs(
    base: ReadAs, added: ReadAs, has_values: Callable[[str], bool], warnings: list[Notice]
) -> None:
    """Warn where appended rows are in other units than the dataset's. `has_values` is asked of the new rows."""
    before, now = _recorded(base), _recorded(added)
    changed = [name for name in before | now if before.get(name) != now.get(name) and has_values(name)]
    _warn_if_mixed({name: before.get(name, {""}) | now.get(name, {""}) for name in changed}, warnings)


def _recorded(read_as: ReadAs) -> dict[str, set[str]]:
    signs = {name: set(currencies) for name, currencies in (read_as.currencies or {}).items()}
    for name in read_as.percent or ():
        signs.setdefault(name, set()).add("%")
    return signs


def _warn_if_mixed(signs: Mapping[str, set[str]], warnings: list[Notice]) -> None:
    # A bare number beside $15 is in dollars, but beside 15% it may be a fraction.
    mixed = {name: found for name, found in signs.items() if len(found if "%" in found else found - {""}) > 1}
    if mixed:
        units = sorted(sign or "no sign" for sign in next(iter(mixed.values())))
        message = (
            f"The numbers in {listing(mixed)} are in several units, such as {listing(units)}. The signs were dropped "
            "and nothing was converted, so 15% is 15. Write each column in one unit."
        )
        warnings.append(Notice(code="mixed_units", message=message, columns=list(mixed)))
