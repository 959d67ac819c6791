"""A model moves to another server as a bundle, and a bad bundle is refused."""

import io
import json
import re
import zipfile

import numpy as np
import pytest

from tests.api.test_pages import charts_of, report, words
from tests.calls import FEATURES, answer, evaluate, houses, predict, refusal, train, upload
from tests.server import Server

HOUSES = houses(200, gaps=True).assign(visits=np.arange(200) % 5, years=1 + np.arange(200) % 3)
REQUESTS = {
    "formula": {"algorithm": "ols", "formula": "log(y) ~ ns(area, 3) + town * garden + factor(fold)"},
    "glm": {"algorithm": "glm", "family": "poisson", "target": "visits", "exposure": "years", "features": FEATURES},
    "softmax": {"algorithm": "logistic", "target": "grade", "features": FEATURES, "C": [0.1, 1]},
    "trees": {"algorithm": "gradient_boosting", "target": "sold", "features": FEATURES, "trees": 5},
}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("other"), samples=False, max_document_bytes=5_000_000) as server:
        upload(server.client, HOUSES, name="recent")
        yield server


@pytest.fixture(scope="module")
def models(client):
    shared = {"dataset": upload(client, HOUSES), "tags": {"team": "<b>"}}
    return {kind: answer(client.post("/train", json=shared | request), 201) for kind, request in REQUESTS.items()}


def bundle_of(client, model):
    return client.get(f"/models/{model['id']}/export/bundle").raise_for_status().content


