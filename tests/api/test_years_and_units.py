"""Two-digit years and signs of units, from an upload through to appends and predictions."""

import pytest

from tests.calls import answer, predict, train, try_predict, warned

JANUARY = "d,y\n" + "".join(f"24-01-{day:02},{day}\n" for day in range(1, 32))


def send(client, text, **options):
    return client.post("/datasets", content=text, params=options)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        (JANUARY, "2024-01-01"),
        ("".join(JANUARY.splitlines(keepends=True)[:8]), "2024-01-01"),
        ("d,y\n" + "".join(f"{year}-{month:02}-01,1\n" for year in (23, 24) for month in range(1, 13)), "2023-01-01"),
        ("d,y\n21-03-05,1\n22-07-19,2\n23-11-02,3\n19-01-28,4\n", "2019-01-28"),
        ("d,y\n05/03/01,1\n06/04/02,2\n", "2005-03-01"),
        ("d,y\n98-12-31,1\n99-01-15,2\n", "1998-12-31"),
    ],
)
def test_years_that_may_come_first_are_refused_with_a_way_on(client, text, first):
    assert "`yearfirst" in answer(send(client, text), 422)["detail"]
    assert answer(send(client, text, yearfirst=True), 201)["columns"][0]["min"] == first


def test_later_rows_have_the_year_where_the_first_file_had_it(client):
    dataset = answer(send(client, JANUARY, yearfirst=True), 201)["id"]
    model = train(client, dataset, "ols", features=["d"])
    assert predict(client, model, [{"d": "24-02-01"}])["predictions"] == pytest.approx([32])
    assert answer(send(client, "d,y\n24-02-03,34\n", append_to=dataset), 201)["columns"][0]["max"] == "2024-02-03"


def test_a_model_of_iso_dates_does_not_guess_where_the_year_is(client):
    model = train(client, answer(send(client, JANUARY.replace("24-01-", "2024-01-")), 201)["id"], "ols", features=["d"])
    assert answer(try_predict(client, model, [{"d": "24-01-31"}]), 422)["code"] == "ambiguous_date"
    for options, warning in (({}, ["d"]), ({"yearfirst": True}, None)):
        result = answer(client.post("/predict", content="d\n24-01-15\n", params={"model": model["id"], **options}))
        assert warned(result, "guessed_year") == warning
    assert result["predictions"] == pytest.approx([15])


@pytest.mark.parametrize(
    ("first", "added", "columns"),
    [("15%", "0.2", ["p"]), ("0.2", "15%", ["p"]), ("$1", "€2", ["p"]), ("$1", "2", None), ("15%", "", None)],
)
def test_appended_rows_in_other_units_get_a_warning(client, first, added, columns):
    dataset = answer(send(client, f"p,y\n{first},1\n"), 201)["id"]
    assert warned(answer(send(client, f"p,y\n{added},2\n", append_to=dataset), 201), "mixed_units") == columns


@pytest.mark.parametrize(
    ("trained", "cells", "codes"),
    [
        ("{}%", ["15%", "0.2"], ["mixed_units"]),
        ("{}%", ["15%", "20%"], []),
        ("{}%", ["15", "20"], []),
        ("{}", ["15%"], ["mixed_units"]),
        ("${}", ["€15"], ["mixed_units"]),
        ("{}", ["$15"], []),
        ("1/{}/24", ["1/31/67"], ["guessed_century"]),
    ],
)
def test_rows_to_predict_get_the_same_warnings_in_json_and_in_a_file(client, trained, cells, codes):
    text = "x,y\n" + "".join(f"{trained.format(row)},{row % 7}\n" for row in range(1, 31))
    model = train(client, answer(send(client, text), 201)["id"], "ols", features=["x"])
    from_file = answer(client.post("/predict", content="\n".join(["x", *cells]), params={"model": model["id"]}))
    for result in (from_file, predict(client, model, [{"x": cell} for cell in cells])):
        assert [code for code in ("mixed_units", "guessed_century") if warned(result, code)] == codes
