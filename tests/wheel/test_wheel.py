import subprocess
import sys
import venv
from pathlib import Path

from tests.server import Server

REPOSITORY = Path(__file__).parents[2]


def test_a_wheel_with_only_its_own_dependencies_serves_from_any_folder(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", REPOSITORY], check=True)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    subprocess.run([programs / "pip", "install", "--constraint", REPOSITORY / "constraints.txt", wheel], check=True)

    with Server(tmp_path / "home", command=programs / "betahat") as server:
        client = server.client
        for algorithm in ("logistic", "gradient_boosting"):
            request = {"dataset": "sonar", "target": "V60", "algorithm": algorithm, "name": "mines"}
            client.post("/train", json=request).raise_for_status()
            answer = client.post("/predict", json={"model": "mines", "dataset": "sonar"})
            assert set(answer.json()["predictions"]) == {"M", "R"}
        assert client.get("/docs/static/swagger-ui-bundle.js").status_code == 200
