"""Converts a TensorFlow graph to ONNX.

The converter copies a graph dozens of times, so the weights are taken out first and put back afterwards.
"""

from typing import Any

import numpy as np
import tensorflow as tf
from albert_tf.export.graph import Network
from onnx import numpy_helper
from tf2onnx import convert as tf2onnx
from tf2onnx import tf_loader

OPSET = 17
SMALLEST_WEIGHT = 4096  # bytes; smaller constants stay in the graph, because the converter reads shapes from them


def convert(network: Network) -> Any:
    function = network.run.get_concrete_function()
    inputs = [tensor.name for tensor in function.inputs if tensor.dtype != tf.resource]
    outputs = [tensor.name for tensor in function.outputs]
    graph, weights = _without_weights(tf_loader.from_function(function, inputs, outputs, large_model=True))
    proto, _ = tf2onnx.from_graph_def(
        graph,
        input_names=[*inputs, *weights],
        output_names=outputs,
        opset=OPSET,
        tensors_to_rename=tf2onnx.tensor_names_from_structed(function, inputs, outputs),
    )
    _put_back(proto.graph, weights)
    return proto


def _without_weights(frozen: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Returns a graph that takes its weights as inputs, and their values. Equal weights are merged into one."""
    graph, weights = tf.compat.v1.GraphDef(versions=frozen.versions, library=frozen.library), {}
    first: dict[tuple[bytes, tuple[int, ...]], str] = {}
    for node in frozen.node:
        tensor = node.attr["value"].tensor if node.op == "Const" else None
        if tensor is None or tensor.dtype != tf.float32 or len(tensor.tensor_content) < SMALLEST_WEIGHT:
            graph.node.append(node)
            continue
        content, shape = tensor.tensor_content, tuple(axis.size for axis in tensor.tensor_shape.dim)
        if (name := first.setdefault((content, shape), node.name)) != node.name:
            graph.node.add(name=node.name, op="Identity", input=[name], attr={"T": node.attr["dtype"]})
            continue
        weights[f"{name}:0"] = np.frombuffer(content, np.float32).reshape(shape)
        placeholder = graph.node.add(name=name, op="Placeholder", attr={"dtype": node.attr["dtype"]})
        placeholder.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
    return graph, weights


def _put_back(graph: Any, weights: dict[str, np.ndarray]) -> None:
    """Stores the weights in the ONNX graph.

    A weight that is multiplied by a constant is replaced by the product, so that it can be quantized. The converter
    would have done the same if it had seen the weights.
    """
    small = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in list(graph.node):
        factors: list[Any] = [weights.get(name, small.get(name)) for name in node.input]
        if node.op_type == "Mul" and all(factor is not None for factor in factors):
            weights[node.output[0]] = np.multiply(*factors)
            graph.node.remove(node)
    for value in [value for value in graph.input if value.name in weights]:
        graph.input.remove(value)
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items() if name in used)
