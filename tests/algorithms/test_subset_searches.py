"""Stepwise against a search that refits every move, and best subset against trying them all."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

from betahat.errors import Invalid
from betahat.solvers import branch_and_bound
from betahat.training.algorithms import best_subset
from betahat.training.linear import held_likelihood, subset_likelihood, subset_race
from tests.in_process import fit

ROWS = 250
FAMILIES = ["gaussian", "two classes", "three classes", "poisson", "gamma", "tweedie", "negative_binomial"]


def table(family, seed):
    """Correlated numbers, a category with a rare level, and a category that partly repeats it."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(ROWS, 5)) + random.normal(size=(ROWS, 1))
    frame = pd.DataFrame(x).add_prefix("x")
    frame["proxy"] = x[:, 0] - x[:, 1] + 0.5 * random.normal(size=ROWS)
    frame["g"] = random.permutation(np.repeat(list("abcd"), [100, 80, 67, 3]))
    frame["h"] = np.where(frame.g == "a", "none", random.choice(["u", "v"], ROWS))
    signal = x @ [0.6, -0.6, 0.25, 0.1, 0] + 0.6 * (frame.g == "b") - 0.4 * (frame.h == "u")
    if family.endswith("classes"):
        y = np.digitize(signal + random.logistic(size=ROWS), [0] if family == "two classes" else [-0.6, 0.6])
    elif family == "gaussian":
        y = signal + random.normal(size=ROWS)
    else:
        y = random.gamma(3, np.exp(signal) / 3)
        y = y if family == "gamma" else random.poisson(y)
    # The rare level is separated.
    y = y if family in ("gaussian", "gamma") else np.where(frame.g == "d", 0, y)
    return frame.assign(y=y, w=random.integers(1, 4, ROWS))


def options_for(family):
    if family.endswith("classes"):
        return {"task": "classification"}
    return {"gaussian": {}, "tweedie": {"family": family, "power": 1.5}}.get(family, {"family": family})


def columns_of(values):
    return values[:, None] == np.unique(values) if values.dtype == object else values[:, None]


def terms_of(frame, subset):
    """An orthonormal basis of the intercept and those features."""
    columns = [np.ones(len(frame))]
    for name in subset:
        first, *others = (columns_of(frame[part].to_numpy()) for part in name.split("*"))
        columns.append(first * others[0] if others else first)
    vectors, values, _ = np.linalg.svd(np.column_stack(columns), full_matrices=False)
    return vectors[:, values > 1e-9 * values[0]]


def half_deviances(family, linear, y, theta):
    """Each row's, and its slopes by the linear predictors."""
    if family.endswith("classes"):
        logs = special.log_softmax(np.column_stack([np.zeros(len(y)), linear]), axis=1)
        return -logs[np.arange(len(y)), y], (np.exp(logs) - np.eye(logs.shape[1])[y])[:, 1:]
    y, mean = y[:, None], np.exp(linear)
    if family == "poisson":
        return special.kl_div(y, mean)[:, 0], mean - y
    if family == "gamma":
        return (y / mean - 1 - np.log(y / mean))[:, 0], 1 - y / mean
    if family == "tweedie":
        return (2 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean))[:, 0], (mean - y) / np.sqrt(mean)
    losses = special.rel_entr(y, mean) - special.rel_entr(y + theta, mean + theta)
    return losses[:, 0], theta * (mean - y) / (mean + theta)


def deviance_and_rank(frame, family, subset, theta=None):
    x, y = terms_of(frame, subset), frame.y.to_numpy()
    if family == "gaussian":
        return ((y - x @ (y @ x)) ** 2).sum(), x.shape[1]
    shape = x.shape[1], 2 if family == "three classes" else 1

    def loss(coefficients):
        losses, slopes = half_deviances(family, x @ coefficients.reshape(shape), y, theta)
        return losses.sum(), (x.T @ slopes).ravel()

    start, precisely = np.zeros(shape).ravel(), {"ftol": 1e-13, "gtol": 1e-6}
    return 2 * optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=precisely).fun, len(start)


