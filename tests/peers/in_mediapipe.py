"""Answers of TFLite files in MediaPipe. Runs in the peers' environment, with no network."""

import json
import sys

from mediapipe.tasks.python import text


def run(path, task, texts):
    if task == "embed":
        with text.TextEmbedder.create_from_model_path(path) as embedder:
            return [{"embedding": embedder.embed(one).embeddings[0].embedding.tolist()} for one in texts]
    with text.TextClassifier.create_from_model_path(path) as classifier:
        found = [classifier.classify(one).classifications[0].categories for one in texts]
    return [{"scores": {each.category_name: each.score for each in categories}} for categories in found]


print(json.dumps([run(**case) for case in json.load(sys.stdin)]))
