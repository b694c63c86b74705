"""A transformers classifier as an int8 ONNX file, by the usual route, and its token ids."""

import torch
import transformers
from onnxruntime.quantization import quantize_dynamic


def export_int8(model: str, path: str, texts: list[str]) -> list[list[int]]:
    network = transformers.AutoModelForSequenceClassification.from_pretrained(model).eval()
    ids, names = torch.full((1, 16), 7), ["input_ids", "attention_mask"]
    axes = {name: {0: "batch", 1: "length"} for name in names}
    torch.onnx.export(network, (ids, ids.sign()), path, input_names=names, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(path, path)
    return transformers.AutoTokenizer.from_pretrained(model)(texts)["input_ids"]
