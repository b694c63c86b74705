"""Early exits. A small head after each layer answers if it is confident, and the later layers then need not run."""

from typing import NamedTuple

from keras import ops

from albert_tf.modeling.backbone import AlbertBackbone, Inputs
from albert_tf.modeling.layers import BaseLayer, Function, Tensor, padding_bias
from albert_tf.modeling.losses import as_float
from albert_tf.modeling.pooling import pool_states
from albert_tf.schema.config import AlbertConfig

NEVER = 2.0  # a threshold that no exit reaches
FAR = 1000.0  # stands in for the logits before the first exit; no real logits are close to it


class Exits(BaseLayer):
    """One linear head for each layer but the last, which reads the mean of that layer's states."""

    def __init__(self, config: AlbertConfig, outputs: int) -> None:
        super().__init__(config, name="exits")
        self.count = config.num_hidden_layers * config.inner_group_num - 1
        self.kernel = self.new("kernel", (self.count, outputs, config.hidden_size), "zeros")
        self.bias = self.new("bias", (self.count, outputs), "zeros")

    def logits(self, number: Tensor | int, means: Tensor) -> Tensor:
        """Returns the logits of exit `number`, from [batch, H] to [batch, outputs].

        It avoids matmul and gather, because a converter would quantize their weights.
        """
        if isinstance(number, int):
            kernel, bias = self.kernel[number], self.bias[number]
        else:
            chosen = ops.reshape(as_float(ops.equal(ops.arange(self.count, dtype="int32"), number)), (-1, 1))
            kernel, bias = ops.sum(ops.expand_dims(chosen, -1) * self.kernel, 0), ops.sum(chosen * self.bias, 0)
        return ops.sum(ops.expand_dims(means, 1) * kernel, axis=-1) + bias


class Progress(NamedTuple):
    """The state of a batch on its way through the layers."""

    x: Tensor  # [tokens, H]
    mask: Tensor  # [batch, length], in float32
    latest: Tensor  # [batch, outputs]: the logits of the last exit that was passed
    answer: Tensor  # [batch, outputs]: the logits of the exit that was taken, or 0 until one is taken
    is_open: Tensor  # [batch, 1]: 1 until an exit is taken, and then 0


def layer_means(backbone: AlbertBackbone, x: Tensor, mask: Tensor) -> Tensor:
    """Returns the mean of each text's states in float32, [batch, H]. `x` has the flat states."""
    return pool_states(as_float(backbone.as_batch(x, mask)), mask, "mean")


def through_exits(backbone: AlbertBackbone, exits: Exits, inputs: Inputs, is_sure: Function) -> Progress:
    """Runs every layer but the last, and records the first exit that each text takes.

    `is_sure` takes the logits of an exit and of the exit before it, and returns [batch, 1].
    """

    def step(number: Tensor | int, now: Progress) -> Progress:
        bias = backbone.embeddings.attention_bias(padding_bias(now.mask))
        x = backbone.run_layer(number if isinstance(number, int) else 0, now.x, now.x, bias, None)
        logits = exits.logits(number, layer_means(backbone, x, now.mask))
        taken = now.is_open * as_float(is_sure(logits, now.latest))
        return Progress(x, now.mask, logits, now.answer + taken * logits, now.is_open - taken)

    mask = as_float(inputs["mask"])
    is_open = ops.maximum(mask[:, :1], 1.0)
    zeros = ops.repeat(is_open - 1.0, exits.bias.shape[1], axis=1)
    return backbone.until_answered(step, Progress(backbone.embed(inputs, None), mask, zeros + FAR, zeros, is_open))
