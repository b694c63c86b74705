"""Turns an int8 TFLite file into an int4 one.

The converter has no int4 option. So the weights are first rounded to 15 levels, and the converter writes them as int8.
"""

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from albert_tf.export.quantizing.rounding import LEVELS

STRETCH = LEVELS["int8"] / LEVELS["int4"]
_INT8_VALUES = np.round(np.arange(-LEVELS["int4"], LEVELS["int4"] + 1) * STRETCH)
_OPS = schema.BuiltinOperator
_FIRST_VERSIONS = {_OPS.GATHER: 7, _OPS.DEQUANTIZE: 6}  # the first version of each op that takes int4
MIN_RUNTIME = b"2.18.0"


def pack_int4(graph: schema.ModelT) -> None:
    """Packs two values into each byte, in every matmul's matrix and lookup table that uses only the 15 levels."""
    for subgraph in graph.subgraphs:
        for op in subgraph.operators:
            code = graph.operatorCodes[op.opcodeIndex].builtinCode
            if code == _OPS.FULLY_CONNECTED:
                _pack(graph, subgraph.tensors[op.inputs[1]])
            elif code == _OPS.GATHER and _pack(graph, subgraph.tensors[op.inputs[0]]):
                _retype(subgraph.tensors[op.outputs[0]])  # the rows stay packed until they are dequantized
    for operator in graph.operatorCodes:
        operator.version = max(operator.version, _FIRST_VERSIONS.get(operator.builtinCode, 1))
    for entry in graph.metadata:
        if entry.name == b"min_runtime_version":
            graph.buffers[entry.buffer].data = np.frombuffer(MIN_RUNTIME.ljust(16, b"\0"), np.uint8)


def _pack(graph: schema.ModelT, tensor: schema.TensorT) -> bool:
    """Packs the tensor if it can, and returns whether the tensor is int4 afterwards.

    A packed tensor gets a new buffer, because another tensor may share the old one.
    """
    data = graph.buffers[tensor.buffer].data
    is_weight = tensor.quantization and tensor.quantization.scale is not None  # tokenizer tables have no scale
    if is_weight and tensor.type == schema.TensorType.INT8 and data is not None and tensor.shape[-1] % 2 == 0:
        values = np.asarray(data).view(np.int8)
        if np.isin(np.unique(values), _INT8_VALUES).all():
            nibbles = np.round(values / STRETCH).astype(np.int8).view(np.uint8) & 0xF
            tensor.buffer = len(graph.buffers)
            graph.buffers.append(schema.BufferT())
            graph.buffers[-1].data = nibbles[0::2] | nibbles[1::2] << 4
            _retype(tensor)
    return tensor.type == schema.TensorType.INT4


def _retype(tensor: schema.TensorT) -> None:
    tensor.type = schema.TensorType.INT4
    tensor.quantization.scale = tensor.quantization.scale * np.float32(STRETCH)
