"""What the surveys of a file's columns say of its decimal mark, and of the order of its dates."""

from collections.abc import Mapping

from betahat.errors import Invalid, Notice, listing, quote
from betahat.tables.schema import DecimalMark, ReadAs, ReadOptions
from betahat.tables.survey import Choice, Clues, Survey
from betahat.tables.years import ambiguous_year, warn_of_future_years


def settle_decimal(
    surveys: Mapping[str, Survey], read_as: ReadAs, usual: DecimalMark | None, warnings: list[Notice]
) -> DecimalMark | None:
    """The mark that the numeric columns show, else the `usual` one; None if no cell depends on it.

    `read_as.decimal` is the mark of the numbers that the file's parser has read already.
    """
    clues = {name: survey.decimal for name, survey in surveys.items()}
    shown, doubtful = _witnesses(clues)
    if read_as.decimal:
        shown.setdefault(read_as.decimal, "other numbers")
    if len(shown) > 1:
        raise Invalid(
            "mixed_decimal_marks",
            f"The file has both a decimal point ({shown['.']}) and a decimal comma ({shown[',']}). Use one "
            "throughout, name it with the `decimal` option, or read a column as text with `kind`.",
        )
    if shown or not doubtful:
        return next(iter(shown), None)
    if usual:
        return usual
    with_comma = [name for name, cell in doubtful.items() if "," in cell]
    if not with_comma and read_as.delimiter != ";":
        return "."
    name = with_comma[0] if with_comma else next(iter(doubtful))
    doubt = f"Column {quote(name)} has {quote(doubtful[name])}, whose mark may be for thousands or decimals."
    if read_as.delimiter != ",":
        raise Invalid("ambiguous_decimal", f"{doubt} Set the `decimal` option to '.' or ','.")
    message = f"{doubt} It was read as thousands, as the file is comma-separated; `decimal=,` changes that."
    warnings.append(Notice(code="guessed_decimal", message=message, columns=with_comma))
    return "."


def settle_dates(
    surveys: Mapping[str, Survey], options: ReadOptions, read_as: ReadAs, earlier: ReadAs | None, warnings: list[Notice]
) -> None:
    """Record in `read_as` where the year and the day stand. Rows to predict or append follow an `earlier` file."""
    read_as.yearfirst = _settle_yearfirst(surveys, options, usual_yearfirst(earlier) if earlier else None, warnings)
    warn_of_future_years({name: survey.years for name, survey in surveys.items()}, warnings)
    read_as.dayfirst = options.dayfirst
    if options.dayfirst is None:
        usual = earlier.dayfirst if earlier else _guess_dayfirst(surveys, warnings)
        read_as.dayfirst = _settle_dayfirst(surveys, usual)


def usual_yearfirst(earlier: ReadAs) -> bool | None:
    """A table whose dates had the day or the month first had the year last."""
    return None if earlier.yearfirst is None and earlier.dayfirst is None else bool(earlier.yearfirst)


def _settle_dayfirst(surveys: Mapping[str, Survey], usual: bool | None) -> bool | None:
    """The order that the date columns show, else the `usual` one; None if no cell depends on it."""
    shown, doubtful = _witnesses({name: survey.dayfirst for name, survey in surveys.items()})
    if len(shown) > 1:
        raise Invalid(
            "mixed_date_orders",
            f"The file has dates with the day first ({shown[True]}) and with the month first "
            f"({shown[False]}). Write them all one way, best as 2024-01-31.",
        )
    if shown or not doubtful:
        return next(iter(shown), None)
    if usual is None:
        name, cell = next(iter(doubtful.items()))
        raise Invalid(
            "ambiguous_date",
            f"Column {quote(name)} has {quote(cell)}, which may have the day or the month first. "
            "Write dates as 2024-01-31 or, for a file, set the `dayfirst` option to true or false."
            + (" If the year comes first, set `yearfirst=true`." if surveys[name].years.may_be_first else ""),
        )
    return usual


def _guess_dayfirst(surveys: Mapping[str, Survey], warnings: list[Notice]) -> bool | None:
    """Where no date shows the order, the one that makes every doubtful column a monthly series, with a warning."""
    shown, doubtful = _witnesses({name: survey.dayfirst for name, survey in surveys.items()})
    orders = {surveys[name].dayfirst_of_series for name in doubtful}
    if shown or orders not in ({True}, {False}):
        return None
    message = (
        f"The dates in {listing(doubtful)} may have the day or the month first, and were read as the first day of "
        "each month. The `dayfirst` option changes that."
    )
    warnings.append(Notice(code="guessed_date_order", message=message, columns=list(doubtful)))
    return orders.pop()


def _settle_yearfirst(
    surveys: Mapping[str, Survey], options: ReadOptions, usual: bool | None, warnings: list[Notice]
) -> bool | None:
    """The caller's choice, else the `usual` one, else last; None if no date has a two-digit year.

    Where the year could be first too, that is a warning; and a refusal if it looks so, unless `dayfirst` is given.
    """
    if options.yearfirst is not None:
        return options.yearfirst
    if not any(survey.years.read for survey in surveys.values()):
        return None
    doubtful = {name: survey for name, survey in surveys.items() if survey.years.may_be_first}
    if usual is not None or not doubtful:
        return bool(usual)
    for name, survey in doubtful.items():
        if survey.years.seem_first and options.dayfirst is None and survey.dayfirst_of_series is None:
            raise ambiguous_year(name, survey.years)
    example = next(iter(doubtful.values())).years.example
    message = (
        f"The dates in {listing(doubtful)}, such as {quote(example)}, were read "
        "with the year last. If it comes first, write dates as 2024-01-31 or, for a file, set `yearfirst=true`."
    )
    warnings.append(Notice(code="guessed_year", message=message, columns=list(doubtful)))
    return False


def _witnesses(clues: Mapping[str, Clues[Choice]]) -> tuple[dict[Choice, str], dict[str, str]]:
    """Where each choice shows itself, and the columns with a cell that could go either way."""
    shown: dict[Choice, str] = {}
    for name, clue in clues.items():
        for choice, cell in clue.only.items():
            shown.setdefault(choice, f"{quote(cell)} in column {quote(name)}")
    return shown, {name: clue.either for name, clue in clues.items() if clue.either}
