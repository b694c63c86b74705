"""The model folder on disk: ours, Hugging Face's or sentence-transformers'."""

import contextlib
import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from albert_tf.config import AlbertConfig
from albert_tf.disk import StrPath, json_bytes, read_json, replacing, write_whole
from albert_tf.errors import AlbertError, first_line, note

FORMAT_VERSION = 1
CARD, CONFIG, WEIGHTS, VOCABULARY = "albert_tf.json", "config.json", "model.safetensors", "spiece.model"
DEFAULT_MODEL = "albert/albert-base-v2"
RELEASED_MASK_CAP = 20  # Google's checkpoints collapse past about 20 masks in a row.

_ARCHITECTURES = {
    "classify": "AlbertForSequenceClassification",
    "regress": "AlbertForSequenceClassification",
    "tag": "AlbertForTokenClassification",
    "answer": "AlbertForQuestionAnswering",
    "choose": "AlbertForMultipleChoice",
    "embed": "AlbertModel",
}
_HUB_FILES = [
    CARD, VOCABULARY, "tokenizer_config.json", "modules.json",
    "sentence_bert_config.json", "1_Pooling/config.json",
]  # fmt: skip


@dataclass(frozen=True)
class Card:
    """What a model is for: the content of `albert_tf.json`, which exports carry too."""

    task: str = "pretrain"
    labels: tuple[str, ...] = ()
    length: int = 512  # rows are cut, or windowed, to this many pieces
    longest: int | None = None  # the longest row seen in fine-tuning
    mask_cap: int | None = None
    heads: tuple[str, ...] = ()  # the trained ones among "mlm" and "sop"
    pair: bool = False
    no_answer: bool = False
    pooling: str = "mean"  # of `embed`
    head_pooling: str = "cls"  # what the head of `classify`, `regress` or `choose` reads
    normalize: bool = False
    value_mean: float = 0.0
    value_scale: float = 1.0
    columns: dict[str, str] = field(default_factory=dict)
    learnt: bool | None = None  # the verdict of `finetune`, if it gave one

    @property
    def tasks(self) -> tuple[str, ...]:
        """The tasks that this model is trained for, its default first."""
        own: tuple[str, ...] = (self.task,)
        if self.task == "pretrain":
            heads = {"mlm": "fill-mask", "sop": "order"}
            own = tuple(task for head, task in heads.items() if head in self.heads)
        return tuple(dict.fromkeys((*own, "embed", "embed-tokens")))

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}

    @classmethod
    def from_json(cls, values: dict[str, Any], where: StrPath) -> "Card":
        check_version(values, where)
        known = {key: value for key, value in values.items() if key in cls.__dataclass_fields__}
        known.update({key: tuple(known.get(key, ())) for key in ("labels", "heads")})
        return cls(**known)


def check_version(values: Any, where: StrPath) -> None:
    version = values.get("format_version") if isinstance(values, dict) else None
    if version != FORMAT_VERSION:
        raise AlbertError(
            f"{where}: format version {version} is not known; this release reads {FORMAT_VERSION}, so upgrade albert-tf"
        )


@dataclass(frozen=True)
class ModelFolder:
    name: str  # as the user gave it
    path: Path
    config: AlbertConfig
    card: Card

    @classmethod
    def open(cls, model: StrPath) -> "ModelFolder":
        path = locate(model)
        if not (path / CONFIG).is_file():
            unfinished = (path / "run.json").is_file()
            hint = "; its run is unfinished, so repeat the training command" if unfinished else ""
            raise AlbertError(f"{model}: not a model folder: it has no {CONFIG}{hint}")
        values = read_json(path / CONFIG)
        try:
            config = AlbertConfig.from_json(values)
        except (AlbertError, AttributeError) as error:
            raise AlbertError(f"{path / CONFIG}: {error}") from None
        if (path / CARD).is_file():
            card = Card.from_json(read_json(path / CARD), path / CARD)
        else:
            card = _foreign_card(path, values, config)
        return cls(str(model), path, config, card)

    def tensors(self) -> dict[str, np.ndarray]:
        """Every weight in float32, under its name in a transformers model that has a head."""
        import ml_dtypes  # noqa: F401  # teaches NumPy bfloat16

        with _open_weights(self.path) as file:
            stored = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        bare = ("embeddings.", "encoder.", "pooler.")
        return {
            f"albert.{name}" if name.startswith(bare) else name: value.astype(np.float32)
            for name, value in stored.items()
        }

    def warn_if_not_learnt(self) -> None:
        if self.card.learnt is False:
            note(f"Warning: {self.name} has not been shown to have learnt anything: finetune gave it `learnt` false")

    def choose_task(self, task: str | None) -> str:
        if task is None or task in self.card.tasks:
            return task or self.card.tasks[0]
        if task == "order" and self.card.task == "pretrain":
            raise AlbertError(
                f"{self.name} has no trained sentence-order head (sop_classifier); fit one with: "
                f"albert-tf pretrain --from {self.name} --only-order-head --corpus YOUR_TEXT"
            )
        raise AlbertError(f"{self.name} is not trained for {task}; it has {', '.join(self.card.tasks)}")


