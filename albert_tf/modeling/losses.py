"""The arithmetic that the heads' losses share."""

from keras import ops

from albert_tf.modeling.layers import Tensor

TEMPERATURE = 2.0  # softens the logits in distillation


def cross_entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
    loss = ops.sparse_categorical_crossentropy(labels, logits, from_logits=True)
    if smoothing:
        return (1 - smoothing) * loss - smoothing * ops.mean(ops.log_softmax(logits), axis=-1)
    return loss


def as_float(x: Tensor) -> Tensor:
    return ops.cast(x, "float32")


def divergence(student: Tensor, teacher: Tensor) -> Tensor:
    """Returns the Kullback-Leibler divergence between the two models' softmaxes at `TEMPERATURE`."""
    student, teacher = ops.log_softmax(student / TEMPERATURE), ops.log_softmax(teacher / TEMPERATURE)
    return TEMPERATURE**2 * ops.sum(ops.exp(teacher) * (teacher - student), axis=-1)
