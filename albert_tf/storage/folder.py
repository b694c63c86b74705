"""The model folder on disk: ours, Hugging Face's or sentence-transformers'."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from albert_tf.core.disk import (
    StrPath,
    has_json_keys,
    json_bytes,
    read_json,
    read_json_object,
    scratch_folder,
    write_whole,
)
from albert_tf.core.errors import AlbertError, first_line, note
from albert_tf.schema.card import CARD, Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.schema.families import ALBERT, CLASS_PREFIXES, our_names, under_their_names
from albert_tf.storage.foreign import foreign_card, require_whole
from albert_tf.storage.hub import CONFIG, MINI, MINI_FOLDER, SHARD_INDEX, WEIGHTS, locate
from albert_tf.storage.tensor_file import stage_tensors
from albert_tf.storage.trained_rows import TRAINED_ROWS, TrainedRows
from albert_tf.tasks import FINETUNING_TASKS, TASKS, tasks_of
from albert_tf.tasks.base import Task
from albert_tf.text.loading import VOCABULARY_FILES, WRITTEN_FILES, added_tokens, open_tokenizer
from albert_tf.text.tokenizer import Tokenizer

BY_TOKEN = ("albert.embeddings.word_embeddings.weight", "predictions.bias", "predictions.decoder.bias")
SEGMENTS = "albert.embeddings.token_type_embeddings.weight"
FEW_SPARE_ROWS = 0.001  # as a share of an embedding; so few are dropped without a note
MOST_SPARE_ROWS = 0.05  # as a share of an embedding; with more, the vocabulary is probably another model's

TOPIC_GATE, EXITS = "topic_gate", "exits"
GATE_FILE = f"{TOPIC_GATE}.safetensors"  # a separate file, since transformers has no such layer


@dataclass(frozen=True)
class ModelFolder:
    name: str  # as the user gave it
    path: Path
    config: AlbertConfig
    card: Card
    naming: str = ALBERT  # the family whose names its weights have
    one_segment: bool = False  # whether its tokenizer gives a second text no segment id, as in XLM-R

    @classmethod
    def open(cls, model: StrPath) -> "ModelFolder":
        path = locate(model)
        if not (path / CONFIG).is_file():
            unfinished = (path / "run.json").is_file()
            hint = "; its run is unfinished, so repeat the training command" if unfinished else ""
            raise AlbertError(f"{model}: not a model folder: it has no {CONFIG}{hint}")
        values = read_json_object(path / CONFIG)
        try:
            config = AlbertConfig.from_json(values)
        except (AlbertError, AttributeError, TypeError) as error:
            raise AlbertError(f"{path / CONFIG}: {error}") from None
        naming, one_segment = _naming(values), False
        if (path / CARD).is_file():
            card = Card.from_json(read_json(path / CARD), path / CARD)
            _check_card(card, config, path / CARD)
        else:
            found = _stored_tensors(path, naming, config.num_hidden_layers)
            shapes = {name: file.get_slice(stored).get_shape() for name, (file, stored) in found.items()}
            if any((path / name).is_file() for name in VOCABULARY_FILES):
                tokenizer = open_tokenizer(path)
                config, one_segment = _without_spare_rows(config, path, len(tokenizer)), tokenizer.separators > 1
            card = foreign_card(str(model), path, values, config, shapes)
        return cls(str(model), path, config, card, naming, one_segment)

    def with_flags(self, pair: bool, abstain: bool) -> "ModelFolder":
        return dataclasses.replace(self, card=self.card.with_flags(pair, abstain))

    def tokenizer(self) -> Tokenizer:
        tokenizer = open_tokenizer(self.path)
        if len(tokenizer) < self.config.vocab_size and (added := added_tokens(self.path, len(tokenizer))):
            raise AlbertError(
                f"{self.name}: {len(added):,} tokens were added to its vocabulary, such as {added[0]!r}, which a "
                f"phone's tokenizer would not know; to do without them, call resize_token_embeddings({len(tokenizer)}) "
                "in transformers, and save it again"
            )
        if len(tokenizer) != self.config.vocab_size:
            raise AlbertError(
                f"{self.path / tokenizer.file_name}: {len(tokenizer):,} tokens, but the model has "
                f"{self.config.vocab_size:,}: this is another model's vocabulary"
            )
        return tokenizer

    def tensors(self) -> dict[str, np.ndarray]:
        """Returns every weight in float32, under the name that it has in a transformers ALBERT with a head."""
        import ml_dtypes  # noqa: F401  # teaches NumPy bfloat16

        found = _stored_tensors(self.path, self.naming, self.config.num_hidden_layers)
        tensors = {
            name: file.get_tensor(stored).astype(np.float32, copy=False) for name, (file, stored) in found.items()
        }
        if self.one_segment and SEGMENTS in tensors:
            tensors[SEGMENTS] = np.repeat(tensors[SEGMENTS][:1], len(tensors[SEGMENTS]), axis=0)
        if self.card.off_topic:
            tensors |= _gate_tensors(self.path / GATE_FILE)
        return tensors | {name: tensors[name][: self.config.vocab_size] for name in BY_TOKEN if name in tensors}

    def trained_rows(self) -> TrainedRows:
        """Returns the record of the rows that the model was trained on.

        If the folder has no record, the result counts as complete only if the model is known to have seen no labelled
        rows.
        """
        if (self.path / TRAINED_ROWS).is_file():
            return TrainedRows.read(self.path / TRAINED_ROWS)
        if not self.card.is_finetuned:
            return TrainedRows()
        return TrainedRows(complete=not TASKS[self.card.task].has_head and not (self.path / CARD).is_file())

    def warn_if_not_learnt(self) -> None:
        if self.card.learnt is False:
            note(f"Warning: {self.name} has not been shown to have learnt anything: finetune gave it `learnt` false")

    def choose_task(self, name: str | None) -> type[Task]:
        """Returns the task called `name`, or the model's default task if `name` is None."""
        require_whole(self.name, self.path, name)
        served = tasks_of(self.card)
        if name is None or name in served:
            return TASKS[name or served[0]]
        remedy = TASKS[name].how_to_train(self.name, self.card) if name in TASKS else None
        raise AlbertError(remedy or f"{self.name} is not trained for {name}; it has {', '.join(served)}")


