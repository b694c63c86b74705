"""Ids and outputs of model folders in transformers. Runs in the peers' environment."""

import json
import sys

import transformers


def run(folder, kind, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    try:
        model, loading = getattr(transformers, kind).from_pretrained(folder, output_loading_info=True)
    except ValueError as error:
        return {"refused": str(error)}
    answers = []
    for parts in texts:
        inputs = tokenizer(*parts, return_tensors="pt")
        shaped = {name: x[None] if kind.endswith("Choice") else x for name, x in inputs.items()}
        outputs = {name: value[0].tolist() for name, value in model(**shaped).items()}
        answers.append({"ids": inputs["input_ids"][0].tolist(), **outputs})
    return {"answers": answers, "missing": list(loading["missing_keys"])}


print(json.dumps([run(**case) for case in json.load(sys.stdin)]))
