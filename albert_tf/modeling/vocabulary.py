"""The vocabulary that a Keras model carries, in memory and inside its `.keras` file."""

import base64
import functools
from typing import Any

from albert_tf.core.disk import StrPath
from albert_tf.modeling.layers import Tensors
from albert_tf.schema.card import Card
from albert_tf.storage.corpus_files import MANIFEST, vocabulary_file
from albert_tf.storage.foreign import prefixes_of
from albert_tf.storage.hub import locate
from albert_tf.storage.remote import open_corpus_path
from albert_tf.tasks.classify import Classify
from albert_tf.text.loading import open_tokenizer, read_tokenizer, unpack_tokenizer
from albert_tf.text.tokenizer import Tokenizer


class Vocabulary:
    """A tokenizer, and the prefixes that its model expects before a text."""

    def __init__(self, tokenizer: Tokenizer, prefixes: tuple[str, ...] = ()) -> None:
        self.tokenizer, self.prefixes = tokenizer, prefixes

    @classmethod
    def open(cls, source: StrPath) -> "Vocabulary":
        """Opens the vocabulary of `mini`, a hub id, a model folder or a prepared corpus."""
        folder = open_corpus_path(source)[0]
        if (folder / MANIFEST).is_file():
            return cls(read_tokenizer(vocabulary_file(folder), {}))
        path = locate(folder if folder.is_dir() else source, weights=False)
        return cls(open_tokenizer(path), prefixes_of(path))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Vocabulary":
        files = {name: base64.b64decode(content) for name, content in config["files"].items()}
        return cls(unpack_tokenizer(files, "the Keras file"), tuple(config["prefixes"]))

    def get_config(self) -> dict[str, Any]:
        files = {name: base64.b64encode(content).decode() for name, content in self.tokenizer.packed_files().items()}
        return {"files": files, "prefixes": list(self.prefixes)}

    def __deepcopy__(self, memo: object) -> "Vocabulary":
        return self  # it never changes, and TensorFlow's tokenizers cannot be copied

    @functools.cached_property
    def _in_graph(self) -> Any:
        import tensorflow as tf

        with tf.init_scope():
            return self.tokenizer.in_graph(with_offsets=False)

    def encode(self, text: Any, text_b: Any, length: int) -> Tensors:
        """Turns strings into `ids`, `mask` and `segment_ids`. Only this step needs Keras's TensorFlow backend."""
        import tensorflow as tf

        from albert_tf.tasks.graph_rows import padded_rows, prefixed

        task = Classify(self.tokenizer, Card(prefixes=self.prefixes), length)
        first, *second = (tf.reshape(tf.convert_to_tensor(x, tf.string), [-1]) for x in (text, text_b) if x is not None)
        return padded_rows(task, *map(self._in_graph.tokenize, (prefixed(task.card, first), *second)))[0]