def open_mini() -> ModelFolder:
    """Opens the model in the package, even where the user has a folder of that name."""
    return dataclasses.replace(ModelFolder.open(MINI_FOLDER), name=MINI)


def _without_spare_rows(config: AlbertConfig, path: Path, size: int) -> AlbertConfig:
    """Returns the config with `vocab_size` cut to the tokenizer's `size`, if the extra rows are only padding.

    Some checkpoints round their embedding up to more rows than the vocabulary has tokens.
    """
    if not 0 < config.vocab_size - size <= MOST_SPARE_ROWS * config.vocab_size or added_tokens(path, size):
        return config
    if config.vocab_size - size > FEW_SPARE_ROWS * size:
        note(f"{path}: {config.vocab_size - size:,} rows of the embedding have no token, and are left out")
    return dataclasses.replace(config, vocab_size=size)


def _naming(values: dict[str, Any]) -> str:
    return values["model_type"] if values.get("model_type") in CLASS_PREFIXES else ALBERT


def _check_card(card: Card, config: AlbertConfig, where: Path) -> None:
    if card.is_finetuned and card.task not in FINETUNING_TASKS:
        raise AlbertError(f"{where}: the task {card.task!r:.40} is not known; upgrade albert-tf")
    if card.is_finetuned and TASKS[card.task].has_labels and not card.labels:
        raise AlbertError(f"{where}: it has no labels, which {card.task} needs")
    if (card.window or card.exit_threshold is not None) and not (card.is_finetuned and TASKS[card.task].pools_windows):
        raise AlbertError(f"{where}: a model for {card.task} has neither windows nor exits")
    if (card.window or card.length) > config.max_position_embeddings:
        raise AlbertError(f"{where}: its length is over the model's {config.max_position_embeddings} positions")


