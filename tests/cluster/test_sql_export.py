import pandas as pd
import pytest
from sqlalchemy import create_engine

from tests.calls import upload
from tests.models import formulas
from tests.models.exported import CASES, FRAME, TABLE, assert_agrees, export_sql, fit
from tests.models.odd_values import assert_sql_follows_predict, fit_marked
from tests.server import fresh_database
from tests.shared import require


@pytest.fixture(scope="module")
def connection():
    with fresh_database() as url:
        require(url, "PostgreSQL")
        engine = create_engine(url)
        with engine.begin() as opened:
            FRAME.to_sql(TABLE, opened)
            yield opened.connection
        engine.dispose()


@pytest.mark.parametrize("case", [*CASES, *(f"formula {case}" for case in formulas.FORMULAS)])
def test_sql_runs_on_postgresql(client, connection, case):
    model = (fit if case in CASES else formulas.fit)(client, upload(client, FRAME), case.removeprefix("formula "))
    cursor = connection.execute(export_sql(client, model, "postgresql"))
    assert_agrees(
        client, model, pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])
    )


def test_sql_follows_predict_on_postgresql_outside_utc(client, connection):
    connection.execute("SET TIME ZONE 'Asia/Tokyo'")
    assert_sql_follows_predict(client, fit_marked(client, alpha=1, degree=2), connection, "postgresql")
