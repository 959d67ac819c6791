"""Which kind a column of text is."""

from collections.abc import Mapping

from betahat.errors import Notice, listing, quote
from betahat.tables.dates import is_season
from betahat.tables.stored import Kind
from betahat.tables.survey import SAMPLE, Survey

TYPO_SHARE = 0.1
SCALE_POINTS = 10
FEW_WORDS = 3
ORDINAL_ENDINGS = {"st", "nd", "rd", "th"}


def choose_kind(survey: Survey) -> Kind:
    """A column with a few typing errors gets the kind of its other cells, so that converting it names the error."""
    words = {word.lower() for word in survey.some_words}
    # A lone F is as likely to be a sex or a grade.
    if survey.words == survey.present > 0 and (words <= {"true", "false"} or words == {"t", "f"}):
        return "boolean"
    if _holds_dates(survey):
        return "datetime"
    return "numeric" if _holds_numbers(survey) else "categorical"


def _holds_dates(survey: Survey) -> bool:
    if not survey.dates or not _words_mark_missing(survey, survey.dates, varied=survey.dates > SCALE_POINTS):
        return False
    if survey.periods == survey.dates:
        seasons = len(survey.some_periods) > 1 and all(map(is_season, survey.some_periods))
        # Among cells such as 2012-13, one such as 2011-12 is no month.
        return not seasons and survey.dates + survey.words == survey.present
    return _mostly(survey.dates, survey.present - survey.words)


def _holds_numbers(survey: Survey) -> bool:
    whole = survey.integers == survey.numbers
    if whole and survey.codes:
        return False
    if survey.numbers == survey.present:
        return True
    varied = len(survey.some_numbers) > SCALE_POINTS
    if not survey.numbers or not _words_mark_missing(survey, survey.numbers, varied):
        return False
    few_and_repeated = not varied and survey.numbers >= 2 * len(survey.some_numbers)
    if few_and_repeated and (len(survey.some_words) > 1 or _has_letters(survey.some_words)):
        return False  # 4, 6, 8, rotary
    if whole and not varied and survey.others > 1:
        return False  # 0, 1, 2, 3+
    if whole and len(survey.some_others) >= SAMPLE:
        return False  # 536365, C536379
    one_odd_value = len(survey.some_others) == 1 and varied  # 7.1, 9.3, <5, <5
    return one_odd_value or _mostly(survey.numbers, survey.present - survey.words)


def _words_mark_missing(survey: Survey, values: int, varied: bool) -> bool:
    """Whether the column's words and signs, if any, stand where its numbers or dates are missing."""
    if len(survey.some_words) >= SAMPLE:
        return False
    one_sign = len(survey.some_words) == 1 and not _has_letters(survey.some_words)
    return values > survey.words or one_sign or (varied and len(survey.some_words) <= FEW_WORDS)


def _has_letters(words: set[str]) -> bool:
    return any(character.isalpha() for word in words for character in word)


def _mostly(count: int, present: int) -> bool:
    return count == present or (count > 2 and present - count <= max(1, TYPO_SHARE * present))


def words_as_missing(surveys: Mapping[str, Survey], warnings: list[Notice]) -> list[str]:
    """The words and signs in these columns of numbers or dates, with a warning that they are read as missing."""
    columns = [name for name, survey in surveys.items() if survey.words]
    words = sorted({word for name in columns for word in surveys[name].some_words})
    if columns:
        cells = sum(surveys[name].words for name in columns)
        message = (
            f"Among the values of {listing(columns)}, {cells} cell(s) with {listing(words, SAMPLE)} were read as "
            "missing."
        )
        warnings.append(Notice(code="words_as_missing", message=message, columns=columns))
    return words


def warn_of_numbers_as_text(name: str, survey: Survey, warnings: list[Notice]) -> None:
    """Warn if a categorical column is mostly numbers, or numbers with a unit."""
    units = survey.some_units - ORDINAL_ENDINGS
    # Labels such as 3a and 4b have about as many endings as values, where amounts share one.
    has_units = 0 < len(units) <= FEW_WORDS and len(survey.some_others) >= 2 * len(units)
    amounts = survey.numbers + (survey.with_units if has_units else 0)
    are_codes = survey.codes and survey.integers == survey.numbers
    if 2 * amounts > survey.present and not are_codes:
        cells = sorted(survey.some_words | survey.some_others)
        message = (
            f"Column {quote(name)} is read as categories because of {listing(cells, 3)}. "
            "If it holds amounts, leave only the number in each cell."
        )
        warnings.append(Notice(code="numbers_as_text", message=message, columns=[name]))
