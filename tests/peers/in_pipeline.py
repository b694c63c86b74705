"""A classifier's scores in transformers, which also saves it again. Runs in the peers' environment."""

import json
import sys

import transformers

request = json.load(sys.stdin)
classify = transformers.pipeline("text-classification", request["folder"], top_k=None)
classify.save_pretrained(request["save_to"])
print(json.dumps([{each["label"]: each["score"] for each in found} for found in classify(request["texts"])]))
