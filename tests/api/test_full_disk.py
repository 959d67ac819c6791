"""A home on a small file system of its own, which really fills."""

import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.api.lines import line_csv, slope_of, train_line
from tests.calls import answer, refusal
from tests.server import Server, run_betahat

MIB = 1 << 20


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True, check=False).returncode:
        pytest.skip("this user may not mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(file):
    with suppress(OSError), file.open("ab", buffering=0) as filler:
        while filler.write(bytes(MIB)):
            pass
    assert shutil.disk_usage(file.parent).free == 0


@contextmanager
def full(disk):
    fill(disk / "filler")
    yield
    (disk / "filler").unlink()


def test_a_failed_upload_leaves_the_disk_as_it_was(disk, database_url):
    too_large = {
        "as it arrives": "x,y\n" + "1,2\n" * 3 * MIB,
        "as its numbers are stored": "x,y\n" + "1,2\n" * MIB,
        "as its text is converted": "x,y\n" + "a,b\nb,a\n" * (MIB // 5),
    }
    with Server(disk / "home", database_url=database_url, samples=False, role="api") as server:
        free = shutil.disk_usage(disk).free
        for when, table in too_large.items():
            refusal(server.client.post("/datasets", content=table), "disk_full", 503)
            assert shutil.disk_usage(disk).free == free, when
        ragged = "x,y\n" + "1,2\n" * (MIB // 8) + "1,2,3,4\n"
        assert server.client.post("/datasets", content=ragged).status_code == 422
        assert shutil.disk_usage(disk).free == free
        answer(server.client.post("/datasets", content=line_csv(1)), 201)


def test_predictions_go_on_and_the_server_stays_ready(disk, database_url):
    with Server(disk / "home", database_url=database_url, samples=False) as server:
        client = server.client
        loaded, unloaded = train_line(client, 2, name="loaded"), train_line(client, 3)
        assert slope_of(client, "loaded") == 2
        (server.home / "datasets" / f"{loaded['dataset']}.arrow").touch()
        with full(disk):
            assert (slope_of(client, "loaded"), slope_of(client, unloaded["id"])) == (2, 3)
            from_file = client.post("/predict?model=loaded", content="x\n1\n")
            from_dataset = client.post("/predict", json={"model": "loaded", "dataset": loaded["dataset"]})
            assert answer(from_file)["predictions"][0] == pytest.approx(2)
            assert answer(from_dataset)["predictions"][0] == pytest.approx(2)
            assert answer(client.get("/health/ready")) == {"status": "degraded", "faults": ["disk_full"]}
            refusal(client.post("/datasets", content=line_csv(1)), "disk_full", 503)
        assert answer(client.get("/health/ready"))["status"] == "ok"
        assert slope_of(client, train_line(client, 4)["id"]) == 4


def test_a_start_names_a_full_disk_unless_it_can_clear_it(disk):
    with Server(disk / "home", samples=False, role="api") as server:
        assert server.stop() == 0
        with full(disk):
            run = run_betahat("serve", home=server.home, port=0)
        assert (run.returncode, run.stderr.count("\n")) == (1, 1)
        assert f"The disk that holds {server.home}" in run.stderr

        (server.home / "work" / "interrupted").mkdir()
        fill(server.home / "work" / "interrupted" / "upload")
        assert answer(server.start().client.get("/health/ready"))["status"] == "ok"


def test_a_backup_names_the_disk_that_it_does_not_fit_on(disk, store, database_url):
    with full(disk):
        run = run_betahat("backup", disk / "backup.tar", home=store.home.root, database_url=database_url)
        assert [file.name for file in disk.iterdir()] == ["filler"]
    assert (run.returncode, f"The disk that holds {disk}" in run.stderr) == (1, True)
