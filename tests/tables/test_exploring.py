from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from betahat.errors import Invalid
from betahat.tables.correlations import correlate
from betahat.tables.summary import summarise
from tests.reference.sources import example

SAMPLES = Path(__file__).parents[2] / "data"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x, group = rng.lognormal(size=300), rng.integers(3, size=300)
    columns = {
        "x": x,
        "far": 1e9 - x + rng.normal(size=300),
        "z": group + rng.normal(size=300),
        "g": np.array(["a", "b", "c"])[group],
        "h": np.where(group + rng.normal(size=300) > 1, "up", "down"),
    }
    return pd.DataFrame(columns).mask(rng.random((300, 5)) < 0.1)


@pytest.fixture
def loaded(load, frame):
    return load(frame.to_csv(index=False), {"block_rows": 37})


def test_the_abalone_summary_is_the_published_one(load):
    abalone = load(SAMPLES / "abalone.csv")
    columns = {column.name: column for column in summarise(abalone.table, abalone.info).columns}
    for name, figures in example("abalone_describe").items():
        found = [getattr(columns[name], key) for key in ("count", "mean", "std", "min", "q1", "median", "q3", "max")]
        assert found == pytest.approx(list(figures.values()), rel=1e-12)


def test_the_sonar_correlations_are_the_published_ones(load):
    sonar = load(SAMPLES / "sonar.csv")
    matrix = correlate(sonar.table, sonar.info, None, None).matrix
    assert {"V1_V2": matrix[1][2], "V1_V20": matrix[1][20]} == pytest.approx(example("sonar_correlations"))


def test_a_summary_with_gaps_agrees_with_pandas(loaded, frame):
    for column in summarise(loaded.table, loaded.info).columns[:3]:
        values = frame[column.name].dropna()
        q1, median, q3 = values.quantile([0.25, 0.5, 0.75])
        assert_allclose([column.mean, column.q1, column.median, column.q3], [values.mean(), q1, median, q3], 1e-13)
        assert_allclose([column.std, column.skew], [values.std(), values.skew()], 1e-5)
        assert column.outliers == (~values.between(q1 - 1.5 * (q3 - q1), q3 + 1.5 * (q3 - q1))).sum()
        assert column.count == len(values)


def test_correlations_use_the_rows_that_each_pair_has(loaded, frame):
    found = correlate(loaded.table, loaded.info, None, None)
    assert_allclose(found.matrix, frame[["x", "far", "z"]].corr(), atol=1e-6)
    assert [pair.columns for pair in found.pairs] == [("x", "far")]


def test_relations_to_a_target_agree_with_scipy(loaded, frame):
    def relations(target, columns=None):
        found = correlate(loaded.table, loaded.info, columns, target).relations
        return {relation.column: (relation.measure, relation.value) for relation in found}

    both = frame[["z", "g"]].dropna()
    f = stats.f_oneway(*(values for _, values in both.groupby("g")["z"])).statistic
    ratio = ("correlation_ratio", pytest.approx(np.sqrt(2 * f / (2 * f + len(both) - 3))))
    cramer = stats.contingency.association(pd.crosstab(frame["g"], frame["h"]))
    assert relations("g")["z"] == relations("z")["g"] == ratio
    assert relations("g")["h"] == ("cramers_v", pytest.approx(cramer))
    assert relations("z", ["x"]) == {"x": ("pearson", pytest.approx(frame["x"].corr(frame["z"])))}


def test_undefined_figures_are_left_undefined(load):
    flat = load("x,same,none,day\n1,0.1,,2024-01-01\n2,0.1,,2024-01-05\n4,0.1,,\n")
    _, same, none, day = summarise(flat.table, flat.info).columns
    assert (same.std, same.skew, none.median, day.median) == (0, None, None, "2024-01-03")
    assert correlate(flat.table, flat.info, None, None).matrix[0] == [1, None, None]


@pytest.mark.parametrize(("columns", "named"), [(["fra"], "Did you mean 'far'"), (["g"], "categorical")])
def test_unusable_columns_are_refused(loaded, columns, named):
    with pytest.raises(Invalid, match=named):
        correlate(loaded.table, loaded.info, columns, None)


def test_a_wide_table_is_cut_to_the_limit_with_a_warning(load):
    wide = load(pd.DataFrame(np.eye(3, 501)).add_prefix("x").to_csv(index=False))
    found = correlate(wide.table, wide.info, None, None)
    assert (len(found.columns), found.warnings[0].code) == (500, "columns_left_out")
    with pytest.raises(Invalid, match="up to 500"):
        correlate(wide.table, wide.info, list(wide.columns), None)
