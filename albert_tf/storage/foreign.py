"""The card of a folder that has none: one that transformers or sentence-transformers wrote."""

import dataclasses
from pathlib import Path
from typing import Any

from albert_tf.core.disk import read_json
from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.families import ALBERT, CLASS_PREFIXES
from albert_tf.storage.hub import CONFIG
from albert_tf.tasks import TRAINABLE
from albert_tf.tasks.embed import Embed

RELEASED_MASK_CAP = 20  # Google's ALBERTs collapse past about 20 masks in a row.


def foreign_card(
    name: str, path: Path, values: dict[str, Any], config: AlbertConfig, shapes: dict[str, list[int]]
) -> Card:
    """`values` are those of `config.json`, and `shapes` those of the stored tensors."""
    is_albert = config.family == ALBERT
    card = Card(length=config.max_position_embeddings, mask_cap=RELEASED_MASK_CAP if is_albert else None)
    if (path / "modules.json").is_file():
        return _sentence_transformers_card(path, card)
    architecture = (values.get("architectures") or [""])[0].removeprefix(CLASS_PREFIXES[config.family])
    candidates = [task for task in TRAINABLE if task.has_head and task.architecture == architecture]
    if not candidates:
        prefixes = {"mlm": "predictions.", "sop" if is_albert else "nsp": "sop_classifier."}
        heads = [head for head, prefix in prefixes.items() if any(each.startswith(prefix) for each in shapes)]
        return dataclasses.replace(card, heads=tuple(heads))

    outputs, problem = shapes.get("classifier.bias", [2])[0], values.get("problem_type")
    names = values.get("id2label", {})
    labels = tuple(names.get(str(index), f"LABEL_{index}") for index in range(outputs))
    for task in candidates:
        if task.opens(problem, outputs):
            card = dataclasses.replace(card, task=task.name, labels=labels if task.has_labels else ())
            about = " ".join([Path(name).name, *(str(values.get(key)) for key in ("_name_or_path", "finetuning_task"))])
            return task.foreign_card(card, about.lower())
    raise AlbertError(f"{path}: no task here has this head ({problem}, with {outputs} outputs)")


def _sentence_transformers_card(path: Path, card: Card) -> Card:
    kinds = [module["type"].rsplit(".", 1)[-1] for module in read_json(path / "modules.json")]
    pooling = read_json(path / "1_Pooling" / CONFIG)
    modes = [key.split("_")[2] for key, on in pooling.items() if "_mode_" in key and on]
    modes = modes or [pooling.get("pooling_mode")]
    if set(kinds) - {"Transformer", "Pooling", "Normalize"} or modes not in (["mean"], ["cls"]):
        raise AlbertError(f"{path}: only mean or cls pooling is supported, not {kinds} with {modes}")
    length = card.length
    limits = {"tokenizer_config.json": "model_max_length", "sentence_bert_config.json": "max_seq_length"}
    for name, key in limits.items():
        if (path / name).is_file():
            length = min(card.length, read_json(path / name).get(key) or length)
    return dataclasses.replace(card, task=Embed.name, length=length, pooling=modes[0], normalize="Normalize" in kinds)
