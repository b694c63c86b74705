"""Any export behind HTTP: MODEL=reviews.tflite uvicorn examples.server:app"""

import os
from typing import Any

from fastapi import FastAPI, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

import albert_tf

app = FastAPI()
app.add_middleware(RequestBodyLimitMiddleware, max_body_size=4_000_000)
predictor = albert_tf.load(os.environ["MODEL"])


class Request(BaseModel, extra="forbid"):
    instances: list[str | tuple[str, str]] = Field(max_length=256)  # texts, or pairs of them
    top: int | None = None  # both act as `predict`'s flags do
    min_score: float | None = None


@app.exception_handler(RequestValidationError)
def refuse(_: object, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own reply quotes the input, which may be huge, or hold a NaN that JSON cannot."""
    return JSONResponse({"detail": [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()[:10]]}, 422)


@app.get("/health")
def health() -> dict[str, Any]:
    return {"task": predictor.task, "min_score": predictor.min_score}


@app.post("/predict")
def predict(request: Request) -> dict[str, Any]:
    try:
        answers = predictor.predict_many(request.instances, top=request.top, min_score=request.min_score)
        return {"predictions": list(answers)}
    except albert_tf.AlbertError as error:
        raise HTTPException(400, str(error)) from None
