import json
from pathlib import Path

import pytest

from tests.calls import train, upload

FOLDER = Path(__file__).with_name("nist")
CERTIFIED = json.loads((FOLDER / "certified.json").read_text())


@pytest.mark.parametrize("name", CERTIFIED)
def test_six_digits_of_every_certified_value(client, name):
    certified = CERTIFIED[name]
    dataset = upload(client, (FOLDER / certified["file"]).read_bytes())
    model = train(client, dataset, "ols", degree=certified["degree"], intercept=certified["intercept"])
    rows = model["coefficients"]
    assert [row["term"].strip("()") for row in rows] == certified["terms"]
    assert [row["estimate"] for row in rows] == pytest.approx(certified["coefficients"], rel=1e-6, abs=0)
    exact = 1e-6 if certified["rss"] == 0 else 0
    assert [row["std_error"] for row in rows] == pytest.approx(certified["standard_errors"], rel=1e-6, abs=exact)
    assert model["statistics"]["sigma"] == pytest.approx(certified["residual_sd"], rel=1e-6, abs=exact)
    assert model["statistics"]["r2"] == pytest.approx(certified["r_squared"], rel=1e-6)
