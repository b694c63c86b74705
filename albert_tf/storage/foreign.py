"""Works out the card of a folder that transformers, sentence-transformers or SetFit wrote."""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from albert_tf.core.disk import read_json
from albert_tf.core.errors import AlbertError
from albert_tf.schema.card import CARD, MEAN_SQRT_LEN, Card
from albert_tf.schema.config import CROSS_ENCODER_KEYS, AlbertConfig
from albert_tf.schema.families import ALBERT, CLASS_PREFIXES
from albert_tf.storage.hub import CONFIG
from albert_tf.tasks import TRAINABLE
from albert_tf.tasks.embed import Embed

RELEASED_MASK_CAP = 20  # Google's ALBERTs collapse past about 20 masks in a row.
# Only the description of an E5 model on the hub states its prefixes.
E5_NAME, E5_PREFIXES = re.compile(r"(?<![a-z0-9])e5-(small|base|large)"), ("query: ", "passage: ")
CROSS_ENCODER_NAME = re.compile(r"cross.?encoder|rerank")
SETFIT_FILES = ("config_setfit.json", "model_head.pkl")
POOLINGS = {"cls": "cls", "mean": "mean", "mean_sqrt_len": MEAN_SQRT_LEN}  # maps sentence-transformers' names to ours

T = TypeVar("T")


@dataclass
class _Module:
    type: str
    path: str = ""


@dataclass
class _EncoderSettings:
    prompts: dict[str, str | None] = field(default_factory=dict)
    default_prompt_name: str | None = None
    truncate_dim: int | None = None


@dataclass
class _Limits:
    model_max_length: float | None = None  # 1e30 where there is none
    max_seq_length: int | None = None


def foreign_card(
    name: str, path: Path, values: dict[str, Any], config: AlbertConfig, shapes: dict[str, list[int]]
) -> Card:
    """Returns a card for a folder that has none.

    `values` is the content of `config.json`, and `shapes` gives the shape of each stored tensor.
    """
    is_albert, modules = config.family == ALBERT, _modules(path)
    card = Card(length=config.max_position_embeddings, mask_cap=RELEASED_MASK_CAP if is_albert else None)
    card = dataclasses.replace(card, prefixes=prefixes_of(path))
    if "Pooling" in modules:
        return _sentence_encoder_card(path, card)
    architecture = (values.get("architectures") or [""])[0].removeprefix(CLASS_PREFIXES[config.family])
    candidates = [task for task in TRAINABLE if task.has_head and task.architecture == architecture]
    if not candidates:
        stored = {"mlm": "predictions.", "sop" if is_albert else "nsp": "sop_classifier."}
        heads = [head for head, start in stored.items() if any(each.startswith(start) for each in shapes)]
        return dataclasses.replace(card, heads=tuple(heads))

    outputs, problem = shapes.get("classifier.bias", [2])[0], values.get("problem_type")
    names, about = values.get("id2label", {}), f"{Path(name).name.lower()} {_known_as(path, values)}"
    labels = tuple(names.get(str(index), f"LABEL_{index}") for index in range(outputs))
    is_cross_encoder = bool(modules or values.keys() & CROSS_ENCODER_KEYS or CROSS_ENCODER_NAME.search(about))
    for task in candidates:
        if task.opens(problem, outputs):
            card = dataclasses.replace(card, task=task.name, labels=labels if task.has_labels else ())
            card = task.foreign_card(card, about)
            return card.with_flags(pair=is_cross_encoder and task.pair is None, abstain=False)
    raise AlbertError(f"{path}: no task here has this head ({problem}, with {outputs} outputs)")


def prefixes_of(path: Path) -> tuple[str, ...]:
    """Returns the text prefixes of the model in any folder, ours or foreign. It reads no weights."""
    if (path / CARD).is_file():
        return Card.from_json(read_json(path / CARD), path / CARD).prefixes
    stated = _read(path / "config_sentence_transformers.json", _EncoderSettings, _EncoderSettings())
    if default := stated.prompts.get(stated.default_prompt_name or ""):
        return tuple(filter(None, dict.fromkeys([default, *stated.prompts.values()])))
    values = _read(path / CONFIG, dict[str, Any], {})
    has_head = "For" in str(values.get("architectures"))  # such a model was fine-tuned, perhaps without the prefixes
    return E5_PREFIXES if E5_NAME.search(_known_as(path, values)) and not has_head else ()


