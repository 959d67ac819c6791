import re

import pytest

from betahat.api.text_summary import summary_of
from tests.calls import FEATURES, answer, by_term, houses, train, upload

AS_TEXT = {"accept": "text/plain"}


@pytest.fixture(scope="module")
def dataset(client):
    return upload(client, houses())


@pytest.fixture(scope="module")
def model(client, dataset):
    return train(client, dataset, "ols", features=FEATURES)


def cells_after(label, text):
    return re.search(rf"^{re.escape(label)} +(.*)", text, re.MULTILINE)[1].split()


def test_the_summary_shows_the_descriptions_figures(client, model):
    text = client.get(f"/models/{model['id']}", headers=AS_TEXT).text
    figures = [by_term(model, field)["town=Bern"] for field in ("estimate", "std_error", "statistic", "p_value")]
    *printed, stars = cells_after("town=Bern", text)[:5]
    assert (list(map(float, printed)), stars) == (pytest.approx(figures, rel=5e-3), "***")
    assert float(cells_after("R-squared:", text)[0]) == pytest.approx(model["statistics"]["r2"], rel=1e-5)
    rmse = [model["metrics"][on]["rmse"] for on in ("train", "cv")]
    assert list(map(float, cells_after("rmse", text))) == pytest.approx(rmse, rel=1e-5)


@pytest.mark.parametrize(
    ("fields", "heading"),
    [
        ({"algorithm": "logistic", "target": "grade"}, "Coefficients of class c:"),
        ({"algorithm": "gradient_boosting", "target": "sold", "trees": 3}, "Importances:"),
    ],
)
def test_training_answers_in_text_when_asked(client, dataset, fields, heading):
    response = client.post("/train", json={"dataset": dataset, "features": FEATURES, **fields}, headers=AS_TEXT)
    assert (response.status_code, response.headers["content-type"]) == (201, "text/plain; charset=utf-8")
    assert heading in response.text
    assert answer(client.get(response.headers["location"]))["id"] in response.text


def test_a_client_that_takes_either_gets_json(client, model):
    assert answer(client.get(f"/models/{model['id']}", headers={"accept": "text/plain, application/json"})) == model


def test_every_section_is_shown_without_a_users_control_characters(model):
    name = "a\x1b[2J\x9b\u202e\nb"
    text = summary_of(
        model
        | {"target": name, "tags": {"note": name}, "params": {"errors": {"cluster": name}}}
        | {"inputs": [{"name": name, "baseline": name}], "statistics": {"theta": 1.5}}
        | {"coefficients": [{"term": name, "estimate": 0.0, "ratio": 1.0, "ratio_interval": [0.5, 2.0]}]}
        | {"tests": [{"feature": name, "df": 2, "statistic": 9.0, "p_value": 0.02}]}
        | {"leaderboard": [{"algorithm": "glm", "metric": "mse", "value": 3.0, "difference": 0.0, "interval": None}]}
        | {"warnings": [{"code": "constant", "message": name}]}
    )
    assert text.replace("\n", "").isprintable()
    assert text.count(r"a\x1b[2J\x9b\u202e\nb") == 8
    assert all(part in text for part in ("Theta: 1.5", "[0.5, 2]", "0.02  *\n", "Leaderboard"))
