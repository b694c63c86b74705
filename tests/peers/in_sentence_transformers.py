"""Embeddings in sentence-transformers. Runs in the peers' environment."""

import json
import sys

from sentence_transformers import SentenceTransformer

request = json.load(sys.stdin)
print(json.dumps(SentenceTransformer(request["model"]).encode(request["texts"]).tolist()))
