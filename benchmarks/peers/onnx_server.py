"""The usual quick way to serve scikit-learn: FastAPI and ONNX Runtime, with pydantic checking the rows."""

import sys

import joblib
import numpy as np
import onnxruntime
import orjson
import pandas as pd
import pyarrow as pa
import uvicorn
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, create_model
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

onnxruntime.disable_telemetry_events()


def session(model, example):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    converted = to_onnx(model, example, options={"zipmap": False})
    return onnxruntime.InferenceSession(converted.SerializeToString(), options)


def training_rows(name):
    frame = pd.read_parquet(f"{name}.parquet")
    return frame.drop(columns="y"), frame.y.astype(int)


def logistic(C=1.0):
    return LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10)


numbers, y = training_rows("numbers")
fitted = logistic().fit(numbers.to_numpy(), y)
joblib.dump(fitted, "numbers.joblib")
numbers_session = session(fitted, numbers.to_numpy(np.float32)[:1])

terms, y = training_rows("terms")
terms_session = session(logistic(np.inf).fit(terms.to_numpy(), y), terms.to_numpy(np.float32)[:1])

mixed, y = training_rows("mixed")
TYPES = {name: np.float32 if name.startswith("x") else object for name in mixed}
categories = [name for name, kind in TYPES.items() if kind is object]
encoder = make_column_transformer(
    (OneHotEncoder(drop="first"), categories), remainder="passthrough", sparse_threshold=0
)
mixed_session = session(make_pipeline(encoder, logistic()).fit(mixed, y), mixed[:1].astype(TYPES))

MixedRow = create_model("MixedRow", **{name: str if name in categories else float for name in mixed})


class Arrays(BaseModel):
    rows: list[list[float]]


class MixedRecords(BaseModel):
    rows: list[MixedRow]


app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False})


def respond(labels, probabilities):
    body = orjson.dumps({"predictions": labels, "probabilities": probabilities}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


@app.post("/arrays")
async def arrays(request: Arrays):
    return respond(*numbers_session.run(None, {"X": np.array(request.rows, np.float32)}))


@app.post("/terms")
async def ready_terms(request: Arrays):
    return respond(*terms_session.run(None, {"X": np.array(request.rows, np.float32)}))


@app.post("/mixed")
async def mixed_records(request: MixedRecords):
    inputs = {
        name: np.array([getattr(row, name) for row in request.rows], kind)[:, None] for name, kind in TYPES.items()
    }
    return respond(*mixed_session.run(None, inputs))


@app.post("/arrow")
async def arrow(request: Request):
    table = pa.ipc.open_stream(await request.body()).read_all()
    [labels] = numbers_session.run(["label"], {"X": np.column_stack([table[name].to_numpy() for name in numbers])})
    result, sink = pa.table({"prediction": labels}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, result.schema) as writer:
        writer.write_table(result)
    return Response(sink.getvalue().to_pybytes())


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=False, proxy_headers=False)
