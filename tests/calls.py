"""Short forms of the calls that most tests make."""

import numpy as np
import pandas as pd


def answer(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, code, status=422):
    """The `detail` of a problem with this code."""
    problem = answer(response, status)
    assert problem["code"] == code, problem
    return problem["detail"]


def upload(client, table, **options):
    """The id of a new dataset, from a file's bytes, a DataFrame or a dict of columns."""
    content = table if isinstance(table, bytes) else pd.DataFrame(table).to_csv(index=False)
    return answer(client.post("/datasets", content=content, params=options), 201)["id"]


def try_train(client, dataset, algorithm, target="y", **options):
    dataset = dataset if isinstance(dataset, str) else upload(client, dataset)
    return client.post("/train", json={"dataset": dataset, "target": target, "algorithm": algorithm, **options})


def train(client, dataset, algorithm, target="y", **options):
    return answer(try_train(client, dataset, algorithm, target, **options), 201)


def as_rows(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def try_predict(client, model, rows, **options):
    rows = as_rows(rows) if isinstance(rows, pd.DataFrame) else rows
    return client.post("/predict", json={"model": model["id"], "rows": rows, **options})


def predict(client, model, rows, **options):
    return answer(try_predict(client, model, rows, **options))


def evaluate(client, model=None, **options):
    return answer(client.post("/evaluate", json=({"model": model["id"]} if model else {}) | options))


def by_term(model, field="estimate"):
    return {row["term"]: row.get(field) for row in model["coefficients"]}


def warned(result, code):
    """The columns that a warning names, or None if there is no such warning."""
    return next((warning["columns"] for warning in result["warnings"] if warning["code"] == code), None)


def numbers_of(result):
    """The probabilities, scores or numbers of a prediction."""
    return np.array(result.get("probabilities") or result.get("scores") or result["predictions"], float)


def houses(rows=120, seed=0, gaps=False):
    """Numbers, categories and a flag, with a number `y`, two classes `sold` and three classes `grade`."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": random.normal(100, 20, rows).round(2),
            "age": random.uniform(0, 50, rows).round(1),
            "noise": random.normal(size=rows).round(3),
            "town": random.choice(["Aix", "Bern", "Cork"], rows),
            "garden": random.random(rows) < 0.4,
        }
    )
    signal = 0.04 * (frame.area - 100) - 0.03 * (frame.age - 25) + 0.8 * (frame.town == "Bern") + 0.6 * frame.garden
    frame["y"] = (10 + signal + random.normal(0, 0.5, rows)).round(4)
    frame["sold"] = np.where(signal + random.logistic(size=rows) > 0.5, "yes", "no")
    frame["grade"] = np.array(["a", "b", "c"])[np.digitize(signal + 1.5 * random.logistic(size=rows), [-0.3, 1.3])]
    frame["fold"] = np.arange(rows) % 3
    if gaps:
        frame.loc[random.random(rows) < 0.15, "age"] = np.nan
        frame.loc[random.random(rows) < 0.15, "town"] = None
    return frame


FEATURES = ["area", "age", "noise", "town", "garden"]
