import io

import pandas as pd
import pytest

from betahat.settings import Settings
from betahat.tables.append import append_table
from betahat.tables.read import read_table
from betahat.tables.schema import ReadOptions
from betahat.tables.stored import StoredTable
from tests.calls import answer, houses, refusal, upload, warned

JANUARY = b"day;zip;town;amount;paid\n13/01/2024;01234;Lyon;1,5;true\n14/01/2024;04321;Nice;-999;false\n"


def append(client, base, content, **options):
    return client.post("/datasets", content=content, params={"append_to": base, **options})


def rows_of(client, dataset):
    return client.get(f"/datasets/{dataset}/rows", headers={"accept": "text/csv"}).text.replace('"', "").split()[1:]


@pytest.fixture(scope="module")
def january(client):
    return upload(client, JANUARY, missing="-999")


def test_appending_gives_what_one_upload_of_all_the_rows_would(client):
    frame = houses(90, gaps=True)
    frame.loc[70:, "town"] = frame.town[70:].replace("Aix", "Agen")
    later = io.BytesIO()
    frame[60:][frame.columns[::-1]].to_parquet(later, index=False)
    first = upload(client, frame[:30])
    second = answer(append(client, first, frame[30:60].to_csv(index=False)), 201)
    third = answer(append(client, second["id"], later.getvalue()), 201)
    whole = answer(client.get(f"/datasets/{upload(client, frame)}"))
    assert third["columns"] == whole["columns"]
    assert rows_of(client, third["id"]) == rows_of(client, whole["id"])
    assert answer(client.get(f"/datasets/{first}"))["rows"] == 30


def test_the_file_is_read_with_the_datasets_kinds_and_rules(client, january):
    february = b"day;zip;Town;amount;paid\n01/02/2024;75001;LYON;1,250;yes\n;;;;\n02/02/2024;13001;Brest;-999;no\n"
    dataset = answer(append(client, january, february), 201)
    assert rows_of(client, dataset["id"])[2:] == ["2024-02-01,75001,Lyon,1.25,true", "2024-02-02,13001,Brest,,false"]
    assert warned(dataset, "case_variants") == ["town"]
    assert (dataset["read_as"]["dayfirst"], dataset["read_as"]["missing"]) == (True, ["-999"])
    apart = answer(append(client, january, february, keep_case=True), 201)
    assert apart["columns"][2]["distinct"] == 4


@pytest.mark.parametrize(
    ("content", "options", "code", "named"),
    [
        (b"day,zip,town,amuont,paid\n2024-02-01,1,Nice,2,true\n", {}, "columns_differ", "misspelt as 'amuont'"),
        (b"day,zip,town,amount,paid,note\n2024-02-01,1,Nice,2,true,x\n", {}, "columns_differ", "'note'"),
        (b"day,zip,town,amount,paid\n2024-02-01,1,Nice,2x4,true\n", {}, "invalid_value", "'2x4' at line 2"),
        (JANUARY, {"kind": "zip:numeric"}, "invalid_option", "'zip' is categorical"),
    ],
)
def test_a_file_that_does_not_fit_is_refused_with_the_cause(client, january, content, options, code, named):
    assert named in refusal(append(client, january, content, **options), code)


def test_a_retry_does_not_append_twice(client):
    upload(client, b"x\n1\n2\n", name="growing")
    request = {"content": b"x\n3\n", "params": {"append_to": "growing", "name": "growing"}}
    tries = [answer(client.post("/datasets", headers={"idempotency-key": "grow"}, **request), 201) for _ in range(2)]
    assert tries[0] == tries[1] == answer(client.get("/datasets/growing"))
    assert tries[0]["rows"] == 3
    refusal(append(client, "no-such-dataset", b"x\n3\n"), "dataset_not_found", 404)


@pytest.mark.parametrize("most_levels", [1000, 12])
def test_blocks_stay_full_and_too_many_levels_become_text(tmp_path, monkeypatch, most_levels):
    monkeypatch.setattr("betahat.tables.merged_levels.MOST_LEVELS", most_levels)
    settings, frame = Settings(block_rows=4), pd.DataFrame({"x": range(21), "w": [f"w{30 - i}" for i in range(21)]})
    frame[:10].to_csv(tmp_path / "first", index=False)
    frame[10:].to_csv(tmp_path / "later", index=False)
    info = read_table(tmp_path / "first", tmp_path / "base", ReadOptions(), settings)
    append_table(StoredTable(tmp_path / "base"), info, tmp_path / "later", tmp_path / "all", ReadOptions(), settings)
    table = StoredTable(tmp_path / "all")
    assert list(map(len, table.blocks)) == [4, 4, 4, 4, 4, 1]
    assert [word for cells in table.chunks("w") for word in cells.to_pylist()] == list(frame.w)
    if most_levels > len(frame):
        assert table.chunks("w")[0].dictionary.to_pylist() == sorted(frame.w)
    else:
        assert table.schema.field("w").type == "string"
