"""Other languages' clients, as they come."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.api.lines import line_csv
from tests.manual import ROOT, examples, make_folder
from tests.shared import require

HERE = Path(__file__).parent
PAGE = ROOT / "docs" / "clients.md"


def output_of(program, *arguments, **options):
    require(shutil.which(program), program)
    run = subprocess.run([program, *arguments], capture_output=True, text=True, check=False, **options)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.mark.parametrize("rows", [3, 200_000])
@pytest.mark.parametrize("framing", ["accept: */*", "transfer-encoding: chunked"])
def test_curl_offering_http2_keeps_its_body(server, rows, framing):
    options = ["-sS", "--noproxy", "*", "--http2", "-H", framing, "--data-binary", "@-"]
    dataset = json.loads(output_of("curl", *options, f"{server.url}/datasets", input=line_csv(2, rows)))
    assert dataset["rows"] == rows


def test_the_manuals_java_program_prints_what_is_shown(server, tmp_path):
    """Java's default client offers to upgrade to HTTP/2, and sends all its requests on one connection."""
    require(shutil.which("javac"), "a Java compiler")
    [program] = examples(PAGE, ["java"])
    (tmp_path / "Penguins.java").write_text(program.code_for(server.url))
    assert program.differences(output_of("java", "Penguins.java", cwd=make_folder(tmp_path))) == []


def test_typescript_clients_type_check_and_run(server, tmp_path):
    folder = shutil.copytree(HERE / "typescript", tmp_path / "client")
    (folder / "openapi.json").write_bytes(server.client.get("/openapi.json").content)
    [program] = examples(PAGE, ["ts"])
    (folder / "manual.ts").write_text(program.code_for(server.url))
    require(shutil.which("npm"), "npm")
    install = ["npm", "ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    installed = subprocess.run([*install, "--fetch-retries=0"], cwd=folder, capture_output=True, check=False)
    require(installed.returncode == 0, "npm's registry")

    tools = folder / "node_modules" / ".bin"
    output_of(tools / "openapi-typescript", "openapi.json", "--output", "betahat.d.ts", cwd=folder)
    strict = ["--strict", "--skipDefaultLibCheck", "--target", "es2022", "--module", "nodenext"]
    output_of(tools / "tsc", *strict, "calls.ts", "manual.ts", cwd=folder)
    assert program.differences(output_of("node", "manual.js", cwd=folder)) == []
    script = "import('./calls.js').then((calls) => calls.run(process.argv[1])).then(JSON.stringify).then(console.log)"
    result = json.loads(output_of("node", "--eval", script, server.url, cwd=folder))
    assert result == {"rows": 6, "prediction": pytest.approx(25), "code": "model_not_found"}
