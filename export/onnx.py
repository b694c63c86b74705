"""ONNX through tf2onnx: any batch and length, each weight once, the tokenizer in the metadata."""

import base64
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from albert_tf.export.equalize import OUTLIER_UNITS
from albert_tf.export.format import Format
from albert_tf.export.graph import Form, Network, description
from onnx import helper, numpy_helper

from albert_tf.modeling.heads.base import TaskModel
from albert_tf.runtime.engines import ONNX_PACKED
from albert_tf.schema.card import CARD
from albert_tf.tasks.base import Task

OPSET = 17


class Onnx(Format):
    name = "onnx"
    suffix = ".onnx"
    quantizations = ("int8", "none")

    def write(self, path: Path, model: TaskModel, task: Task, form: Form) -> None:
        import tf2onnx  # slow to import, and no other format needs it

        network = Network(model, task, (None, None))
        proto, _ = tf2onnx.convert.from_function(network.run, network.specs, opset=OPSET)
        for value in proto.graph.input:
            for axis, name in zip(value.type.tensor_type.shape.dim, ("batch", "length"), strict=True):
                axis.dim_param = name
        words = model.backbone.embeddings.words.numpy()
        _store_words_once(proto.graph, words, as_int8=form.quantize == "int8")
        onnx.save(proto, path)
        if form.quantize == "int8":
            from onnxruntime.quantization import QuantType, quantize_dynamic

            # Unsigned weights: with signed ones, the runtime's sums saturate on x86 CPUs that lack VNNI.
            options = {"per_channel": True, "weight_type": QuantType.QUInt8, "nodes_to_exclude": _narrow(proto.graph)}
            quantize_dynamic(path, path, ["MatMul"], **options)
            proto = onnx.load(path)
        entries = {CARD: description(model, task, form)}
        for name, content in task.tokenizer.packed_files().items():
            entries[name + ONNX_PACKED] = base64.b64encode(gzip.compress(content, mtime=0))
        helper.set_model_props(proto, {name: content.decode() for name, content in entries.items()})
        onnx.save(proto, path)


def _narrow(graph: Any) -> list[str]:
    """The outlier units' matmuls and small heads stay in float32: the runtime has one scale for all tokens."""
    small = {tensor.name for tensor in graph.initializer if min(tensor.dims, default=0) <= OUTLIER_UNITS}
    return [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in small]


def _store_words_once(graph: Any, words: np.ndarray, as_int8: bool) -> None:
    """The lookup and the tied output layer get one table; the runtime expands it when it loads."""
    stored = np.round(words * 127).astype(np.int8) if as_int8 else words
    added = [numpy_helper.from_array(stored, "words_stored" if as_int8 else "words")]
    nodes = []
    if as_int8:
        added.append(numpy_helper.from_array(np.array(1 / 127, np.float32), "words_step"))
        nodes.append(helper.make_node("Cast", ["words_stored"], ["words_cast"], to=onnx.TensorProto.FLOAT))
        nodes.append(helper.make_node("Mul", ["words_cast", "words_step"], ["words"]))
    for tensor in list(graph.initializer):
        for kind, table in (("Identity", words), ("Transpose", words.T)):
            if tuple(tensor.dims) == table.shape and np.array_equal(numpy_helper.to_array(tensor), table):
                nodes.append(helper.make_node(kind, ["words"], [tensor.name]))
                graph.initializer.remove(tensor)
    graph.initializer.extend(added)
    for node in reversed(nodes):
        graph.node.insert(0, node)
