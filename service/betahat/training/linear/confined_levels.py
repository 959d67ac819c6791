"""Levels whose own mean a robust or clustered covariance can say nothing of.

A level that has a term of its own has residuals that cancel. If its rows all lie in one cluster, or it has one row,
its score is therefore zero whatever the errors were, and the covariance takes its mean for exactly known.
"""

import numpy as np

from betahat.models.terms import Factor
from betahat.training.design.problem import TrainingProblem


def confined_levels(problem: TrainingProblem, variables: set[int]) -> dict[int, np.ndarray]:
    """The codes of such levels, for each of those variables that has any."""
    rows, design = problem.rows, problem.design
    if rows.errors == "classical":
        return {}
    trains = rows.partition.trains if rows.partition.has_holdout else slice(None)
    clusters = rows.dependence.clusters if rows.errors == "cluster" else None
    clusters = (rows.positions if clusters is None else clusters)[trains]
    found = {
        index: _confined(rows.codes(index)[trains], clusters, design.variables[index].width)
        for index in design.layout.categories
        if index in variables and (Factor(index),) in design.groups
    }
    return {index: codes for index, codes in found.items() if len(codes)}


def _confined(codes: np.ndarray, clusters: np.ndarray, slots: int) -> np.ndarray:
    one_cluster, spans_several = np.full(slots + 1, -1), np.zeros(slots + 1, bool)
    one_cluster[codes] = clusters
    spans_several[codes[one_cluster[codes] != clusters]] = True
    # The last slot is that of missing values, which have no interval anyway.
    return np.flatnonzero(((one_cluster >= 0) & ~spans_several)[:-1])
