"""The tokenizer and the network as one graph, for the text signature of a SavedModel."""

from collections.abc import Callable

import tensorflow as tf

from albert_tf.modeling.layers import Tensors
from albert_tf.tasks.base import Task
from albert_tf.tasks.graph_rows import padded_rows, prefixed

ROWS_AT_ONCE = 32  # so that the windows of a long text take no more memory than a batch


class TextGraph(tf.Module):
    """Holds the tokenizer, so that the SavedModel stores it."""

    def __init__(self, task: Task, network: Callable[..., Tensors], with_offsets: bool) -> None:
        super().__init__()
        self.task, self.network, self.tokenizer = task, network, task.tokenizer.in_graph(with_offsets)

    def run(self, *sides: tf.RaggedTensor) -> Tensors:
        """Runs one row for each text or pair. Returns the network's inputs and outputs, and `truncated`."""
        inputs, truncated = padded_rows(self.task, *sides)

        def outputs_from(start: tf.Tensor | int) -> Tensors:
            return self.network(**{name: rows[start : start + ROWS_AT_ONCE] for name, rows in inputs.items()})

        def add_more(done: tf.Tensor, outputs: Tensors) -> tuple[tf.Tensor, Tensors]:
            more = outputs_from(done)
            return done + ROWS_AT_ONCE, {name: tf.concat([outputs[name], more[name]], 0) for name in outputs}

        first = (ROWS_AT_ONCE, outputs_from(0))
        _, outputs = tf.while_loop(lambda done, _: done < tf.size(truncated), add_more, first)
        return {**inputs, **outputs, "truncated": truncated}

    def run_texts(self, text: tf.Tensor, *others: tf.Tensor) -> Tensors:
        return self.run(*map(self.tokenizer.tokenize, (prefixed(self.task.card, text), *others)))
