"""Any export behind HTTP: MODEL=reviews.tflite uvicorn examples.server:app"""

import os
from typing import Any

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel, Field

import albert_tf

app = FastAPI()
predictor = albert_tf.load(os.environ["MODEL"])


class Request(BaseModel):
    instances: list[str | tuple[str, str]] = Field(max_length=256)  # texts, or pairs of them


@app.post("/predict")
def predict(request: Request) -> dict[str, Any]:
    try:
        return {"predictions": list(predictor.predict_many(request.instances))}
    except albert_tf.AlbertError as error:
        raise HTTPException(400, str(error)) from None