def is_model_folder(path: Path) -> bool:
    return has_json_keys(path / CARD, "format_version", "task") or (path / WEIGHTS).is_file()


def write_folder(
    path: Path,
    config: AlbertConfig,
    card: Card,
    tensors: dict[str, np.ndarray],
    tokenizer: Tokenizer,
    rows: TrainedRows | None = None,
) -> None:
    """Writes a model folder whole or not at all. If writing fails, the model that was there stays."""
    from safetensors.numpy import save

    values, special = (
        config.to_json(card.has_standard_head),
        tokenizer.special,
    )
    values |= {"pad_token_id": special.pad, "bos_token_id": special.cls, "eos_token_id": special.sep}
    if card.is_finetuned:
        values |= TASKS[card.task].transformers_config(card)
        head = TASKS[card.task].architecture
    else:
        head = "ForPreTraining" if {"sop", "nsp"} & set(card.heads) and config.has_segments else "ForMaskedLM"
    values["architectures"] = [CLASS_PREFIXES[config.family] + head]
    if any(value.dtype == np.float16 for value in tensors.values()):
        values["dtype"] = "float32"  # or transformers would also compute in float16
    contiguous = {name: np.ascontiguousarray(value) for name, value in tensors.items()}
    gate = {name: contiguous.pop(name) for name in tensors if name.startswith(TOPIC_GATE)}
    contiguous = under_their_names(contiguous, _naming(values), config.num_hidden_layers)
    files = {TRAINED_ROWS: rows.to_json()} if rows else {}
    files |= {GATE_FILE: save(gate)} if gate else {}
    files |= tokenizer.folder_files(card.length, config.has_segments)
    files |= {CARD: json_bytes(card.to_json()), CONFIG: json_bytes(values)}
    with scratch_folder(path) as scratch:
        stage_tensors(path / WEIGHTS, scratch, contiguous, {"format": "pt"})
        for name, content in files.items():
            write_whole(scratch / name, content)
        # config.json is what makes the folder a model, so it is removed first and written last.
        for name in (CONFIG, TRAINED_ROWS, GATE_FILE, *WRITTEN_FILES):
            (path / name).unlink(missing_ok=True)
        for name in (WEIGHTS, *files):
            (scratch / name).replace(path / name)


def weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).is_file():
        return [folder / WEIGHTS]
    if has_json_keys(folder / SHARD_INDEX, "weight_map"):
        return sorted({folder / Path(name).name for name in read_json(folder / SHARD_INDEX)["weight_map"].values()})
    architecture = (read_json(folder / CONFIG).get("architectures") or ["AutoModel"])[0]
    raise AlbertError(
        f"{folder}: no {WEIGHTS}, and PyTorch's .bin files are not read; in transformers, write one with "
        f"{architecture}.from_pretrained(FOLDER).save_pretrained(NEW), and AutoTokenizer likewise"
    )


def _gate_tensors(path: Path) -> dict[str, np.ndarray]:
    from safetensors import SafetensorError
    from safetensors.numpy import load

    try:
        return load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise AlbertError(f"{path}: this part of the model is missing or damaged ({error})") from None


def _stored_tensors(folder: Path, naming: str, layers: int) -> dict[str, tuple[Any, str]]:
    """Maps our name for each tensor to its open file and its name in that file."""
    import safetensors

    files: dict[str, Any] = {}
    for path in weight_files(folder):
        try:
            # A memory-mapped file would be in memory twice.
            file = safetensors.safe_open(path, "numpy", backend="pread")
        except safetensors.SafetensorError as error:
            raise AlbertError(f"{path}: cut off or damaged: {first_line(error)}") from None
        files |= dict.fromkeys(file.keys(), file)
    return {ours: (files[stored], stored) for stored, ours in our_names(list(files), naming, layers).items()}
