"""The whole path in a few minutes, on text that comes with Python."""

import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from albert_tf.export.command import export_model
from albert_tf.options.training import DemoOptions
from albert_tf.pretraining.command import pretrain
from albert_tf.runtime.engines import find_export
from albert_tf.runtime.predictor import load
from albert_tf.text.graph_ops import has_text_ops

PROMPT = "Otherwise, an exception is [MASK]."


def reference_text() -> str:
    """The prose of Python's language reference, a paragraph to a line, each paragraph once."""
    blocks = (block for name in sorted(topics) for block in re.split(r"\n\s*\n", topics[name]))
    paragraphs = (" ".join(block.replace('"', "").replace("*", "").split()) for block in blocks)
    prose = (text for text in paragraphs if text.endswith((".", ":")) and not re.search(r">>>|::=|[-=]{4}", text))
    return "\n".join(dict.fromkeys(prose))


def demo(options: DemoOptions) -> dict[str, Any]:
    out, steps, force = options.out, options.steps, options.force
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch) / "reference.txt"
        corpus.write_text(reference_text(), encoding="utf-8")
        result = pretrain(corpus, out=out, steps=steps, length=32, vocab_size=1500, layout="paragraphs", force=force)
    if not result["finished"]:
        return dict(result)
    exports = {"tflite": Path(out) / "model.tflite", "savedmodel": Path(out) / "serving"}
    if force or not find_export(exports["tflite"]):
        export_model(out, exports["tflite"], force=force)
    if force or not find_export(exports["savedmodel"]):
        export_model(out, exports["savedmodel"], ids_only=not has_text_ops())
    answer = load(exports["tflite"]).predict(PROMPT)
    return {**result, **{kind: str(path) for kind, path in exports.items()}, "prompt": PROMPT, **answer}
