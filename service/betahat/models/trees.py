"""A boosted model, loaded from LightGBM's text."""

from typing import Any

import numpy as np

from betahat.models.tree_scores import raw_scores
from betahat.models.values import Layout, Values


class TreePredictor:
    def __init__(self, layout: Layout, plain: dict[str, Any], threads: int) -> None:
        import lightgbm

        self.layout = layout
        self.threads = threads
        self.text: str = plain["text"]
        self.shares = {
            index: shares if layout.inputs[index].gaps else np.append(shares, 0)
            for index, shares in layout.profile.shares.items()
        }
        self.booster = lightgbm.Booster(model_str=self.text)

    def _scores(self, values: Values, contributions: bool) -> np.ndarray:
        layout = self.layout
        matrix = np.empty((values.rows, len(layout.inputs)))
        for index, numbers, mean in zip(layout.numbers, values.numbers, layout.means, strict=True):
            matrix[:, index] = numbers if layout.inputs[index].gaps else np.where(np.isnan(numbers), mean, numbers)
        matrix[:, layout.categories] = values.codes.T
        return raw_scores(self.booster, matrix, self.shares, self.threads, contributions)

    def raw(self, values: Values, has_gaps: bool) -> np.ndarray:
        return self._scores(values, False).T

    def explain(self, values: Values, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shapley values of one output of each row."""
        by_output = self._scores(values, True).reshape(values.rows, -1, len(self.layout.inputs) + 1)
        own = by_output[np.arange(values.rows), outputs]
        return own[:, -1], own[:, :-1].T
