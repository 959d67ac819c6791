"""However groups are packed, their products are those of the plain matrix of dummies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from betahat.training.design.coded import Packing

ROWS = 300


@pytest.mark.parametrize("seed", range(12))
def test_coded_products_are_those_of_the_dummies(seed):
    random = np.random.default_rng(seed)
    widths = random.integers(1, 9, random.integers(1, 8)).tolist()
    packable = int(random.integers(len(widths) + 1))
    slots = [random.integers(0, width, ROWS) for width in widths]
    values = [1.0 if group < packable else random.normal(size=ROWS).round() for group in range(len(widths))]
    dummies = np.vstack([np.eye(width)[:, at] * value for width, at, value in zip(widths, slots, values, strict=True)])
    coded = Packing(widths, packable, rows=[ROWS, 10**6][seed % 2]).code(slots, values)
    weights, coefficients = random.random((3, ROWS)), random.normal(size=(2, len(dummies)))

    assert_allclose(coded.full(), dummies)
    assert_allclose(coded.times(coefficients), coefficients @ dummies, atol=1e-12)
    assert_allclose(coded.sums(weights), weights @ dummies.T, atol=1e-12)
    assert_allclose(coded.squares(weights[0]), dummies**2 @ weights[0])
    assert_allclose(coded.cross(weights[0]), dummies * weights[0] @ dummies.T, atol=1e-12)
    assert_allclose(coded.take(slice(7, 50)).cross(None), dummies[:, 7:50] @ dummies[:, 7:50].T)
    entries, terms = coded.entries()
    assert_allclose(np.take_along_axis(dummies, terms, axis=0), entries)
    assert_allclose(abs(entries).sum(axis=0), abs(dummies).sum(axis=0))
