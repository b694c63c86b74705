"""Rewrites an ONNX graph so that it uses int8 matmuls and stores the word embeddings once."""

import copy
from typing import Any

import numpy as np
import onnx
from albert_tf.export.quantizing.equalize import OUTLIER_UNITS
from albert_tf.export.quantizing.rounding import best_peaks
from onnx import helper, numpy_helper


def quantize_matmuls(graph: Any) -> None:
    """Replaces the large matmuls with int8 ones, in which each token has its own scale.

    The runtime's own quantization has one scale for a whole batch, so a text's scores would depend on the other texts.

    The matmuls of the outlier units and of small heads stay in float32. All bytes are unsigned, and 128 stands for
    zero. With signed weights, the runtime's sums saturate on x86 CPUs that lack VNNI.
    """
    read = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    kernels = [each for each in graph.initializer if each.name in read and min(each.dims, default=0) > OUTLIER_UNITS]
    added: dict[str, Any] = {"zero_byte": np.array(128, np.uint8), "byte_step": np.array(1 / 127, np.float32)}
    added["least_peak"] = np.array(1e-12, np.float32)
    for kernel in kernels:
        weights = numpy_helper.to_array(kernel)
        steps = best_peaks(weights, 127) / 127
        added[f"{kernel.name}_bytes"] = (np.round(weights / steps) + 128).astype(np.uint8)
        added[f"{kernel.name}_steps"] = steps / 127
        graph.initializer.remove(kernel)
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in added.items())
    nodes = []
    for number, node in enumerate(graph.node):
        is_rounded = node.op_type == "MatMul" and f"{node.input[1]}_bytes" in added
        nodes += _integer_matmul(node, f"m{number}") if is_rounded else [copy.copy(node)]
    del graph.node[:]
    graph.node.extend(nodes)


def _integer_matmul(matmul: Any, name: str) -> list[Any]:
    (x, kernel), (result,) = matmul.input, matmul.output
    size, most, peak, unit, rounded, sums, wide, scaled = (f"{name}_{step}" for step in range(8))
    return [
        helper.make_node("Abs", [x], [size]),
        helper.make_node("ReduceMax", [size], [most], axes=[-1]),
        helper.make_node("Max", [most, "least_peak"], [peak]),
        helper.make_node("Div", [x, peak], [unit]),
        helper.make_node("QuantizeLinear", [unit, "byte_step", "zero_byte"], [rounded]),
        helper.make_node("MatMulInteger", [rounded, f"{kernel}_bytes", "zero_byte", "zero_byte"], [sums]),
        helper.make_node("Cast", [sums], [wide], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", [wide, f"{kernel}_steps"], [scaled]),
        helper.make_node("Mul", [scaled, peak], [result]),
    ]


def store_words_once(graph: Any, words: np.ndarray, as_int8: bool) -> None:
    """Makes the lookup and the tied output layer share one table, which the runtime expands when it loads the file."""
    readers = []
    for tensor in list(graph.initializer):
        for kind, table in (("Identity", words), ("Transpose", words.T)):
            if tuple(tensor.dims) == table.shape and np.array_equal(numpy_helper.to_array(tensor), table):
                readers.append(helper.make_node(kind, ["words"], [tensor.name]))
                graph.initializer.remove(tensor)
    if not readers:  # the word embeddings are packed in four bits
        return
    stored = np.round(words * 127).astype(np.int8) if as_int8 else words
    added = [numpy_helper.from_array(stored, "words_stored" if as_int8 else "words")]
    nodes = []
    if as_int8:
        added.append(numpy_helper.from_array(np.array(1 / 127, np.float32), "words_step"))
        nodes.append(helper.make_node("Cast", ["words_stored"], ["words_cast"], to=onnx.TensorProto.FLOAT))
        nodes.append(helper.make_node("Mul", ["words_cast", "words_step"], ["words"]))
    graph.initializer.extend(added)
    for node in reversed(nodes + readers):
        graph.node.insert(0, node)
