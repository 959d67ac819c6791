"""A linear model as a pipeline of stock scikit-learn parts, which predicts from a DataFrame.

The parts are fitted to a few made-up rows, to give them their shapes, and then given the model's numbers.
"""

import io
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from betahat.models.linear import LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import Factor, Term
from betahat.models.variables import MISSING
from betahat.training.linear.scoring import respond

# A name, a transformer, its inputs, and the term behind each column that it puts out.
Part = tuple[str, Any, list[int], list[Term]]


def _as_array(dtype: type) -> FunctionTransformer:
    return FunctionTransformer(np.asarray, kw_args={"dtype": dtype})


def _number_parts(predictor: LinearPredictor) -> list[Part]:
    layout = predictor.layout
    numbers, gapped = layout.numbers, [index for index in layout.numbers if layout.inputs[index].gaps]
    if not numbers:
        return []
    degree = max(sum(factor.power for factor in term) for term in predictor.terms)
    steps: list[Any] = [_as_array(float), *[SimpleImputer()] * bool(gapped)]
    terms: list[Term] = [(Factor(index),) for index in numbers]
    if degree > 1:
        steps.append(PolynomialFeatures(degree, include_bias=False).fit(layout.means[None]))
        terms = [tuple(Factor(numbers[i], int(row[i])) for i in np.flatnonzero(row)) for row in steps[-1].powers_]
    parts: list[Part] = [("numbers", make_pipeline(*steps), numbers, terms)]
    if gapped:
        indicator = make_pipeline(_as_array(float), MissingIndicator(features="all"))
        parts.append(("gaps", indicator, gapped, [(Factor(index, level=MISSING),) for index in gapped]))
    return parts


def _category_part(predictor: LinearPredictor, index: int) -> Part:
    column = predictor.layout.inputs[index]
    dtype, gaps = (object, [None, np.nan]) if column.kind == "categorical" else (float, [np.nan])
    levels, gaps = list(column.levels or ()), gaps * column.gaps
    encoder = OneHotEncoder(categories=[np.array(levels + gaps, dtype)], sparse_output=False)
    terms: list[Term] = [(Factor(index, level=code),) for code in [*range(len(levels)), *[MISSING] * len(gaps)]]
    return f"category{index}", make_pipeline(_as_array(dtype), encoder), [index], terms


def _estimator(scorer: Scorer, intercepts: np.ndarray, weights: np.ndarray) -> Any:
    if scorer.classes is None:
        estimator = LinearRegression()
        estimator.coef_, estimator.intercept_ = weights[0], intercepts[0]
    elif scorer.outcome.probabilities:
        estimator = LogisticRegression()
        estimator.coef_, estimator.intercept_ = weights, intercepts
    else:
        # Its decision function is on a scale of -1 to 1, where the score is on 0 to 1.
        estimator = RidgeClassifier().fit([[0], [1]], [0, 1])
        estimator.coef_, estimator.intercept_ = 2 * weights, 2 * intercepts - 1
    estimator.n_features_in_ = weights.shape[1]
    return estimator


def _constant(scorer: Scorer, intercepts: np.ndarray) -> Any:
    predicted = respond(intercepts[:, None], scorer.outcome.probabilities)[:, 0]
    if scorer.classes is None:
        return DummyRegressor().fit([[0]], predicted)
    shares = predicted if len(predicted) > 1 else np.r_[1 - predicted, predicted].clip(0, 1)
    return DummyClassifier().fit(shares[:, None], range(len(shares)), sample_weight=shares)


def to_pipeline(scorer: Scorer, predictor: LinearPredictor) -> bytes:
    """A joblib file. The model must have no dates, and no products but those of its degree."""
    layout = predictor.layout
    parts = _number_parts(predictor) + [_category_part(predictor, index) for index in layout.categories]
    if parts:
        typical = zip(layout.inputs, layout.profile.means, strict=True)
        frame = pd.DataFrame({column.name: [(column.levels or [mean])[0]] for column, mean in typical})
        columns = [(name, part, [layout.inputs[i].name for i in inputs]) for name, part, inputs, _ in parts]
        places = {term: place for place, term in enumerate(predictor.terms)}
        padded = np.column_stack([predictor.weights, np.zeros(len(predictor.intercepts))])
        weights = padded[:, [places.get(term, -1) for *_, terms in parts for term in terms]]
        steps = [
            ("terms", ColumnTransformer(columns).fit(frame)),
            ("model", _estimator(scorer, predictor.intercepts, weights)),
        ]
    else:
        steps = [("model", _constant(scorer, predictor.intercepts))]
    if scorer.classes:
        steps[-1][1].classes_ = np.array(scorer.classes)
    file = io.BytesIO()
    joblib.dump(Pipeline(steps), file)
    return file.getvalue()
