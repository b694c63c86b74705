"""Token ids in transformers. Runs in the peers' environment."""

import json
import sys

import transformers

request = json.load(sys.stdin)
print(json.dumps(transformers.AutoTokenizer.from_pretrained(request["model"])(request["texts"])["input_ids"]))
