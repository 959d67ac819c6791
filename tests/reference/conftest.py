from functools import cache

import pytest

from tests.calls import upload
from tests.reference.sources import table

COLUMNS = {"auto-mpg.data": "mpg,cylinders,displacement,horsepower,weight,acceleration,model_year,origin,car_name"}


@pytest.fixture(scope="session")
def published(client):
    """Uploads a reference table, once, by the name of its published file."""

    @cache
    def dataset(file):
        names = {"columns": COLUMNS[file]} if file in COLUMNS else {}
        return upload(client, table(file), **names)

    return dataset
