"""The multinomial family: softmax regression."""

from typing import ClassVar

import numpy as np

from betahat.families.base import Family
from betahat.families.links import SOFTMAX, Link


class Multinomial(Family, frozen=True, tag="multinomial"):
    """The target is the index of a class, and each class has a linear predictor."""

    classes: int

    gives_probabilities: ClassVar[bool] = True
    metric: ClassVar[str] = "log_loss"
    loss_name: ClassVar[str] = "sum(log loss)"

    @property
    def link(self) -> Link:
        return SOFTMAX

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def free_outputs(self) -> int:
        # Adding the same to every linear predictor changes no probability.
        return self.classes - 1

    @property
    def contrasts(self) -> np.ndarray:
        """The Hessian diag(p) - p p' is the sum, over pairs of classes, of p_j p_k (e_j - e_k) (e_j - e_k)'."""
        first, second = np.triu_indices(self.classes, 1)
        identity = np.eye(self.classes)
        return identity[first] - identity[second]

    def losses_and_slopes(self, linear: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(len(y))
        linear -= linear.max(axis=1, keepdims=True)
        of_actual = linear[:, y, rows]
        totals = np.exp(linear, out=linear).sum(axis=1)
        slopes = np.divide(linear, totals[:, None], out=linear)
        slopes[:, y, rows] -= 1
        return np.log(totals) - of_actual, slopes

    def curvatures(self, linear: np.ndarray, y: np.ndarray, directions: slice = slice(None)) -> np.ndarray:
        first, second = np.triu_indices(self.classes, 1)
        probabilities = self.link.inverse(linear)
        return probabilities[first[directions]] * probabilities[second[directions]]

    def leverages(self, linear: np.ndarray, y: np.ndarray, whitened: np.ndarray) -> np.ndarray:
        """A row has a leverage for each free output. This is their mean, from v' (diag(p) - p p') v."""
        probabilities = self.link.inverse(linear)
        means = np.einsum("skn,kn->sn", whitened, probabilities)
        squares = np.einsum("skn,skn,kn->n", whitened, whitened, probabilities)
        return (squares - np.einsum("sn,sn->n", means, means)) / self.free_outputs

    def start(self, mean: float) -> np.ndarray:
        return np.zeros(self.classes)
