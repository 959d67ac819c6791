import json
import shutil
from pathlib import Path

import pytest

from tests.calls import answer
from tests.homes.make import answers_of
from tests.server import Server

ANSWERS = sorted(Path(__file__).parent.glob("*.json"))


@pytest.mark.parametrize("answers", ANSWERS, ids=lambda file: file.stem)
def test_a_home_from_an_earlier_release_gives_the_same_answers(answers, tmp_path):
    with Server(shutil.copytree(answers.with_suffix(""), tmp_path / "home"), samples=False) as server:
        assert answer(server.client.get("/models/ols@live"))["aliases"] == ["live"]
        for name, expected in json.loads(answers.read_text()).items():
            assert answers_of(server.client, name) == pytest.approx(expected, rel=1e-12), name
            assert server.client.get(f"/models/{name}/report").status_code == 200
