"""Finding a model's folder, on disk or on the Hugging Face hub."""

import contextlib
import re
from pathlib import Path

from albert_tf.core.disk import StrPath, read_json_object
from albert_tf.core.errors import AlbertError, first_line
from albert_tf.schema.card import CARD
from albert_tf.schema.config import require_known_family
from albert_tf.text.loading import VOCABULARY_FILES
from albert_tf.text.marks import SETTINGS

CONFIG, WEIGHTS = "config.json", "model.safetensors"
DEFAULT_MODEL = "albert/albert-base-v2"
SMALL_MODEL = "sentence-transformers/paraphrase-albert-small-v2"  # it has the same vocabulary
_HUB_FILES = [CARD, SETTINGS, "modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]


def locate(model: StrPath, weights: bool = True) -> Path:
    """Returns the local folder of a path or a hub id, downloading the latter."""
    path, name = Path(model), str(model)
    if path.is_dir():
        return path
    if path.exists():
        raise AlbertError(f"{model}: this is a file, and a model folder is needed here")
    name, _, revision = name.partition("@")
    if re.fullmatch(r"albert-\w+-v\d", name):
        name = f"albert/{name}"
    looks_local = path.suffix in (".tflite", ".onnx") or path.parts[:1] == ("runs",)
    if looks_local or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise AlbertError(f"{model}: no such file or folder")
    from huggingface_hub import hf_hub_download

    try:  # file by file, as transformers does: not every mirror of the hub can list a repository
        folder = Path(hf_hub_download(name, CONFIG, revision=revision or None)).parent
        if weights:  # so that a model of another family is refused before it is downloaded
            require_known_family(read_json_object(folder / CONFIG), f"{model}: ")
        for file in [*_HUB_FILES, WEIGHTS] if weights else _HUB_FILES:
            _fetch_if_there(name, file, folder)
        for file in VOCABULARY_FILES:
            _fetch_if_there(name, file, folder)
            if (folder / file).is_file():
                break
        return folder
    except AlbertError:
        raise
    except Exception as error:  # the client raises errors of its own and of its HTTP library
        raise AlbertError(
            f"{model}: no such folder, and the Hugging Face hub did not give it: {first_line(error)}"
        ) from None


def _fetch_if_there(name: str, file: str, snapshot: Path) -> None:
    """Only a 404 shows that a file is absent: one that failed to come would change the model."""
    from huggingface_hub import errors, hf_hub_download, is_offline_mode, try_to_load_from_cache

    commit = snapshot.name
    if try_to_load_from_cache(name, file, revision=commit) is not None or is_offline_mode():
        return
    try:
        hf_hub_download(name, file, revision=commit)
    except errors.RemoteEntryNotFoundError:
        pass
    except errors.LocalEntryNotFoundError as error:
        cause = error.__cause__
        if not (isinstance(cause, errors.HfHubHTTPError) and cause.response.status_code == 404):
            raise
        # A mirror's 404 lacks the header for which the client would mark this, so that the model opens offline.
        mark = snapshot.parents[1] / ".no_exist" / commit / file
        with contextlib.suppress(OSError):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
