"""Saves a small random classifier with transformers, and gives its ids and scores. Runs in the peers' environment."""

import json
import sys

import torch
import transformers

request = json.load(sys.stdin)
torch.manual_seed(0)
shape = {"embedding_size": 16, "hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 64}
config = transformers.AlbertConfig(num_hidden_layers=2, num_labels=3, initializer_range=0.2, **shape)
model = transformers.AlbertForSequenceClassification(config).eval()
model.save_pretrained(request["folder"])
transformers.AutoTokenizer.from_pretrained("albert/albert-base-v2").save_pretrained(request["folder"])

tokenizer, answers = transformers.AutoTokenizer.from_pretrained(request["folder"]), []
for text in request["texts"]:
    inputs = tokenizer(text, return_tensors="pt", truncation=True)
    answers.append({"ids": inputs["input_ids"][0].tolist(), "scores": model(**inputs).logits[0].softmax(-1).tolist()})
print(json.dumps(answers))
