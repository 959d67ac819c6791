"""What a dataset's report and charts rank, count and list."""

import html
import re

import numpy as np
import pandas as pd
import pytest

from betahat.workflows import column_ranking
from tests.api.test_charts import svg
from tests.api.test_pages import page_at, words
from tests.calls import answer, refusal, upload
from tests.charts.reading import prose, texts
from tests.in_process import stored


def rows_of(page):
    """The table of columns: each one's cells, by its name."""
    rows = [list(map(words, re.findall("<td.*?</td>", row, re.DOTALL))) for row in page.split("<tr>")]
    return {cells[0]: cells[1:] for cells in rows if cells}


def test_a_table_past_the_budget_is_ranked_whole_on_a_sample(monkeypatch):
    monkeypatch.setattr(column_ranking, "USUAL_CELLS", 51 * 2500)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 50))).add_prefix("x")
    frame = frame.assign(kind=np.where(frame.x3 > 0, "a", "b"), y=(2 * frame.x47 + frame.x3).where(frame.index >= 2000))
    dataset = stored(frame.to_parquet())
    *columns, target = dataset.info.columns
    ranking = column_ranking.rank_columns(dataset.table, columns, target, np.arange(2000, 8000))
    assert (list(ranking.relations)[:3], len(ranking.relations), ranking.sampled) == (["x47", "x3", "kind"], 51, 2500)
    assert ranking.relations["x47"].value == pytest.approx(frame.x47.corr(frame.y), abs=0.02)


def test_the_last_of_many_columns_is_ranked_and_can_be_reached(client):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 520)).round(2)).add_prefix("x")
    dataset = upload(client, frame.assign(y=frame.x519 + frame.x0 / 9))
    relations = answer(client.get(f"/datasets/{dataset}/correlations?target=y"))["relations"]
    assert (relations[0]["column"], len(relations)) == ("x519", 520)
    first = page_at(client, f"/datasets/{dataset}/report", target="y")
    assert list(rows_of(first))[:2] == ["y", "x519"] and re.search(r">(x\d+)</text>", first)[1] == "x519"
    rest = client.get(html.unescape(re.search('href="([^"]*page=2)"', first)[1])).text
    assert sorted([*rows_of(first), *rows_of(rest)]) == sorted([*frame, "y"])
    assert "2 pages" in refusal(client.get(f"/datasets/{dataset}/report?page=3"), "invalid_request")


def test_noise_with_many_levels_or_few_values_does_not_lead(client):
    random = np.random.default_rng(1)
    x, y = random.normal(size=(2, 200))
    y += 0.5 * x
    table = {"shop": [f"s{n}" for n in random.integers(0, 90, 200)], "rare": np.r_[y[:3], [np.nan] * 197], "x": x}
    dataset = upload(client, table | {"y": y})
    assert answer(client.get(f"/datasets/{dataset}/correlations?target=y"))["relations"][-1]["column"] == "x"
    assert next(text for text in texts(svg(client, dataset, "histogram", target="y")) if text in table) == "x"


def test_the_table_shows_ranges_years_and_each_relations_measure(client):
    longitude = np.linspace(-122.49, -122.15, 35).round(2)
    table = {"lon": longitude, "year": np.arange(35) % 5 * 10 + 1950, "town": ["a"] * 20 + ["b"] * 15, "y": -longitude}
    rows = rows_of(page_at(client, f"/datasets/{upload(client, table)}/report", target="y"))
    assert rows["lon"][2:] == ["−1.00", "Pearson's r", "−122.32", "0.102", "−122.49", "−122.32", "−122.15", "0", "0"]
    assert (rows["year"][6:9], rows["town"][3]) == (["1950", "1970", "1990"], "correlation ratio")


@pytest.mark.parametrize("kind", ["histogram", "box", "qq", "scatter", "parallel"])
def test_a_chart_counts_the_rows_that_it_draws(client, kind):
    a, b, c, y = np.random.default_rng(0).normal(size=(4, 150))
    y[:60], c[50:70] = np.nan, np.nan
    dataset = upload(client, {"a": a, "b": b, "c": c, "y": y})
    assert " 90 rows; the rest of the 150 " in prose(svg(client, dataset, kind, columns="a,b", target="y"))
    assert " 80 to 90 rows a column" in prose(svg(client, dataset, kind, columns="a,c", target="y"))
