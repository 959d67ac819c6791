"""What a model must remember of its variables: the values it accepts, and how training's were distributed."""

from datetime import UTC, datetime

import numpy as np
from msgspec.structs import replace

from betahat.models.fitted import Profile
from betahat.models.terms import Factor
from betahat.models.variables import Variable
from betahat.training.design.chunks import Chunk
from betahat.training.design.problem import TrainingProblem


def accepted_variables(problem: TrainingProblem, wanted: list[int]) -> list[Variable]:
    """The `wanted` variables, nullable if the training file had missing values, even in rows that were not fitted."""
    variables, columns = [problem.design.variables[index] for index in wanted], problem.rows.plan.columns
    return [replace(v, nullable=any(columns[name].missing > 0 for name in v.columns)) for v in variables]


def with_sources(problem: TrainingProblem, used: set[int]) -> list[int]:
    """The `used` variables, any offset, and the inputs that they are derived from."""
    layout = problem.design.layout
    if problem.rows.offsets is not None:
        used = used | {len(layout.variables) - 1}
    return sorted(used | {layout.index_of_input[name] for index in used for name in layout.variables[index].columns})


def profile_of(problem: TrainingProblem, wanted: list[int]) -> Profile:
    """The profile of the `wanted` variables, over all training rows."""
    design, imputation = problem.design, problem.full_fit.imputation
    shares, numbers = {}, []
    for place, index in enumerate(wanted):
        variable = design.variables[index]
        if variable.levels is None:
            numbers.append(place)
        else:
            at_levels, at_missing = np.split(imputation.level_shares[index], [len(variable.levels)])
            shares[place] = np.r_[at_levels, 0, at_missing.sum()]
    means, lows, highs = np.zeros((3, len(wanted)))
    if numbers:
        indices = [wanted[place] for place in numbers]
        positions = np.array([design.position_of(Factor(index)) for index in indices])
        centres = np.array([design.centres.get(index, 0.0) for index in indices])
        by_sums = zip(indices, problem.full_fit.means[positions], strict=True)
        means[numbers] = [imputation.fills.get(index, mean) for index, mean in by_sums] + centres
        lows[numbers], highs[numbers] = _ranges(problem, indices, positions, centres)
    had_missing = np.array([imputation.saw_missing(index) for index in wanted], bool)
    return Profile(means, lows, highs, had_missing, shares)


def _ranges(problem: TrainingProblem, indices: list[int], positions: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Shape (2, variables). The dataset's summary has them, if every row was fitted."""
    rows = problem.rows
    if rows.fits_every_row and not problem.design.layout.derived:
        columns = [rows.plan.columns[problem.design.variables[index].name] for index in indices]
        return np.array([[_as_number(column.min), _as_number(column.max)] for column in columns]).T
    found = problem.passes.run(_extremes, problem.full_fit.split.train, positions, merge=np.maximum)
    return found * [[-1], [1]] + problem.design.shift[positions] + centres


def _as_number(extreme: float | str | None) -> float | None:
    if isinstance(extreme, str):
        return datetime.fromisoformat(extreme).replace(tzinfo=UTC).timestamp() / 86_400
    return extreme


def _extremes(chunk: Chunk, segments: tuple[int, ...], positions: np.ndarray) -> np.ndarray:
    """Minus the least value, and the greatest, so that both merge by their maximum."""
    block = chunk.within(segments).x
    found = np.empty((2, block.size))
    found[0, block.dense_positions] = -block.dense.min(axis=1, initial=np.inf)
    found[1, block.dense_positions] = block.dense.max(axis=1, initial=-np.inf)
    return found[:, positions]
