import csv
import gzip
import io
import json
import random
from contextlib import suppress
from datetime import date, timedelta

import pyarrow as pa
import pytest

from betahat.errors import BetahatError
from betahat.settings import Settings
from betahat.tables.correlations import correlate
from betahat.tables.inputs import Expected, read_inputs
from betahat.tables.schema import ReadAs, ReadOptions
from betahat.tables.summary import summarise
from betahat.tables.write import csv_chunks
from tests.tables.saving import arrow, parquet, workbook

WORDS = ["Zürich", "São Paulo", "a,b", "c;d", 'say "hi"', "two\nlines", "x|y", "plain", "it's", "Málaga"]
MAKERS = {
    "float": lambda rng: round(rng.uniform(-5000, 5000), 2),
    "int": lambda rng: rng.randrange(-50, 5000),
    "word": lambda rng: rng.choice(WORDS),
    "code": lambda rng: f"0{rng.randrange(1000, 9999)}",
    "flag": lambda rng: rng.random() < 0.5,
    "day": lambda rng: date(2020, rng.randint(1, 12), 13) + timedelta(rng.randrange(15)),
}


def random_table(rng):
    kinds = ["float", *rng.choices(list(MAKERS), k=rng.randint(1, 5))]
    rows = rng.choice([3, 10, 150])
    return {
        f"{kind} {position}": [
            None if position and row > 1 and rng.random() < 0.1 else MAKERS[kind](rng) for row in range(rows)
        ]
        for position, kind in enumerate(kinds)
    }


def as_delimited(table, rng):
    delimiter, mark = rng.choice(",;\t| "), rng.choice(".,")
    grouping, day = rng.choice(["", ","]), rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"])
    gap = rng.choice(["NA", "?", "null"] + [""] * (delimiter != " "))

    def spell(value):
        if isinstance(value, float):
            return f"{value:{grouping}.2f}".translate(str.maketrans(".,", ",." if mark == "," else ".,"))
        return gap if value is None else value.strftime(day) if isinstance(value, date) else str(value)

    end, text = rng.choice(["\n", "\r\n", "\r"]), io.StringIO()
    text.write(rng.choice(["", "", f"# a remark, or two{end}", f"Report{end}{end}" * (delimiter != " ")]))
    # With CR line ends, the csv module would leave a line feed unquoted.
    quoting = csv.QUOTE_ALL if end == "\r" else rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=delimiter, lineterminator=end, quoting=quoting)
    writer.writerows([table, *(map(spell, row) for row in zip(*table.values(), strict=True))])
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(data) if rng.random() < 0.2 else data


def saved(table, rng):
    rows = list(zip(*table.values(), strict=True))
    objects = [dict(zip(table, row, strict=True)) for row in rows]
    others = [
        lambda: json.dumps(objects, default=str).encode(),
        lambda: "\n".join(json.dumps(record, default=str) for record in objects).encode(),
        lambda: workbook(Sheet=[list(table), *rows]),
        lambda: parquet(table),
        lambda: arrow(table, rng.choice([pa.ipc.new_file, pa.ipc.new_stream])),
    ]
    return rng.choice(others)() if rng.random() < 0.3 else as_delimited(table, rng)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(150))
def test_a_random_table_in_any_dialect_reads_back_equal(load, seed):
    rng = random.Random(seed)
    table = random_table(rng)
    loaded = load(saved(table, rng), {"block_rows": 64})
    assert loaded.values == json.loads(json.dumps(table, default=str))


def answer_or_refuse(load, data, **options):
    """Whether the bytes make a table. Any error but a refusal, here or in a later answer, gets out."""
    expected = {"float 0": Expected("numeric")}
    with suppress(BetahatError):
        read_inputs(pa.py_buffer(data), expected, [], ReadOptions(**options), ReadAs(format="csv"), Settings())
    try:
        loaded = load(data, **options)
    except BetahatError:
        return False
    assert b"".join(csv_chunks(loaded.table.blocks, loaded.table.schema))
    answers = [summarise(loaded.table, loaded.info), correlate(loaded.table, loaded.info, None, None)]
    json.dumps([loaded.values, *(answer.model_dump() for answer in answers)], allow_nan=False)
    return True


def test_awkward_cells_give_a_table_or_a_refusal(load):
    rng = random.Random(0)
    cells = [
        "1",
        "007",
        "1,5",
        "1.234",
        "",
        " ",
        "NA",
        "a",
        '"',
        '"a\nb"',
        "#",
        "Total",
        "31/02/24",
        "1e308",
        "\0",
    ]
    choices = [{}, {}, {"header": False}, {"delimiter": ","}, {"decimal": ","}, {"skip_footer": 2}]
    outcomes = set()
    for _ in range(200):
        delimiter, width = rng.choice(",;\t "), rng.randint(1, 3)
        lines = [delimiter.join(rng.choices(cells, k=width)) for _ in range(rng.randint(0, 5))]
        outcomes.add(answer_or_refuse(load, "\n".join(lines).encode(), **rng.choice(choices)))
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(5))
def test_damaged_bytes_give_a_table_or_a_refusal(load, seed):
    rng = random.Random(seed)
    scraps = [
        b'"',
        b",",
        b";",
        b"\n",
        b"\r",
        b" ",
        b"\t",
        b"#",
        b"\0",
        b"\xff",
        b"1e308",
        b"[",
        b"{",
        b"NA",
        b"0",
    ]
    outcomes = set()
    for _ in range(60):
        data = bytearray(saved(random_table(rng), rng) if rng.random() < 0.7 else b"")
        for _ in range(rng.choice([1, 3, 20])):
            at = rng.randint(0, len(data))
            scrap = rng.choice([*scraps, rng.randbytes(2)])
            data[at : at + rng.choice([0, len(scrap), len(scrap), 30])] = scrap
        outcomes.add(answer_or_refuse(load, bytes(data)))
    assert outcomes == {True, False}
