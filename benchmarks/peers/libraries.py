"""Times one library call on arrays in memory: `libraries.py NAME SHAPES`. Prints seconds, then its answers.

Each function prepares its inputs, and returns the call to time and a way to read its result.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from sklearn import (
    ensemble,
    feature_selection,
    linear_model,
    metrics,
    model_selection,
    pipeline,
    preprocessing,
)


def lasso_cv(x, y, fold, grid):
    model = linear_model.LassoCV(alphas=grid, cv=model_selection.PredefinedSplit(fold))
    return lambda: model.fit(x, y), lambda fit: [fit.mse_path_.mean(axis=1), fit.coef_]


def ridge_cv(x, y, grid):
    return lambda: linear_model.RidgeCV(grid).fit(x, y), lambda fit: [-fit.best_score_, fit.coef_]


def linear_regression(x, y):
    return lambda: linear_model.LinearRegression().fit(x, y), lambda fit: [fit.coef_]


def statsmodels_ols(x, y):
    import statsmodels.api as sm

    return lambda: sm.OLS(y, sm.add_constant(x)).fit().bse, lambda errors: [errors]


def ridge(x, y):
    return lambda: linear_model.Ridge(1.0).fit(x, y), lambda fit: [fit.coef_]


def logistic_regression(x, y):
    return lambda: linear_model.LogisticRegression().fit(x, y), lambda fit: [fit.coef_[0]]


def adelie_cv(x, y, fold, grid):
    import adelie

    x, glm, options = (
        np.asfortranarray(x),
        adelie.glm.gaussian(y),
        {"progress_bar": False, "early_exit": False},
    )

    def middle(_):
        return [adelie.grpnet(x, glm, lmda_path=grid, **options).betas[49].toarray()[0]]

    return lambda: adelie.cv_grpnet(x, glm, n_folds=10, min_ratio=0.01, seed=0, n_threads=2, **options), middle


def frame_of(x, codes):
    import pandas as pd

    return pd.DataFrame(x).add_prefix("x").join(pd.DataFrame(codes).add_prefix("g").astype("category"))


def glum_logistic(x, codes, y):
    import glum

    frame = frame_of(x, codes)
    model = glum.GeneralizedLinearRegressor(family="binomial", alpha=1 / len(y), l1_ratio=0, drop_first=True)
    return lambda: model.fit(frame, y), lambda fit: [fit.coef_]


def glum_poisson(x, codes, y, exposure):
    import glum

    frame, model = frame_of(x, codes), glum.GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    return lambda: model.fit(frame, y, offset=np.log(exposure)), lambda fit: [fit.coef_]


def glum_gamma(alpha, x, y):
    import glum

    model = glum.GeneralizedLinearRegressor(family="gamma", alpha=float(alpha), l1_ratio=0)
    return lambda: model.fit(x, y), lambda fit: [fit.coef_]


def gamma_regressor(alpha, x, y):
    return lambda: linear_model.GammaRegressor(alpha=float(alpha)).fit(x, y), lambda fit: [fit.coef_]


def pyfixest_ols(x, codes, y):
    import pyfixest

    frame = frame_of(x, codes).assign(y=y)
    formula = f"y ~ {'+'.join(frame.filter(like='x'))} | {'+'.join(frame.filter(like='g'))}"
    return lambda: pyfixest.feols(formula, frame, vcov={"CRV1": "g0"}), lambda fit: [fit.coef()]


def roc(y, scores):
    return lambda: metrics.auc(*metrics.roc_curve(y, scores)[:2]), lambda area: [area]


def read_csv():
    import pandas as pd

    return lambda: pd.read_csv("table.csv"), lambda frame: [frame.mean()]


def sample(algorithm, target):
    """The nearest scikit-learn has to a default training: five folds, then a fit on all rows."""
    import pandas as pd

    frame = pd.read_csv("table.csv").dropna()
    y = frame.pop(target)
    x, classes = pd.get_dummies(frame, drop_first=True).to_numpy(float), y.dtype.kind not in "if"
    plain = linear_model.LogisticRegression() if classes else linear_model.LinearRegression()
    boosted = ensemble.HistGradientBoostingClassifier if classes else ensemble.HistGradientBoostingRegressor
    if algorithm == "stepwise":
        model = feature_selection.SequentialFeatureSelector(
            plain, tol=1e-4, scoring="neg_log_loss" if classes else None
        )
        return lambda: pipeline.make_pipeline(preprocessing.StandardScaler(), model).fit(x, y), lambda _: []
    model = {"gradient_boosting": boosted()}[algorithm]
    return lambda: (model_selection.cross_val_predict(model, x, y), model.fit(x, y)), lambda _: []


def main():
    (name, *arguments), shapes = sys.argv[1].split(":"), json.loads(sys.argv[2])
    arrays = {key: np.fromfile(Path(key)).reshape(shape[::-1]).T.copy() for key, shape in shapes.items()}
    call, read = globals()[name](*arguments, **arrays)
    times = []
    while len(times) < 5 and sum(times) < 6:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    print(json.dumps([min(times), *(np.asarray(figure).tolist() for figure in read(result))]))


main()
