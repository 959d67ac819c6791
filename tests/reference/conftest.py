from functools import cache

import pytest

from tests.calls import upload
from tests.shared import shared

COLUMNS = {
    "abalone.data": "sex,length,diameter,height,whole_weight,shucked_weight,viscera_weight,shell_weight,rings",
    "auto-mpg.data": "mpg,cylinders,displacement,horsepower,weight,acceleration,model_year,origin,car_name",
}


@pytest.fixture(scope="session")
def published(client):
    """Uploads a reference table, once, as it was published."""

    @cache
    def dataset(file):
        names = {"columns": COLUMNS[file]} if file in COLUMNS else {}
        return upload(client, shared(f"reference/data/{file}").read_bytes(), **names)

    return dataset
