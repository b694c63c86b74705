"""The `demo` command: it pre-trains, exports and predicts in a few minutes, on text that comes with Python."""

import re
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import albert_tf
from albert_tf.core.disk import write_whole
from albert_tf.core.errors import note
from albert_tf.options.flags import takes
from albert_tf.options.training import DemoOptions
from albert_tf.runtime.engines import find_export
from albert_tf.text.graph_ops import has_text_ops

PROMPT = "Otherwise, an exception is [MASK]."
NEXT_STEPS = """Next:
  python train.py predict {tflite} "A class is [MASK]."
  python train.py pretrain --corpus YOUR_TEXT --preset tiny
  python train.py finetune --train YOUR_FILE.csv --out runs/mine
  python train.py export runs/mine --out mine.tflite
"""


def reference_text() -> str:
    """Returns the prose of Python's language reference, with one paragraph on each line and no repeats."""
    blocks = (block for name in sorted(topics) for block in re.split(r"\n\s*\n", topics[name]))
    paragraphs = (" ".join(block.replace('"', "").replace("*", "").split()) for block in blocks)
    prose = (text for text in paragraphs if text.endswith((".", ":")) and not re.search(r">>>|::=|[-=]{4}", text))
    return "\n".join(dict.fromkeys(prose))


@takes(DemoOptions)
def demo(options: DemoOptions) -> dict[str, Any]:
    out, steps, force = options.out, options.steps, options.force
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch) / "reference.txt"
        write_whole(corpus, reference_text().encode())
        result = albert_tf.pretrain(
            corpus, out=out, steps=steps, length=32, vocab_size=1500, layout="paragraphs", force=force
        )
    if not result["finished"]:
        return dict(result)
    exports = {"tflite": Path(out) / "model.tflite", "savedmodel": Path(out) / "serving"}
    if force or not find_export(exports["tflite"]):
        albert_tf.export_model(out, exports["tflite"], force=force)
    if force or not find_export(exports["savedmodel"]):
        albert_tf.export_model(out, exports["savedmodel"], ids_only=not has_text_ops())
    answer = albert_tf.load(exports["tflite"]).predict(PROMPT)
    note(NEXT_STEPS.format(**exports))
    return {**result, **{kind: str(path) for kind, path in exports.items()}, "prompt": PROMPT, **answer}
