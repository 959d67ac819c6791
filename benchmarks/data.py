"""Seeded tables for the benchmarks."""

import numpy as np
from scipy import special


def dense(rows, columns, classes=False, correlation=0.5, seed=0):
    """Unit-variance columns with correlated neighbours, 20 true effects, and a number or a 0/1 target."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((columns, rows))
    for index in range(1, columns):
        x[index] = correlation * x[index - 1] + np.sqrt(1 - correlation**2) * x[index]
    true = random.choice(columns, min(20, columns), replace=False)
    signal = random.choice([-1, 1], len(true)) * random.uniform(0.2, 1, len(true)) @ x[true]
    y = random.random(rows) < special.expit(signal / 2) if classes else signal + 2 * random.standard_normal(rows)
    return x.T, y.astype(float)


def with_categories(rows, numbers, categories, levels, seed=0):
    """Numbers, the codes of categories with `levels` each, and a 0/1 target."""
    random = np.random.default_rng(seed)
    x, codes = random.standard_normal((numbers, rows)), random.integers(0, levels, (categories, rows))
    signal = random.normal(0, 0.3, numbers) @ x + sum(random.normal(0, 0.3, levels)[own] for own in codes)
    return x.T, codes.T, (random.random(rows) < special.expit(signal)).astype(float)


def with_fixed_effects(rows, numbers, levels, seed=0):
    """Numbers, the codes of a category for each count of `levels`, and a linear predictor.

    The numbers differ by the first category's level, so leaving it out would bias their effects.
    """
    random = np.random.default_rng(seed)
    codes = np.array([random.permutation(rows) % count for count in levels])
    x = random.standard_normal((numbers, rows)) + random.normal(0, 0.5, (numbers, levels[0]))[:, codes[0]]
    effects = (random.normal(0, 0.3, count)[own] for count, own in zip(levels, codes, strict=True))
    return x.T, codes.T, random.normal(0, 0.2, numbers) @ x + sum(effects)


def columns_of(x, codes=None, **others):
    columns = {f"x{index}": values for index, values in enumerate(x.T)}
    for index, own in enumerate(() if codes is None else codes.T):
        columns[f"g{index}"] = np.array([f"level{code:06}" for code in range(own.max() + 1)], object)[own]
    return columns | others