def plain_stepwise(frame, family, features, direction, by):
    theta = None
    if family == "negative_binomial":
        # The search keeps that of the fit with every feature.
        theta = fit(frame, "glm", family=family, features=features, cv=None)["params"]["theta"]
    fitted, rows = cache(lambda subset: deviance_and_rank(frame, family, subset, theta)), len(frame)
    has_dispersion = family in ("gaussian", "gamma", "tweedie")

    def criterion(subset):
        deviance, rank = fitted(subset)
        if family == "gamma":
            shape = rows / deviance
            deviance = rows - 2 * rows * (shape * np.log(shape) - special.gammaln(shape) - shape)
        elif has_dispersion:
            deviance = rows * np.log(deviance)
        return deviance + rank * (np.log(rows) if by == "bic" else 2)

    def p_value(subset):
        (worse, fewer), (better, more) = fitted(subset & current), fitted(subset | current)
        if has_dispersion:
            return stats.f.sf((worse - better) / (more - fewer) / better * (rows - more), more - fewer, rows - more)
        return stats.chi2.sf(worse - better, more - fewer)

    current, steps = frozenset(features if direction == "backward" else ()), []
    while True:
        drops = [current - {name} for name in features if name in current and direction != "forward"]
        adds = [current | {name} for name in features if name not in current and direction != "backward"]
        if by == "p_value":
            best = max((s for s in drops if p_value(s) > 0.10), key=p_value, default=None)
            best = best or min((s for s in adds if p_value(s) < 0.05), key=p_value, default=current)
        else:
            best = min([current, *drops, *adds], key=criterion)
        if best == current:
            return steps
        steps.append(("add" if best > current else "drop", *(best ^ current)))
        current = best


def steps_of(model):
    return [(step["action"], step["feature"]) for step in model["steps"]]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("direction", "by"), [("both", "aic"), ("backward", "aic"), ("forward", "bic"), ("both", "p_value")]
)
def test_stepwise_takes_the_steps_of_a_search_that_refits_every_move(family, direction, by):
    frame = table(family, seed=len(family + direction + by))
    features = list(frame.columns[:-2])
    model = fit(frame, "stepwise", features=features, direction=direction, select=by, cv=None, **options_for(family))
    assert steps_of(model) == plain_stepwise(frame, family, features, direction, by)


@pytest.mark.parametrize("family", FAMILIES[1:4])
def test_stepwise_with_counts_of_rows_takes_the_steps_of_the_repeated_rows(family, monkeypatch):
    # So that the rows are held in several pieces.
    monkeypatch.setattr(held_likelihood, "FEWEST_PIECE_ROWS", 100)
    monkeypatch.setattr(held_likelihood, "CACHED_VALUES", 100)
    frame = table(family, seed=1)
    features, repeated = list(frame.columns[:-2]), frame.loc[frame.index.repeat(frame.w)]
    model = fit(frame, "stepwise", features=features, weights="w", cv=None, **options_for(family))
    assert steps_of(model) == plain_stepwise(repeated, family, features, "both", "aic")


def test_stepwise_takes_the_same_steps_on_rows_too_many_to_hold(monkeypatch):
    monkeypatch.setattr(held_likelihood, "MOST_HELD_VALUES", 0)
    frame = table("two classes", seed=2)
    features = list(frame.columns[:-2])
    model = fit(frame, "stepwise", features=features, cv=None)
    assert steps_of(model) == plain_stepwise(frame, "two classes", features, "both", "aic")


def test_stepwise_finds_a_feature_whose_far_outlier_hides_it_from_the_score_test():
    frame = table("two classes", seed=3)[["x0", "x2", "x3", "y"]]
    frame["x0"] += 3 * frame.y
    frame.loc[frame.y.idxmax(), "x0"] = 1e6
    model = fit(frame, "stepwise", cv=None)
    # At any positive slope that row has no loss.
    deviance, _ = deviance_and_rank(frame.drop(frame.y.idxmax()), "two classes", ["x0"])
    assert model["steps"][0] == {"action": "add", "feature": "x0", "score": pytest.approx(deviance + 4)}


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_no_move_ends_below_its_floor(family, monkeypatch):
    frame, floors = table(family, seed=4), []
    race_from = subset_race.RacingFitter._race_from

    def noting_floors(fitter, current, features, adding):
        race = race_from(fitter, current, features, adding)
        for feature, floor in zip(features, race.floors, strict=True):
            subset = [fitter.names[index] for index in {feature} ^ set(current)]
            floors.append((2 * floor, subset, getattr(fitter.problem.family, "theta", None)))
        return race

    monkeypatch.setattr(subset_race.RacingFitter, "_race_from", noting_floors)
    fit(frame, "stepwise", exclude=["w"], cv=None, **options_for(family))
    slack = np.array([deviance_and_rank(frame, family, *move)[0] - floor for floor, *move in floors])
    assert slack.min() > -1e-6
    assert np.quantile(slack, 0.25) < 1


