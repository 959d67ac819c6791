import json
from pathlib import Path

import pytest

from tests.calls import train, upload

FOLDER = Path(__file__).with_name("nist")
CERTIFIED = json.loads((FOLDER / "certified.json").read_text())


@pytest.mark.parametrize("name", CERTIFIED)
def test_seven_digits_of_every_certified_value_and_twelve_on_filip(client, name):
    certified, error = CERTIFIED[name], 1e-12 if name == "Filip" else 1e-7
    dataset = upload(client, (FOLDER / certified["file"]).read_bytes())
    model = train(client, dataset, "ols", degree=certified["degree"], intercept=certified["intercept"])
    rows = model["coefficients"]
    assert [row["term"].strip("()") for row in rows] == certified["terms"]
    assert [row["estimate"] for row in rows] == pytest.approx(certified["coefficients"], rel=error, abs=0)
    exact = error if certified["rss"] == 0 else 0
    assert [row["std_error"] for row in rows] == pytest.approx(certified["standard_errors"], rel=error, abs=exact)
    assert model["statistics"]["sigma"] == pytest.approx(certified["residual_sd"], rel=error, abs=exact)
    assert model["statistics"]["r2"] == pytest.approx(certified["r_squared"], rel=error)
