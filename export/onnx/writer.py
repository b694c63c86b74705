"""Writes an ONNX file with tf2onnx.

The file takes any batch size and length, stores each weight once, and has the tokenizer in its metadata.
"""

import base64
import gzip
from pathlib import Path

from albert_tf.export.format import Format
from albert_tf.export.graph import Form, Network, description

from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.engines import ONNX_PACKED
from albert_tf.schema.card import CARD
from albert_tf.tasks.base import Task


class Onnx(Format):
    name = "onnx"
    suffix = ".onnx"
    quantizations = ("int8", "none")

    def write(self, path: Path, model: TaskModel, task: Task, form: Form) -> None:
        import onnx  # no other format needs these
        from albert_tf.export.onnx import onnx_conversion, onnx_graph

        proto = onnx_conversion.convert(Network(model, task, (None, None)))
        for value in proto.graph.input:
            for axis, name in zip(value.type.tensor_type.shape.dim, ("batch", "length"), strict=True):
                axis.dim_param = name
        words = model.backbone.embeddings.words.numpy()
        onnx_graph.store_words_once(proto.graph, words, as_int8=form.quantize == "int8")
        if form.quantize == "int8":
            onnx_graph.quantize_matmuls(proto.graph)
        entries = {CARD: description(model, task, form)}
        for name, content in task.tokenizer.packed_files().items():
            entries[name + ONNX_PACKED] = base64.b64encode(gzip.compress(content, mtime=0))
        onnx.helper.set_model_props(proto, {name: content.decode() for name, content in entries.items()})
        onnx.save(proto, path)
