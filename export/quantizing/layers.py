"""The layers that replace the ordinary ones in the exported copy of a model."""

import numpy as np
import tensorflow as tf
from albert_tf.export.quantizing.rounding import LEVELS
from keras import ops

from albert_tf.modeling.backbone import AlbertBackbone, Embeddings, Inputs
from albert_tf.modeling.exits import Progress
from albert_tf.modeling.layers import (
    ACTIVATIONS,
    BaseLayer,
    FeedForward,
    Function,
    Linear,
    Tensor,
    lookup,
    padding_bias,
    take_rows,
)
from albert_tf.schema.config import AlbertConfig

FLOAT16_SAFE = 60000.0


class ExportedBackbone(AlbertBackbone):
    """The backbone of an export.

    With `looped`, the layers run as one loop instead of being unrolled.

    With `padded`, every activation keeps a first dimension of 1, because the OpenGL delegate takes that for the batch.

    `one_text` says that every batch has a single text, so the later layers can skip their work after an early exit.
    """

    def __init__(self, config: AlbertConfig, looped: bool, padded: bool, one_text: bool = False) -> None:
        super().__init__(config, name="backbone")
        self.looped, self.padded, self.skips_work = looped, padded, one_text and not padded

    def as_rows(self, x: Tensor, width: int) -> Tensor:
        return ops.reshape(x, (1, -1, width)) if self.padded else super().as_rows(x, width)

    def encode_at_once(
        self, inputs: Inputs, seed: Tensor | None, positions: Tensor | int | None = None, watch: Function | None = None
    ) -> Tensor:
        if not self.looped:
            return super().encode_at_once(inputs, seed, positions, watch)
        bias = self.embeddings.attention_bias(padding_bias(inputs["mask"]))
        x = self.embed(inputs, None)
        x = ops.fori_loop(0, len(self.order), lambda _, x: self.run_layer(0, x, x, bias, None), x)
        states = self.as_batch(x, inputs["mask"])
        return states if positions is None else take_rows(states, positions)

    def until_answered(self, step: Function, progress: Progress) -> Progress:
        if not self.looped:
            return super().until_answered(lambda number, now: self._spared(step(number, now)), progress)
        shapes = tf.nest.map_structure(lambda x: tf.TensorShape([*[None] * (x.shape.rank - 1), x.shape[-1]]), progress)
        _, progress = tf.while_loop(
            lambda number, now: (number < len(self.order) - 1) & (tf.reduce_max(now.is_open) > 0),
            lambda number, now: (number + 1, step(number, now)),
            (tf.constant(0), progress),
            (tf.TensorShape([]), shapes),
        )
        return self._spared(progress)

    def _spared(self, now: Progress) -> Progress:
        """Keeps only one token of a text that has taken an exit, so that the later layers have almost no work.

        A branch would skip those layers, but MediaPipe could not load it.
        """
        if not self.skips_work:
            return now
        kept = 1 + (tf.shape(now.mask)[1] - 1) * tf.cast(tf.reshape(now.is_open, []), tf.int32)
        # A gather copies whole rows. LiteRT's slice copies one number at a time, and is slower than a skipped layer.
        return now._replace(x=tf.gather(now.x, tf.range(kept)), mask=now.mask[:, :kept])


class ScaledEmbeddings(Embeddings):
    """Stores each word embedding as a row of values from -1 to 1, times a scale of its own."""

    def __init__(self, plain: Embeddings, unit_rows: np.ndarray, scales: np.ndarray) -> None:
        super().__init__(plain.config)
        self.set_weights(plain.get_weights())
        self.words.assign(unit_rows)
        self.scales = scales

    def word_vectors(self, ids: Tensor) -> Tensor:
        return super().word_vectors(ids) * lookup(ops.convert_to_tensor(self.scales[:, None]), ids)

    def score_words(self, x: Tensor) -> Tensor:
        return super().score_words(x) * self.scales


class PackedEmbeddings(ScaledEmbeddings):
    """Stores the word embeddings in 15 levels, with two values in each byte.

    Plain arithmetic unpacks them, so the runtime does not need to support int4.
    """

    def __init__(self, plain: Embeddings, unit_rows: np.ndarray, scales: np.ndarray) -> None:
        super().__init__(plain, unit_rows, scales)
        levels = np.round(unit_rows * LEVELS["int4"]).astype(np.int8)
        high, low = np.split(np.pad(levels, ((0, 0), (0, levels.shape[1] % 2))), 2, axis=1)
        self.packed = 16 * high + low

    def word_vectors(self, ids: Tensor) -> Tensor:
        # The cast goes through int32, because older runtimes cannot cast int8 to a float.
        packed = ops.cast(ops.cast(lookup(ops.convert_to_tensor(self.packed), ids), "int32"), "float32")
        high = ops.floor(packed / 16 + 0.5)
        levels = ops.concatenate([high, packed - 16 * high], axis=-1)[..., : self.config.embedding_size]
        return levels * lookup(ops.convert_to_tensor(self.scales[:, None] / LEVELS["int4"]), ids)


class RescaledLinear(BaseLayer):
    """A linear layer that first multiplies each input channel by a factor."""

    def __init__(self, linear: Linear, factors: np.ndarray) -> None:
        super().__init__(linear.config, name=linear.name)
        self.linear, self.factors = linear, factors

    def call(self, x: Tensor) -> Tensor:
        return self.linear(_rescaled(x, self.factors))


class SplitPooler(BaseLayer):
    """A pooler whose diagonal stays in float32. `rest` has the other weights and the bias."""

    def __init__(self, diagonal: np.ndarray, rest: Linear) -> None:
        super().__init__(rest.config, name=rest.name)
        self.diagonal, self.rest, self.is_diagonal = diagonal, rest, not rest.kernel.numpy().any()

    def call(self, x: Tensor) -> Tensor:
        return x * self.diagonal + (self.rest.bias if self.is_diagonal else self.rest(x))


class SplitFeedForward(BaseLayer):
    """A feed-forward layer whose first `outlier_units` have their own matmuls, and so their own int8 scale.

    It also multiplies each input channel by a factor.
    """

    def __init__(self, plain: FeedForward, outlier_units: int, factors: np.ndarray) -> None:
        super().__init__(plain.config, name=plain.name)
        self.factors, self.norm = factors, plain.norm
        few, rest = slice(outlier_units), slice(outlier_units, None)
        widen, widen_bias = plain.widen.get_weights()
        narrow, narrow_bias = plain.narrow.get_weights()
        self.widen_few = self._linear("widen_few", widen[:, few], widen_bias[few])
        self.widen_rest = self._linear("widen_rest", widen[:, rest], widen_bias[rest])
        self.narrow_few = self._linear("narrow_few", narrow[few], 0 * narrow_bias)
        self.narrow_rest = self._linear("narrow_rest", narrow[rest], narrow_bias)

    def _linear(self, name: str, kernel: np.ndarray, bias: np.ndarray) -> Linear:
        linear = Linear(self.config, kernel.shape[0], kernel.shape[1], name)
        linear.set_weights([kernel, bias])
        return linear

    def call(self, x: Tensor, seed: None = None) -> Tensor:
        activate, inputs = ACTIVATIONS[self.config.hidden_act], _rescaled(x, self.factors)
        few = self.narrow_few(activate(self.widen_few(inputs)))
        rest = self.narrow_rest(activate(self.widen_rest(inputs)))
        return self.norm(x + rest + few)


def _rescaled(x: Tensor, factors: np.ndarray) -> Tensor:
    # The clamp never acts. Without it, the converter folds the multiply back into the weights.
    return ops.minimum(x * factors, FLOAT16_SAFE)
