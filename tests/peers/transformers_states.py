"""Ids and final states of texts or pairs, from transformers."""

import json
import sys

from transformers import AutoModel, AutoTokenizer

request = json.load(sys.stdin)
tokenizer, model = AutoTokenizer.from_pretrained(request["folder"]), AutoModel.from_pretrained(request["folder"])
batches = [tokenizer(*texts, return_tensors="pt") for texts in request["inputs"]]
print(json.dumps([{"ids": x["input_ids"][0].tolist(), "states": model(**x)[0][0].tolist()} for x in batches]))