def changed(bundle, member, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(bundle)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = change(old.read(name)) if name == member else old.read(name)
            assert name != member or content != old.read(name)
            new.writestr(name, content)
    return file.getvalue()


def setting(path, value):
    def change(content):
        place = document = json.loads(content)
        *steps, last = (int(step) if step.isdigit() else step for step in path.split("/"))
        for step in steps:
            place = place[step]
        place[last] = value(place[last]) if callable(value) else value
        return json.dumps(document)

    return change


def in_trees(pattern, replacement):
    return setting("predictor/text", lambda text: re.sub(pattern, replacement, text, count=1))


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


@pytest.mark.parametrize("kind", REQUESTS)
def test_a_moved_model_is_the_same_to_the_last_bit(client, other, models, kind):
    model = models[kind]
    moved = answer(other.client.post("/models", params={"name": kind}, content=bundle_of(client, model)), 201)
    identity = ("id", "model", "name", "version", "created_at")
    assert without(moved, *identity) == without(model, *identity)
    options = {"explain": True, "on_unknown": "average"} | ({"interval": 0.9} if kind in ("formula", "glm") else {})
    here, there = (
        predict(*side, houses(50, 1).assign(years=2), **options) for side in [(client, model), (other.client, moved)]
    )
    assert without(there, *identity) == without(here, *identity)
    here = answer(client.get(f"/models/{model['id']}/drift", params={"dataset": model["dataset"]}))
    assert answer(other.client.get(f"/models/{kind}/drift?dataset=recent"))["inputs"] == here["inputs"]
    assert [event["event"] for event in answer(other.client.get(f"/models/{kind}/history"))["items"]] == ["import"]


def test_an_imported_model_needs_rows_to_be_judged_and_its_text_stays_text(client, other, models):
    markup = [{"code": "x", "message": "<script>alert(1)</script>"}]
    bundle = changed(bundle_of(client, models["softmax"]), "bundle.json", setting("description/warnings", markup))
    moved = answer(other.client.post("/models?name=judged", files={"file": bundle}), 201)
    refusal(other.client.post("/evaluate", json={"model": "judged"}), "imported_without_rows", 409)
    refusal(other.client.get("/models/judged/predictions?on=train"), "imported_without_rows", 409)
    expected = evaluate(client, models["softmax"], dataset=moved["dataset"])["metrics"]
    assert evaluate(other.client, moved, dataset="recent")["metrics"] == expected
    page = other.client.get("/models/judged/report?dataset=recent").text
    assert "&lt;script&gt;alert(1)" in page and "<script>" not in page
    again = answer(other.client.post("/train", json={"like": "judged", "dataset": "recent"}), 201)
    assert again["coefficients"] == moved["coefficients"]


@pytest.mark.parametrize(("options", "on"), [({}, "cv"), ({"holdout": 0.25}, "holdout"), ({"cv": None}, "train")])
def test_an_imported_models_report_gives_what_needs_no_rows(client, other, options, on):
    model = train(client, houses(), "ols", features=["area", "town"], **options)
    moved = answer(other.client.post(f"/models?name=reported-{on}", content=bundle_of(client, model)), 201)
    page = report(other.client, moved)
    assert charts_of(page) == ["Coefficients", "Effects"]
    assert f"{model['metrics'][on]['r2']:.1%} of the variance" in words(page)
    assert f"On {30 if on == 'holdout' else 120} " in words(page) and "a bundle holds no rows" in words(page)
    refusal(other.client.get(f"/models/{moved['id']}/report?on=train"), "imported_without_rows", 409)


DAMAGE = [
    ("glm", "model.json", lambda content: content[:-9], "JSON"),
    ("glm", "model.json", lambda _: b"[" * 5000, "JSON"),
    ("glm", "model.json", setting("spec/terms/0/0/0", 99), "term 0"),
    ("glm", "model.json", setting("spec/terms/0/0/1", 10**9), "term 0"),
    ("glm", "model.json", setting("spec/offset", -1), "offset"),
    ("glm", "model.json", setting("spec/variables", lambda given: [*given[:-1], given[0]]), "differ in `inputs`"),
    ("glm", "model.json", lambda content: content.replace(b'"function":"log"', b'"function":"eval"'), "expression"),
    ("glm", "model.json", setting("constant", 999), "arrays/999.npy"),
    ("glm", "arrays/0.npy", lambda _: saved(np.zeros(2)), "shape (2,)"),
    ("glm", "arrays/0.npy", lambda content: saved(np.load(io.BytesIO(content)) * np.nan), "not finite"),
    ("glm", "arrays/0.npy", lambda _: saved(np.array([{}])), "not an array of numbers"),
    ("glm", "arrays/0.npy", lambda content: content.replace(b",), }" + b" " * 12, b"0" * 12 + b",), }"), "shape that"),
    ("glm", "bundle.json", setting("description/target", "price"), "`target`"),
    ("glm", "bundle.json", setting("description/rows/train", "many"), "rows/train"),
    ("glm", "bundle.json", setting("distributions/inputs/0/counts", [1]), "distributions"),
    ("softmax", "model.json", setting("family/classes", 10**9), "classes"),
    ("softmax", "bundle.json", setting("description/tuning/chosen", 7), "`tuning`"),
    ("trees", "model.json", in_trees(r"left_child=-?\d+", "left_child=0"), "tree 0"),
    ("trees", "model.json", in_trees(r"split_feature=\d+", "split_feature=999999"), "tree 0"),
    ("trees", "model.json", in_trees(r"(?s)Tree=3.*", ""), "tree 3"),
    ("trees", "model.json", in_trees(r"objective=\w+", "objective=none_such"), "LightGBM cannot"),
]


def test_a_bad_bundle_is_refused_by_its_fault_and_stores_nothing(client, other, models):
    bundles = {kind: bundle_of(client, model) for kind, model in models.items()}
    files = sorted((other.home / "models").iterdir())

    def send(content):
        return other.client.post("/models?name=bad", content=content)

    for kind, member, change, cause in DAMAGE:
        assert cause in refusal(send(changed(bundles[kind], member, change)), "bad_bundle")
    whole = bundles["glm"]
    for content in (b"", b"x,y\n1,2\n", whole[:-30], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]):
        assert "damaged" in refusal(send(content), "bad_bundle")
    refusal(send(changed(whole, "bundle.json", setting("format", 2))), "bundle_too_new")
    for bomb in (bytes(6_000_000), b"[" + b"{}," * 100_000):
        refusal(send(changed(whole, "model.json", lambda _, bomb=bomb: bomb)), "too_large", 413)
    assert answer(other.client.get("/models?name=bad"))["items"] == []
    assert sorted((other.home / "models").iterdir()) == files
