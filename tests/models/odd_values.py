"""Values that a database may hold and training did not, for the tests of exports."""

import math

import numpy as np
import pandas as pd
import pytest

from tests.calls import answer, train, try_predict, upload

USUAL = {"x": 1.5, "full": 0.5, "town": "Lyon", "code": "Co", "lift": True, "at": "2024-01-05 06:00:00"}
NUMBERS = [-999, -999.0, 2, math.nan, math.inf, -math.inf, 1e308, 1e-300, None]
NUMBERS_AS_TEXT = ["2.5", " 2.5 ", "-999", "-999.0", "NA", "none", "", "unknown", "abc", "12abc", "1_000", "0x10"]
NUMBERS_AS_TEXT += ["1e999", "1e-999", "inf", "Infinity", "NaN", "1.2.3"]
TIMES = ["2024-02-29", "2024-01-05T06:00:00Z", "2024-01-05 06:00:00+05:30", "2024-01-05 23:30:00-08:00"]
NOT_TIMES = ["2023-02-29", "2024-13-01", "2024-01-05 soon", "2024-01-05 25:00:00", "now", "12:30", "NA", None]

# An input, the type of its column in the database, and the values in it.
ODD_VALUES = [
    ("x", "DOUBLE PRECISION", NUMBERS),
    ("full", "DOUBLE PRECISION", NUMBERS),
    ("x", "TEXT", NUMBERS_AS_TEXT),
    ("full", "TEXT", NUMBERS_AS_TEXT),
    ("town", "TEXT", ["LYON", " lyon ", "Paris", "NA", "?", "", "-999", "none", None]),
    ("code", "TEXT", ["Co", "CO", "co", "cO", "LONG", "na", "NA", None]),
    ("lift", "TEXT", ["true", "No", "1", "maybe", "2", "NA", None]),
    ("lift", "INTEGER", [0, 1, 2, None]),
    ("at", "TEXT", TIMES + NOT_TIMES),
    ("at", "TIMESTAMPTZ", TIMES[1:]),
    ("at", "TIMESTAMP", ["2024-01-05 06:00:00.25"]),
]


def marked_table(rows=90):
    """Only `x`, `town` and `lift` have missing values. Those of `x` are written -999 and `unknown`."""
    random, place = np.random.default_rng(0), np.arange(rows)
    x, full = random.normal(size=(2, rows)).round(3)
    frame = pd.DataFrame(
        {
            "x": np.where(place % 9 == 0, "-999", np.where(place % 31 == 1, "unknown", x.astype(str))),
            "full": full,
            "town": random.choice(["Lyon", "Nice", None], rows),
            "code": random.choice(["Co", "CO", "long", "na"], rows),
            "lift": random.choice([True, False, None], rows),
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 2000, rows), "h"),
        }
    )
    return frame.assign(y=100 + 20 * x + 30 * full + 9 * full**2 + 9 * x**2 + random.normal(size=rows))


def fit_marked(client, features=tuple(USUAL), algorithm="ridge", **options):
    dataset = upload(client, marked_table(), missing="-999")
    return train(client, dataset, algorithm, features=list(features), cv=None, **options)


def served(client, model, row):
    """What /predict gives the row, or None if it refuses it. JSON spells NaN and infinity only as text."""
    cells = {name: str(cell) if cell != cell or cell in (math.inf, -math.inf) else cell for name, cell in row.items()}
    response = try_predict(client, model, [cells])
    return None if response.status_code == 422 else answer(response)["predictions"][0]


def assert_sql_follows_predict(client, model, database, dialect):
    """`database` is a connection of the dialect's own driver."""
    types = {"x": "DOUBLE PRECISION", "full": "DOUBLE PRECISION", "lift": "BOOLEAN"}
    places = ", ".join(["%s" if dialect == "postgresql" else "?"] * (1 + len(USUAL)))
    params = {"dialect": dialect, "table": "odd", "keep": "place"}
    query = client.get(f"/models/{model['id']}/export/sql", params=params).text
    found, expected = {}, {}
    for name, sql_type, values in ODD_VALUES:
        columns = ", ".join(f'"{column}" {(types | {name: sql_type}).get(column, "TEXT")}' for column in USUAL)
        database.execute(f"CREATE TABLE odd (place INTEGER, {columns})")
        for place, value in enumerate(values):
            row = USUAL | {name: value}
            database.execute(f"INSERT INTO odd VALUES ({places})", [place, *row.values()])
            expected[name, sql_type, repr(value)] = served(client, model, row)
        for prediction, place in database.execute(query).fetchall():
            found[name, sql_type, repr(values[place])] = prediction
        database.execute("DROP TABLE odd")
    assert {None} < set(expected.values())
    close = {case: value and pytest.approx(value, rel=1e-8) for case, value in expected.items()}
    differing = {case: (found[case], expected[case]) for case in expected if found[case] != close[case]}
    assert not differing, differing
