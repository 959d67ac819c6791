"""What /predict takes for a missing value beside a null, so that exports can do the same."""

from betahat.models.variables import Variable
from betahat.tables.cells import Rules, missing_markers
from betahat.tables.schema import ReadAs


def missing_numbers(read_as: ReadAs) -> list[float]:
    """Markers such as -999 that were named when the training file was uploaded."""
    return sorted(Rules(decimal=read_as.decimal or ".", missing=read_as.missing or []).missing_numbers)


def missing_words(variable: Variable, read_as: ReadAs) -> list[str]:
    """Text such as NA that is not among the levels of this category."""
    levels = [str(level) for level in variable.levels or ()]
    return sorted(missing_markers(levels, read_as.missing or []) - set(levels))
