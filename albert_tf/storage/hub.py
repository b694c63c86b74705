"""Finding a model's folder: on disk, in the package or on the Hugging Face hub."""

import contextlib
import errno
import re
from pathlib import Path

from albert_tf.core.disk import StrPath, read_json_object
from albert_tf.core.errors import AlbertError, first_line, note
from albert_tf.schema.card import CARD
from albert_tf.schema.config import require_known_family
from albert_tf.storage.trained_rows import TRAINED_ROWS
from albert_tf.text.loading import VOCABULARY_FILES, open_tokenizer
from albert_tf.text.marks import SETTINGS

CONFIG, WEIGHTS = "config.json", "model.safetensors"
SHARD_INDEX = "model.safetensors.index.json"
MINI, MINI_FOLDER = "mini", Path(__file__).parent.parent / "mini"  # the model that comes with the package
BASE_MODEL = "albert/albert-base-v2"
SMALL_MODEL = "sentence-transformers/paraphrase-albert-small-v2"  # it has the same vocabulary
BEST_MODEL = "intfloat/e5-small-v2"
REVIEW_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MODULES = "modules.json"
_COMPANIONS = {  # if a model has the file of the key, it may have the listed files too
    CARD: (TRAINED_ROWS,),
    _MODULES: (
        "sentence_bert_config.json",
        "config_sentence_transformers.json",
        "config_setfit.json",
        "1_Pooling/config.json",
    ),
}
_OWNERS = {  # these models are older than owner names on the hub, and still go by their bare names
    r"albert-\w+-v\d": "albert",
    r"bert-(base|large)-[\w-]+": "google-bert",
    r"distilbert-base-[\w-]+": "distilbert",
}


def locate(model: StrPath, weights: bool = True) -> Path:
    """Returns the local folder of a path, of `mini` or of a hub id. A model on the hub is downloaded first."""
    path = Path(model)
    if path.is_dir():
        return path
    if str(model) == MINI:
        return MINI_FOLDER
    if path.exists():
        raise AlbertError(f"{model}: this is a file, and a model folder is needed here")
    name, _, revision = str(model).partition("@")
    name = next((f"{owner}/{name}" for bare, owner in _OWNERS.items() if re.fullmatch(bare, name)), name)
    looks_local = path.suffix in (".tflite", ".onnx") or path.parts[:1] == ("runs",)
    if looks_local or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        hint = "" if looks_local or "/" in name else ", and a hub id is written as OWNER/NAME"
        raise AlbertError(f"{model}: no such file or folder{hint}")
    try:
        return _Download(name, revision or None).fetch_model(weights)
    except AlbertError:
        raise
    except Exception as error:  # the client raises errors of its own and of its HTTP library
        raise AlbertError(f"{model}: {_cause(error)}") from None


class _Download:
    """Downloads a model file by file, as transformers does, since not every mirror can list a repository."""

    def __init__(self, name: str, revision: str | None) -> None:
        from huggingface_hub import hf_hub_download

        self.name, self.folder = name, Path(hf_hub_download(name, CONFIG, revision=revision)).parent
        self.unknown: list[str] = []  # offline: neither in the cache nor known to be absent

    def fetch_model(self, weights: bool) -> Path:
        config = read_json_object(self.folder / CONFIG)
        if weights:
            require_known_family(config, f"{self.name}: ")
            for file, companions in _COMPANIONS.items():
                for companion in companions if self.fetch(file) else ():
                    self.fetch(companion)
        self.fetch(SETTINGS)
        self.fetch_first(*VOCABULARY_FILES)
        if weights and not any((self.folder / file).is_file() for file in (WEIGHTS, SHARD_INDEX)):
            open_tokenizer(self.folder)  # so that a vocabulary of another kind is refused before the long download
        if weights and self.fetch_first(WEIGHTS, SHARD_INDEX) == SHARD_INDEX:
            for shard in sorted(set(read_json_object(self.folder / SHARD_INDEX)["weight_map"].values())):
                self.fetch(shard)
        # An encoder with no head is usually a sentence encoder, and modules.json leads to its pooling and length.
        if _MODULES in self.unknown and not re.search("For[A-Z]", str(config.get("architectures"))):
            raise AlbertError(
                f"{self.name}: offline, and the cache does not show whether it has {_MODULES}, which changes its "
                f"vectors; open it once online or, if it is not from sentence-transformers, give {self.folder}"
            )
        if self.unknown:
            note(f"Warning: {self.name}: offline, so what is not cached is taken as absent: {', '.join(self.unknown)}")
        return self.folder

    def fetch_first(self, *files: str) -> str | None:
        """Fetches the first of several alternative files that exists, and returns its name."""
        found = next(filter(self.fetch, files), None)
        if found:
            self.unknown = [file for file in self.unknown if file not in files]
        return found

    def fetch(self, file: str) -> bool:
        """Fetches a file, and returns whether the model has it.

        Only a 404 counts as absent. Other errors are raised, since going on without the file would change the model.
        """
        from huggingface_hub import errors, hf_hub_download, is_offline_mode, try_to_load_from_cache

        commit = self.folder.name
        if try_to_load_from_cache(self.name, file, revision=commit) is not None:
            return (self.folder / file).is_file()
        if is_offline_mode():
            self.unknown.append(file)
            return False
        try:
            hf_hub_download(self.name, file, revision=commit)
        except (errors.RemoteEntryNotFoundError, errors.LocalEntryNotFoundError) as error:
            if _status(error) != 404:
                raise
            # Mark the file as absent in the cache, so that the model opens offline. The client does this only for a 404
            # with a certain header, which a mirror does not send.
            mark = self.folder.parents[1] / ".no_exist" / commit / file
            with contextlib.suppress(OSError):
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        return (self.folder / file).is_file()


def _status(error: BaseException) -> int | None:
    """Returns the HTTP status behind an error, if there is one.

    The client reports most of the hub's refusals as a lost connection, and keeps the reply as the cause.
    """
    return getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)


def _cause(error: Exception) -> str:
    from huggingface_hub import constants, errors, is_offline_mode

    status = _status(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{constants.HF_HUB_CACHE}: {error.strerror}; make room there, or move it with HF_HUB_CACHE"
    if is_offline_mode():
        return "no such folder, and it is not in the Hugging Face cache; unset HF_HUB_OFFLINE to download it"
    if isinstance(error, errors.GatedRepoError):
        return "this model is gated: accept its terms on its page of the Hugging Face hub, and set HF_TOKEN"
    if isinstance(error, errors.RevisionNotFoundError):
        return "the Hugging Face hub has no such revision of this model"
    if status in (401, 403, 404):
        return (
            f"no such folder, and no such public model on the Hugging Face hub (status {status}); "
            "check the name or, for a private model, HF_TOKEN"
        )
    reason = f"it answered with status {status}; try again later"
    if not status:
        reason = f"{first_line(error)}; with no network, HF_HUB_OFFLINE=1 opens a model that is in the cache"
    return f"no such folder, and the Hugging Face hub did not give it: {reason}"