def require_whole(name: str, path: Path, task: str | None) -> None:
    """Refuses a task that needs a part of the folder that this package does not read."""
    if (path / CARD).is_file() or task not in (None, Embed.name):
        return
    if part := _unread_part(path):
        raise AlbertError(f"{name}: {part}, so its vectors cannot be given; it can be a start: finetune --from {name}")
    if task is None and _is_setfit(path):
        raise AlbertError(
            f"{name}: this is a SetFit model, whose head is a pickle and is not read; train a new one with "
            f"finetune --from {name}, or give --task embed for its vectors"
        )


def _read(path: Path, kind: type[T], absent: T) -> T:
    try:
        return msgspec.convert(read_json(path), kind) if path.is_file() else absent
    except msgspec.ValidationError as error:
        raise AlbertError(f"{path}: {error}") from None


def _known_as(path: Path, values: dict[str, Any]) -> str:
    """Returns the names that hint at what the model is, as one lower-case string.

    They are the name of the folder (or of its repository in the hub's cache), and the source model and task in its
    config.
    """
    folder = path.resolve()
    own = folder.parents[1].name if folder.parent.name == "snapshots" else folder.name
    return " ".join([own, *(str(values.get(key)) for key in ("_name_or_path", "finetuning_task"))]).lower()


def _modules(path: Path) -> dict[str, Path]:
    """Returns the folder of each kind of sentence-transformers module."""
    return {each.type.rpartition(".")[2]: path / each.path for each in _read(path / "modules.json", list[_Module], [])}


def _is_setfit(path: Path) -> bool:
    return any((path / name).is_file() for name in SETFIT_FILES)


def _pooling(path: Path) -> tuple[str, bool]:
    """Returns the pooling mode, and whether pooling includes the prompt's tokens. Several modes are joined by +."""
    values = _read(_modules(path)["Pooling"] / CONFIG, dict[str, Any], {})
    flagged = [key.removeprefix("pooling_mode_") for key, on in values.items() if "_mode_" in key and on]
    stated = values.get("pooling_mode") or flagged or "unknown"
    modes = stated if isinstance(stated, list) else [stated]
    return "+".join(re.sub("_tokens?$", "", str(mode)) for mode in modes), values.get("include_prompt", True)


def _unread_part(path: Path) -> str | None:
    modules = _modules(path)
    if "Pooling" not in modules:
        return None
    if others := sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"}):
        return f"its {others[0]} module is not read"
    if _read(path / "config_sentence_transformers.json", _EncoderSettings, _EncoderSettings()).truncate_dim:
        return "its truncate_dim is not applied"
    mode, includes_prompt = _pooling(path)
    if mode not in POOLINGS:
        return f"its pooling is {mode}, which is not one of {', '.join(POOLINGS)}"
    return "its pooling leaves out the prompt" if prefixes_of(path) and not includes_prompt and mode != "cls" else None


def _sentence_encoder_card(path: Path, card: Card) -> Card:
    """Returns the card of a sentence encoder.

    If part of the model is not read, it counts as a plain encoder, like a pre-trained one without heads.
    """
    task = card.task if _unread_part(path) or _is_setfit(path) else Embed.name
    limit = _read(path / "sentence_bert_config.json", _Limits, _Limits()).max_seq_length
    limit = limit or int(_read(path / "tokenizer_config.json", _Limits, _Limits()).model_max_length or card.length)
    pooling, normalize = POOLINGS.get(_pooling(path)[0], card.pooling), "Normalize" in _modules(path)
    return dataclasses.replace(card, task=task, length=min(card.length, limit), pooling=pooling, normalize=normalize)
