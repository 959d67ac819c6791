"""A JSON file is parsed in pieces, and reads the same wherever its one unusual record stands."""

import json

import pytest

from betahat.errors import Invalid
from betahat.tables.formats.records import RecordSource

pytestmark = pytest.mark.usefixtures("small_chunks")

ROWS = 120
LATE = 100


def as_array(items):
    return "[" + ",\n".join(items) + "]"


LAYOUTS = pytest.mark.parametrize("layout", [as_array, "\r\n".join], ids=["array", "lines"])


def items_with(late_item):
    return [late_item if row == LATE else json.dumps({"n": row, "word": "ab"[row % 2]}) for row in range(ROWS)]


@LAYOUTS
@pytest.mark.parametrize("most_kept", [10**6, 4000], ids=["kept", "parsed again"])
@pytest.mark.parametrize(
    ("item", "name", "value"),
    [
        ('{"n": 0.5}', "n", 0.5),
        ('{"n": "NA"}', "n", None),
        ('{"n": NaN}', "n", None),
        ('{"n": 9007199254740993}', "n", "9007199254740993"),
        ('{"n": 1, "n": 2}', "n", 2),
        ("{}", "n", None),
        ('{"word": 7}', "word", "7"),
        ('{"word": [{"a": "' + "x" * 80 + '"}, {"a": 2}]}', "word", '[{"a": "' + "x" * 80 + '"}, {"a": 2}]'),
        ('{"new": true}', "new", True),
    ],
)
def test_a_late_record_may_bring_any_value(load, layout, most_kept, item, name, value):
    values = load(layout(items_with(item)), {"max_document_bytes": most_kept}).values
    assert values[name][LATE] == value
    assert [int(number) for number in values["n"][LATE + 1 :]] == list(range(LATE + 1, ROWS))


@LAYOUTS
@pytest.mark.parametrize(
    ("item", "words"),
    [("null", f"Row {LATE} "), ('{"n": 01}', f"Line {LATE + 1} "), ('{"n": 1} {"n": 2}', f"Line {LATE + 1} ")],
)
def test_a_late_fault_is_placed(load, layout, item, words):
    with pytest.raises(Invalid, match=words):
        load(layout(items_with(item)))


def test_two_records_on_a_line_are_a_bad_row(load):
    loaded = load("\n".join(items_with('{"n": 1}, {"n": 2}')), skip_bad_rows=True)
    assert loaded.values["n"] == [row for row in range(ROWS) if row != LATE]


@LAYOUTS
def test_only_the_first_records_of_a_regular_file_become_python_objects(load, layout, monkeypatch):
    batch_of, sizes = RecordSource._batch_of, []
    monkeypatch.setattr(RecordSource, "_batch_of", lambda self, rows: sizes.append(len(rows)) or batch_of(self, rows))
    assert load(layout(items_with('{"n": null}'))).info.rows == ROWS
    assert 0 < sum(sizes) < 5
