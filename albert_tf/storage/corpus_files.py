"""The names of a prepared corpus's files."""

from pathlib import Path

from albert_tf.core.disk import read_json_object
from albert_tf.text.loading import VOCABULARY, VOCABULARY_FILES

MANIFEST = "corpus.json"
SPLITS = ("train", "held")  # the suffixes of its shards


def vocabulary_file(folder: Path) -> Path:
    """Returns the vocabulary file that the corpus's manifest names, or SentencePiece's file if it names none."""
    manifest = read_json_object(folder / MANIFEST) if (folder / MANIFEST).is_file() else {}
    settings = manifest.get("settings")
    name = settings.get("vocabulary_file") if isinstance(settings, dict) else None
    return folder / (str(name) if name in VOCABULARY_FILES else VOCABULARY)