def locate(model: StrPath, weights: bool = True) -> Path:
    """Returns the local folder of a path or a hub id, downloading the latter."""
    path, name = Path(model), str(model)
    if path.is_dir():
        return path
    if path.exists():
        raise AlbertError(f"{model}: this is a file, and a model folder is needed here")
    if re.fullmatch(r"albert-\w+-v\d", name):
        name = f"albert/{name}"
    looks_local = path.suffix in (".tflite", ".onnx") or path.parts[:1] == ("runs",)
    if looks_local or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise AlbertError(f"{model}: no such file or folder")
    from huggingface_hub import errors, hf_hub_download

    try:  # file by file, as transformers does: not every mirror of the hub can list a repository
        folder = Path(hf_hub_download(name, CONFIG)).parent
        for file in [*_HUB_FILES, WEIGHTS] if weights else _HUB_FILES:
            with contextlib.suppress(errors.EntryNotFoundError):
                hf_hub_download(name, file, revision=folder.name)
        return folder
    except Exception as error:  # the client raises errors of its own and of its HTTP library
        raise AlbertError(
            f"{model}: no such folder, and the Hugging Face hub did not give it: {first_line(error)}"
        ) from None


def write_folder(
    path: Path,
    config: AlbertConfig,
    card: Card,
    tensors: dict[str, np.ndarray],
    tokenizer_files: dict[str, bytes],
) -> None:
    from safetensors.numpy import save

    values = config.to_json(standard_head=card.head_pooling == "cls")
    pretraining = "AlbertForPreTraining" if "sop" in card.heads else "AlbertForMaskedLM"
    values["architectures"] = [_ARCHITECTURES.get(card.task, pretraining)]
    if labels := ("value",) if card.task == "regress" else card.labels:
        values["id2label"] = dict(enumerate(labels))
        values["label2id"] = {label: index for index, label in enumerate(labels)}
    with replacing(path / WEIGHTS) as partial:
        contiguous = {name: np.ascontiguousarray(value) for name, value in tensors.items()}
        partial.write_bytes(save(contiguous, metadata={"format": "pt"}))
    # config.json goes last: it is what makes the folder a model.
    files = {**tokenizer_files, CARD: json_bytes(card.to_json()), CONFIG: json_bytes(values)}
    for name, content in files.items():
        write_whole(path / name, content)


def _open_weights(folder: Path) -> Any:
    import safetensors

    if not (folder / WEIGHTS).is_file():
        raise AlbertError(f"{folder}: no {WEIGHTS}; transformers' save_pretrained writes one")
    try:
        return safetensors.safe_open(folder / WEIGHTS, framework="numpy")
    except safetensors.SafetensorError as error:
        raise AlbertError(f"{folder / WEIGHTS}: cut off or damaged: {first_line(error)}") from None


def _foreign_card(path: Path, values: dict[str, Any], config: AlbertConfig) -> Card:
    card = Card(length=config.max_position_embeddings, mask_cap=RELEASED_MASK_CAP)
    if (path / "modules.json").is_file():
        return _sentence_transformers_card(path, card)
    with _open_weights(path) as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    architecture = (values.get("architectures") or [""])[0]
    task = next((task for task, name in _ARCHITECTURES.items() if name == architecture), "embed")
    if task == "embed":
        prefixes = {"mlm": "predictions.", "sop": "sop_classifier."}
        heads = [head for head, start in prefixes.items() if any(n.startswith(start) for n in shapes)]
        return dataclasses.replace(card, heads=tuple(heads))
    count = shapes.get("classifier.bias", [2])[0]
    if task == "classify" and count == 1:
        task = "regress"
    names = values.get("id2label", {})
    labels = [names.get(str(i), f"LABEL_{i}") for i in range(count) if task in ("classify", "tag")]
    return dataclasses.replace(card, task=task, labels=tuple(labels))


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
    return dataclasses.replace(card, task="embed", length=length, pooling=modes[0], normalize="Normalize" in kinds)
