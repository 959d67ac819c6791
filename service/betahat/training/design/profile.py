"""What a model must remember of its inputs' training values: levels, means and ranges."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from betahat.models.terms import Factor
from betahat.models.variables import Variable
from betahat.training.design.chunks import Chunk
from betahat.training.design.problem import TrainingProblem


@dataclass(frozen=True)
class Profile:
    """An input has only the levels, and the gaps, that training saw.

    `shares` holds each category's share of the weight in each slot. The rest is for numbers.
    """

    inputs: list[Variable]
    shares: dict[int, np.ndarray]
    means: np.ndarray
    lows: np.ndarray
    highs: np.ndarray

    def to_plain(self) -> dict[str, Any]:
        return {
            "names": [column.name for column in self.inputs],
            "kinds": [column.kind for column in self.inputs],
            "levels": {index: list(self.inputs[index].levels or ()) for index in self.shares},
            "gaps": np.array([column.gaps for column in self.inputs], bool),
            **{name: getattr(self, name) for name in ("shares", "means", "lows", "highs")},
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Profile":
        levels = {index: tuple(values) for index, values in plain["levels"].items()}
        columns = zip(plain["names"], plain["kinds"], plain["gaps"].tolist(), strict=True)
        inputs = [Variable(name, kind, levels.get(i), gaps) for i, (name, kind, gaps) in enumerate(columns)]
        return cls(inputs, plain["shares"], plain["means"], plain["lows"], plain["highs"])


def profile_of(problem: TrainingProblem, wanted: list[int]) -> Profile:
    """The profile of the `wanted` inputs, over all training rows."""
    design, fold = problem.design, problem.folds[0]
    inputs, shares, numbers = [], {}, {}
    for place, index in enumerate(wanted):
        column, gaps = design.inputs[index], fold.saw_gaps(index)
        if column.levels is None:
            numbers[place] = design.spans[(Factor(index),)].start
            inputs.append(column if gaps == column.gaps else replace(column, gaps=gaps))
        else:
            share = fold.level_shares[index]
            seen = tuple(level for level, weight in zip(column.levels, share, strict=False) if weight)
            inputs.append(replace(column, levels=seen, gaps=gaps))
            shares[place] = share[share > 0]
    means, lows, highs = np.zeros((3, len(wanted)))
    places, positions = list(numbers), np.array(list(numbers.values()), int)
    means[places] = fold.means[positions]
    if places:
        lows[places], highs[places] = _ranges(problem, [inputs[place] for place in places], positions)
    return Profile(inputs, shares, means, lows, highs)


def _ranges(problem: TrainingProblem, inputs: list[Variable], positions: np.ndarray) -> np.ndarray:
    plan = problem.sample.plan
    if problem.partition.training_rows < plan.rows:
        found = problem.rows.run(_extremes, problem.folds[0].split.train, positions, merge=np.maximum)
        return found * [[-1], [1]] + problem.design.shift[positions]
    columns = [plan.columns[column.name] for column in inputs]
    return np.array([[_as_number(column.min), _as_number(column.max)] for column in columns]).T


def _as_number(extreme: float | str | None) -> float | None:
    if isinstance(extreme, str):
        return datetime.fromisoformat(extreme).replace(tzinfo=UTC).timestamp() / 86_400
    return extreme


def _extremes(chunk: Chunk, segments: tuple[int, ...], positions: np.ndarray) -> np.ndarray:
    """Minus the least value, and the greatest, so that both merge by their maximum."""
    block = chunk.within(segments).x
    found = np.empty((2, block.size))
    found[0, block.dense_index] = -block.dense.min(axis=1, initial=np.inf)
    found[1, block.dense_index] = block.dense.max(axis=1, initial=-np.inf)
    return found[:, positions]