def test_stepwise_fits_few_of_its_moves(monkeypatch):
    fits = []
    newton, minimise = held_likelihood.HeldLikelihood.newton, subset_likelihood.minimise
    monkeypatch.setattr(subset_likelihood, "minimise", lambda *given: fits.append(1) or minimise(*given))
    monkeypatch.setattr(
        held_likelihood.HeldLikelihood, "newton", lambda *given: fits.append(len(given[1])) or newton(*given)
    )
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 60))
    frame = pd.DataFrame(x).add_prefix("x").assign(y=x[:, :4] @ [1, 0.7, 0.5, 0.3] + random.logistic(size=1000) > 0)
    moves = 60 * len(fit(frame, "stepwise", cv=None)["steps"])
    assert 0 < sum(fits) < moves / 5


@pytest.mark.parametrize("bounds_a_subtree", [0.02, 0.2, 1e9], ids=["mostly bounded", "half", "never bounded"])
@pytest.mark.parametrize("seed", range(3))
def test_best_subset_is_the_best_of_every_allowed_subset(seed, bounds_a_subtree, monkeypatch):
    monkeypatch.setattr(branch_and_bound, "BOUNDS_A_SUBTREE", bounds_a_subtree)
    monkeypatch.setattr(branch_and_bound, "VALUES_A_BATCH", 500)
    frame, expected = best_of_each_size(seed)
    options = {"interactions": [["x0", "x1"], ["x2", "k"]], "penalty_factors": {"x4": 0} if seed else {}}
    model = fit(frame, "best_subset", cv=None, **options)
    assert [step["features"] for step in model["steps"]] == expected


@cache
def best_of_each_size(seed):
    """Few rows of noise, on which a stepwise search misses."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(30, 6)) + 2 * random.normal(size=(30, 1))).add_prefix("x")
    frame = frame.assign(k=random.choice(list("abc"), 30), m=random.choice(list("pqrs"), 30), y=random.normal(size=30))
    features = [*frame.columns[:-1], "x0*x1", "x2*k"]

    def is_allowed(subset):
        return {part for name in subset for part in name.split("*")} | ({"x4"} if seed else set()) <= set(subset)

    def aic(subset):
        rss, rank = deviance_and_rank(frame, "gaussian", subset)
        return 30 * np.log(rss) + 2 * rank

    sizes = range(1, len(features) + 1)
    return frame, [list(min(filter(is_allowed, combinations(features, size)), key=aic)) for size in sizes]


def equal_effects(features):
    """Every subset of a size fits about as well, so that nothing can be pruned."""
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, features)) + 3 * random.normal(size=(1000, 1))
    return pd.DataFrame(x).add_prefix("x").assign(y=x.sum(axis=1) + random.normal(size=1000))


def test_best_subset_of_equal_effects_has_the_least_rss_of_each_size():
    frame = equal_effects(14)
    x, y = (frame - frame.mean()).to_numpy()[:, :-1], frame.y.to_numpy()
    for step in fit(frame, "best_subset", cv=None)["steps"]:
        subsets = np.array(list(combinations(range(14), step["size"])))
        grams, products = (x.T @ x)[subsets[:, :, None], subsets[:, None]], (y @ x)[subsets]
        explained = np.vecdot(products, np.linalg.solve(grams, products[..., None])[..., 0])
        assert step["features"] == [f"x{index}" for index in subsets[explained.argmax()]]


@pytest.mark.parametrize(("features", "options"), [(35, {"cv": None}), (32, {}), (27, {"bootstrap": 200})])
def test_best_subset_refuses_a_hopeless_search_before_it_starts(features, options, monkeypatch):
    monkeypatch.delattr(branch_and_bound.SubsetTree, "search")
    with pytest.raises(Invalid, match="`stepwise`") as refusal:
        fit(equal_effects(features), "best_subset", **options)
    assert refusal.value.code == "too_many_features"


def test_best_subset_takes_as_many_features_where_it_can_prune():
    frame = equal_effects(35)
    frame["y"] = frame.x3 + frame.x20 + np.random.default_rng(1).normal(size=1000)
    assert fit(frame, "best_subset", cv=None, max_features=4)["steps"][1]["features"] == ["x3", "x20"]


def test_best_subset_takes_thirty_numbers_with_five_folds_whatever_they_are(monkeypatch):
    monkeypatch.delattr(branch_and_bound.SubsetTree, "likely_work")
    monkeypatch.setattr(branch_and_bound.SubsetTree, "search", lambda *_: [(), (0,)])
    assert len(fit(equal_effects(30), "best_subset")["steps"]) == 1


def test_best_subset_stops_a_search_that_outruns_its_estimate(monkeypatch):
    monkeypatch.setattr(branch_and_bound.SubsetTree, "likely_work", lambda _: 0)
    monkeypatch.setattr(best_subset, "MOST_WORK", 1e7)
    with pytest.raises(Invalid, match="Too many subsets"):
        fit(equal_effects(25), "best_subset")
