"""What /predict takes for a missing value beside a null, so that exports can do the same."""

from betahat.models.variables import Variable
from betahat.tables.cells import MISSING, Rules, missing_markers
from betahat.tables.schema import ReadAs


def missing_numbers(read_as: ReadAs) -> list[float]:
    """Markers such as -999 that were named when the training file was uploaded."""
    return sorted(Rules(decimal=read_as.decimal or ".", missing=read_as.missing or []).missing_numbers)


def missing_words(variable: Variable, read_as: ReadAs) -> list[str]:
    """Text such as NA that is not among the levels of this category."""
    levels = [str(level) for level in variable.levels or ()]
    return sorted(missing_markers(levels, read_as.missing or []) - set(levels))


def missing_among_values(variable: Variable, read_as: ReadAs) -> set[str]:
    """Text that marks a missing number, date or boolean, in the case in which it is written."""
    found_in_training = () if variable.kind == "boolean" else read_as.missing_words or ()
    return {*MISSING, *(read_as.missing or ()), *found_in_training}
