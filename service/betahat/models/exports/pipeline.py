"""A linear model as a pipeline of stock scikit-learn and pandas parts, which predicts from a DataFrame.

The parts are fitted to one made-up row, to give them their shapes, and then given the model's numbers.
"""

import io
from functools import partial
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, TweedieRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures

from betahat.metrics.evaluation import DEFAULT_THRESHOLD
from betahat.models.exports.errors import not_exportable
from betahat.models.exports.markers import missing_numbers, missing_words
from betahat.models.fitted import FittedModel
from betahat.models.linear import LinearPredictor
from betahat.models.scorer import Scorer
from betahat.models.terms import Factor, Term, name_of
from betahat.models.variables import MISSING


class Part(NamedTuple):
    """A transformer, the variables that it takes, and the term behind each column that it puts out."""

    name: str
    transformer: Any
    variables: list[int]
    terms: list[Term]


def _refusal(what: str) -> Exception:
    return not_exportable("Stock scikit-learn transformers", what, "/export/sql or /export/json")


def _reading(dtype: type, markers: list[Any]) -> list[Any]:
    """Steps from a DataFrame's columns to an array in which each of the markers is NaN."""
    unmark = FunctionTransformer(pd.DataFrame.replace, kw_args={"to_replace": markers, "value": np.nan})
    to_array = FunctionTransformer(np.asarray, kw_args={"dtype": dtype})
    return [unmark, to_array] if markers else [to_array]


def _number_parts(scorer: Scorer, predictor: LinearPredictor) -> list[Part]:
    layout, markers = predictor.layout, missing_numbers(scorer.read_as)
    numbers = layout.numbers
    if not numbers:
        return []
    nullable = [index for index in numbers if layout.variables[index].nullable]
    steps = _reading(float, markers)
    if nullable:
        steps.append(SimpleImputer())
    if predictor.centres:
        steps.append(FunctionTransformer(partial(np.add, -layout.for_numbers(predictor.centres))))
    terms: list[Term] = [(Factor(index),) for index in numbers]
    if (degree := max(sum(factor.power for factor in term) for term in predictor.terms)) > 1:
        steps.append(PolynomialFeatures(degree, include_bias=False).fit(predictor.fills[None]))
        terms = [tuple(Factor(numbers[i], int(row[i])) for i in np.flatnonzero(row)) for row in steps[-1].powers_]
    parts = [Part("numbers", make_pipeline(*steps), numbers, terms)]
    if nullable:
        indicator = make_pipeline(*_reading(float, markers), MissingIndicator(features="all"))
        parts.append(Part("missing", indicator, nullable, [(Factor(index, level=MISSING),) for index in nullable]))
    if nullable and (required := [index for index in numbers if index not in nullable]):
        # The imputer fills every number. This part puts out no column, and raises where /predict would refuse.
        guard = make_pipeline(*_reading(float, markers), MissingIndicator(error_on_new=True))
        parts.append(Part("required", guard, required, []))
    return parts


def _category_part(scorer: Scorer, index: int) -> Part:
    variable = scorer.model.spec.variables[index]
    levels, is_text = list(variable.levels or ()), variable.kind == "categorical"
    dtype = object if is_text else float
    markers = missing_numbers(scorer.read_as)
    nulls: list[Any] = []
    if variable.nullable:
        nulls = [*missing_words(variable, scorer.read_as), None, np.nan] if is_text else [np.nan]
    encoder = OneHotEncoder(categories=[np.array(levels + nulls, dtype)], sparse_output=False)
    terms: list[Term] = [(Factor(index, level=code),) for code in [*range(len(levels)), *[MISSING] * len(nulls)]]
    return Part(f"category{index}", make_pipeline(*_reading(dtype, markers), encoder), [index], terms)


def _estimator(model: FittedModel, intercepts: np.ndarray, slopes: np.ndarray) -> Any:
    match model.link.name, model.classes:
        case "identity", None:
            estimator = LinearRegression()
            estimator.coef_, estimator.intercept_ = slopes[0], intercepts[0]
        case "identity", _:
            # Its decision function is on a scale of -1 to 1, where the score is on 0 to 1.
            estimator = RidgeClassifier().fit([[0], [1]], [0, 1])
            estimator.coef_, estimator.intercept_ = 2 * slopes, 2 * (intercepts - model.threshold)
        case "log", None:
            estimator = TweedieRegressor(link="log").fit([[0], [1]], [1, 1])
            estimator.coef_, estimator.intercept_ = slopes[0], intercepts[0] + np.log(model.smearing)
        case (("logit" | "softmax"), [*_]):
            estimator = LogisticRegression()
            estimator.coef_, estimator.intercept_ = slopes, intercepts
        case link, _:
            raise _refusal(f"this model's {link} link")
    estimator.n_features_in_ = slopes.shape[1]
    return estimator


def _constant_estimator(model: FittedModel, intercepts: np.ndarray) -> Any:
    predicted = model.link.inverse(intercepts[:, None])[:, 0]
    if model.classes is None:
        return DummyRegressor().fit([[0]], predicted)
    shares = predicted if len(predicted) > 1 else np.r_[1 - predicted, predicted].clip(0, 1)
    return DummyClassifier().fit(shares[:, None], range(len(shares)), sample_weight=shares)


def to_pipeline(scorer: Scorer, predictor: LinearPredictor) -> bytes:
    """The pipeline as a joblib file."""
    model, variables = scorer.model, scorer.model.spec.variables
    if derived := predictor.layout.derived:
        raise _refusal(f"what this model computes from its inputs, such as {derived[0].name}")
    if any(variable.kind == "datetime" for variable in variables):
        raise _refusal("this model's dates")
    parts = _number_parts(scorer, predictor) + [_category_part(scorer, index) for index in predictor.layout.categories]
    if parts:
        typical = zip(variables, model.profile.means, strict=True)
        frame = pd.DataFrame({variable.name: [(variable.levels or [mean])[0]] for variable, mean in typical})
        columns = [(part.name, part.transformer, [variables[i].name for i in part.variables]) for part in parts]
        estimator = _estimator(model, predictor.intercepts, _slopes_of(parts, predictor))
        steps = [("terms", ColumnTransformer(columns).fit(frame)), ("model", estimator)]
    else:
        steps = [("model", _constant_estimator(model, predictor.intercepts))]
    if model.classes:
        steps[-1][1].classes_ = np.array(model.classes)
    if model.family.gives_probabilities and model.threshold != DEFAULT_THRESHOLD:
        name, estimator = steps.pop()
        thresholded = FixedThresholdClassifier(estimator, threshold=model.threshold, response_method="predict_proba")
        thresholded.estimator_, thresholded.pos_label = estimator, estimator.classes_[1]
        steps.append((name, thresholded))
    file = io.BytesIO()
    joblib.dump(Pipeline(steps), file)
    return file.getvalue()


def _slopes_of(parts: list[Part], predictor: LinearPredictor) -> np.ndarray:
    """Shape (outputs, columns that the parts put out)."""
    slopes = {tuple(sorted(term)): values for term, values in predictor.explicit_terms().items()}
    columns = [term for part in parts for term in part.terms]
    if lacking := set(slopes) - set(columns):
        raise _refusal(f"this model's interactions, such as {name_of(min(lacking), predictor.layout.variables)}")
    absent = np.zeros(len(predictor.intercepts))
    return np.column_stack([slopes.get(term, absent) for term in columns])
