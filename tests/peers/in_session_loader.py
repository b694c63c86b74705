"""Runs SavedModels' default signatures as a server loads them: in a session, with none of their Python."""

import json
import sys

import tensorflow as tf
import tensorflow_text  # noqa: F401

results = []
for path, inputs in json.load(sys.stdin):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], path).signature_def["serving_default"]
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        outputs = session.run({name: tensor.name for name, tensor in signature.outputs.items()}, feeds)
    results.append({name: output.tolist() for name, output in outputs.items()})
print(json.dumps({"version": tf.__version__, "results": results}, default=bytes.decode))
