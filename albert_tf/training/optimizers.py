"""ALBERT's LAMB and AdamW, Muon, and the learning-rate schedule. Keras's own LAMB is a different algorithm."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from albert_tf.modeling.layers import Tensor

BETA_1, BETA_2, EPSILON, WEIGHT_DECAY = 0.9, 0.999, 1e-6, 0.01
# MUON_STEP is the root mean square of an update, divided by the learning rate.
MUON_MOMENTUM, MUON_STEP = 0.95, 0.3
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.775, 2.0315), 5  # the polynomial of Jordan and others (2024)


class WarmupDecay(keras.optimizers.schedules.LearningRateSchedule):
    """Rises linearly to `peak` over `warmup` steps, then falls linearly to 0 after `steps`."""

    def __init__(self, peak: float, warmup: int, steps: int) -> None:
        self.peak, self.warmup, self.steps = peak, warmup, steps

    def __call__(self, step: Tensor) -> Tensor:
        step = ops.cast(step, "float32")
        rising = (step + 1) / max(self.warmup, 1)
        return self.peak * ops.minimum(rising, ops.minimum((self.steps - step) / max(self.steps - self.warmup, 1), 1.0))

    def get_config(self) -> dict[str, Any]:
        return {"peak": self.peak, "warmup": self.warmup, "steps": self.steps}


def orthogonalised(matrix: Tensor, dtype: str = "float32") -> Tensor:
    """Returns the matrix with each of its singular values brought close to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(orthogonalised(ops.transpose(matrix), dtype))
    a, b, c = NEWTON_SCHULZ
    x = ops.cast(matrix * ops.rsqrt(ops.sum(ops.square(matrix)) + 1e-20), dtype)
    for _ in range(ITERATIONS):
        gram = ops.matmul(x, ops.transpose(x))
        x = a * x + ops.matmul(b * gram + c * ops.matmul(gram, gram), x)
    return ops.cast(x, "float32")


class AlbertOptimizer(keras.optimizers.Optimizer):
    """Adam with decoupled weight decay. With `lamb`, each matrix's update is scaled to the norm of that matrix.

    Biases and layer norms get neither the decay nor that scaling. LAMB has no bias correction, as in ALBERT's released
    code. AdamW has bias correction, because short fine-tuning runs often diverge in their first steps without it.

    The matrices in `muon` are updated by Muon, which orthogonalises their momentum in `muon_dtype`.
    """

    def __init__(
        self, learning_rate: Any, lamb: bool = False, muon: Sequence[Any] = (), muon_dtype: str = "float32"
    ) -> None:
        super().__init__(learning_rate=learning_rate)
        self.lamb, self.muon_dtype = lamb, muon_dtype
        self.muon_keys = frozenset(map(self._var_key, muon))
        self.skips_nan = False  # whether a gradient of NaN leaves the weight and its moments as they were

    def build(self, variables: list[Any]) -> None:
        if not self.built:
            super().build(variables)
            self.means, self.squares = self.add_optimizer_variables(variables, ["mean", "square"])

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        index = self._get_variable_index(variable)
        rule = self._muon_update if self._var_key(variable) in self.muon_keys else self._adam_update
        update = rule(gradient, index)
        if len(variable.shape) > 1:
            update = update + WEIGHT_DECAY * ops.convert_to_tensor(variable)
            if self.lamb:
                size, step = (ops.sqrt(ops.sum(ops.square(x))) for x in (variable, update))
                update = update * ops.where(size * step > 0, size / ops.maximum(step, 1e-30), 1.0)
        self.assign_sub(variable, self._unless_skipped(learning_rate * update, 0.0, gradient))

    def _muon_update(self, gradient: Tensor, index: int) -> Tensor:
        momentum = MUON_MOMENTUM * self.means[index] + gradient
        self._assign(self.means[index], momentum, gradient)
        direction = orthogonalised(gradient + MUON_MOMENTUM * momentum, self.muon_dtype)
        return MUON_STEP * max(gradient.shape) ** 0.5 * direction

    def _adam_update(self, gradient: Tensor, index: int) -> Tensor:
        mean = BETA_1 * self.means[index] + (1 - BETA_1) * gradient
        square = BETA_2 * self.squares[index] + (1 - BETA_2) * ops.square(gradient)
        self._assign(self.means[index], mean, gradient)
        self._assign(self.squares[index], square, gradient)
        if not self.lamb:
            count = ops.cast(self.iterations + 1, "float32")
            mean, square = mean / (1 - BETA_1**count), square / (1 - BETA_2**count)
        return mean / (ops.sqrt(square) + EPSILON)

    def _assign(self, moment: Any, value: Tensor, gradient: Tensor) -> None:
        self.assign(moment, self._unless_skipped(value, moment, gradient))

    def _unless_skipped(self, value: Tensor, otherwise: Any, gradient: Tensor) -> Tensor:
        return ops.where(ops.isnan(gradient), otherwise, value) if self.skips_nan else value

    def _all_reduce_sum_gradients(self, grads_and_vars: Any) -> Any:
        return grads_and_vars  # the training step has summed them, to clip by the global norm
