"""The base classes of the task models."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.core.errors import AlbertError
from albert_tf.modeling.backbone import SAVED_STATE, AlbertBackbone, Inputs
from albert_tf.modeling.exits import Exits, Progress, layer_means, through_exits
from albert_tf.modeling.fused_adamw import FusedAdamW
from albert_tf.modeling.keras_model import TextModel, is_text, whole_inputs
from albert_tf.modeling.layers import Linear, Tensor, Tensors, as_config, dropout
from albert_tf.modeling.pooling import pool_states, unit_length
from albert_tf.schema.card import Card
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import EXITS
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import IGNORED
from albert_tf.text.tokenizer import SpecialIds

HEADS: dict[str, type["TaskModel"]] = {}  # by task; the package fills it in
serializable = keras.saving.register_keras_serializable("albert_tf")


class TaskModel(TextModel):
    """The backbone with a head. Calling it gives logits, and `serve` gives the named tensors that exports return."""

    compares_rows = False  # whether a row's loss depends on the other rows of its batch
    reads_one_state = False  # whether its head reads one state for the whole text, and not one for each token

    def __init__(
        self,
        config: AlbertConfig | dict[str, Any],
        card: Card | dict[str, Any],
        backbone: AlbertBackbone | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.config = as_config(config)
        self.card = card if isinstance(card, Card) else Card.from_json(card, "the Keras file")
        self.backbone = backbone or AlbertBackbone(self.config, name="backbone", dtype=self.dtype_policy)
        self.backbone.window = self.card.window
        self.add_head()
        self.built = True

    def add_head(self) -> None:
        """Creates the head's layers."""

    def head_positions(self) -> int | None:
        """Returns how many leading positions the head reads, or None if it reads them all."""
        return None

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Any:
        """Computes the logits from the final states, [batch, positions, H]."""
        raise NotImplementedError

    def first_head_layer(self) -> Linear | None:
        """Returns the layer of the head that reads the states, or None if there is no such layer."""
        return getattr(self, "classifier", None)

    def first_head_layers(self) -> list[Linear]:
        """Returns the first layer of each head, since a model may have several heads."""
        return [layer] if (layer := self.first_head_layer()) else []

    def head_inputs(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """Returns the states that the head's first layer reads, as [batch, positions, H]."""
        return hidden

    def head_input_weights(self, mask: Tensor) -> Tensor:
        """Returns a mask [batch, positions] for `head_inputs`, which is 0 for padding."""
        return mask

    def call(self, inputs: Any, training: bool = False) -> Any:
        if self.card.pair and is_text(inputs):
            raise AlbertError(
                "this model reads pairs; give it what albert_tf.TextEncoder makes of two batches of strings"
            )
        inputs = whole_inputs(inputs, self.backbone.vocabulary, self.card.length)
        return self.forward(inputs, self.backbone.dropout_seed(training))

    def compile(self, optimizer: Any = "auto", loss: Any = "auto", *args: Any, **kwargs: Any) -> None:
        """Compiles the model. The defaults are the task's loss, and AdamW at a rate that suits the encoder."""
        if isinstance(optimizer, str) and optimizer == "auto":
            optimizer = FusedAdamW(self.config.finetuning_rate, 0.01, epsilon=1e-6, global_clipnorm=1.0)
            optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
            kwargs.setdefault("jit_compile", False)  # XLA would compile again for each length of a batch
        if isinstance(loss, str) and loss == "auto":
            loss = self.keras_loss()
            kwargs.setdefault("metrics", self.keras_metrics() if len(args) < 2 else None)
        super().compile(optimizer, loss, *args, **kwargs)

    def keras_loss(self) -> Any:
        """Returns the loss that `compile` uses by default."""
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=IGNORED)

    def keras_metrics(self) -> Any:
        return None

    def connect_layers(self) -> None:
        states = self.backbone.output["sequence"]
        for layer in self.layers:
            if isinstance(layer, Linear) and not layer._inbound_nodes:
                layer(states if self.is_for_tokens(layer) else states[:, 0])

    def is_for_tokens(self, layer: Linear) -> bool:
        """Returns whether this layer of the head has an output for each token."""
        return layer is self.first_head_layer()

    def with_backbone(self, backbone: AlbertBackbone, card: Card | None = None) -> "TaskModel":
        """Returns a model with the same kind of head, whose weights are still to be set."""
        return type(self)(backbone.config, card or self.card, backbone)

    def served_weights(self) -> list[Any]:
        return self.weights

    def forward(self, inputs: Inputs, seed: Tensor | None) -> Any:
        return self.head(self.backbone.encode(inputs, seed, self.head_positions()), inputs, seed)

    def encode_with_means(self, inputs: Inputs, seed: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """Returns the final states that the head reads, and the mean state that each early exit reads, if any."""
        if self.card.exit_threshold is None:
            return self.backbone.encode(inputs, seed, self.head_positions()), []
        states: list[Tensor] = []
        hidden = self.backbone.encode_at_once(inputs, seed, self.head_positions(), states.append)
        return hidden, [layer_means(self.backbone, x, inputs["mask"]) for x in states]

    def exit_logits(self, means: list[Tensor]) -> list[Tensor]:
        return [self.in_units(self.exits.logits(number, mean)) for number, mean in enumerate(means)]

    def in_units(self, logits: Tensor) -> Tensor:
        """Rescales the logits, for a head that learns its outputs on a different scale from the one it returns."""
        return logits

    def dropped(self, x: Tensor, seed: Tensor | None) -> Tensor:
        return dropout(x, self.config.classifier_dropout_prob, seed, 1)

    def for_each_token(self, layer: Linear, hidden: Tensor) -> Tensor:
        """Applies `layer` to each token in one plain matmul, from [batch, length, H] to [batch, length, outputs]."""
        inputs, outputs = layer.kernel.shape
        return ops.reshape(layer(self.backbone.as_rows(hidden, inputs)), (ops.shape(hidden)[0], -1, outputs))

    # Outputs

    def name_outputs(self, logits: Any) -> Tensors:
        raise NotImplementedError

    def answer(self, inputs: Inputs) -> Tensors:
        """Returns the named outputs of the model's own task."""
        if not self.card.embedding:
            return self.name_outputs(self.forward(inputs, None))
        hidden = self.backbone.encode(inputs)
        return self.name_outputs(self.head(hidden, inputs, None)) | {"embedding": self.embed(hidden, inputs["mask"])}

    def served(self, special: SpecialIds) -> dict[str, Callable[[Inputs], Tensors]]:
        """Returns, for each task that the model can serve, the function that computes its outputs."""
        return {
            "embed": lambda inputs: {"embedding": self.embed(self.backbone.encode(inputs), inputs["mask"])},
            "embed-tokens": lambda inputs: {"hidden": self.backbone.encode(inputs)},
            self.card.task: self.answer,
        }

    def serve(self, inputs: Inputs, task: Task) -> Tensors:
        return self.served(task.tokenizer.special)[task.name](inputs)

    def embed(self, hidden: Tensor, mask: Tensor) -> Tensor:
        vectors = pool_states(hidden, mask, self.card.pooling)
        return unit_length(vectors) if self.card.normalize else vectors

    # Losses. A batch has inputs of [samples, rows, length], and the logits are those of all its rows.

    def task_loss(self, logits: Tensor, batch: Tensors, smoothing: float = 0.0) -> Tensor:
        raise NotImplementedError

    def classifier_logits(self, inputs: Inputs) -> Tensor:
        """Returns the logits of the layer `classifier`, which is the layer that calibration adjusts."""
        return self.forward(inputs, None)

    def classifier_loss(self, logits: Tensor, batch: Tensors) -> Tensor:
        return self.task_loss(logits, batch)

    def task_weights(self, batch: Tensors) -> Tensor:
        """Returns the weight of each element of `task_loss`."""
        return batch["weight"]

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        raise NotImplementedError

    def distillation_weights(self, batch: Tensors) -> Tensor:
        return batch["weight"]

    # Storage

    def stored_parts(self) -> dict[str, Any]:
        """Returns the head's layers and bare weights, under transformers' names."""
        return {}

    def needs_pooler(self) -> bool:
        return False

    def to_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Converts the weights for saving, for a head whose weights transformers keeps in another form."""
        return tensors

    def from_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return tensors

    def get_config(self) -> dict[str, Any]:
        own = {"config": dataclasses.asdict(self.config), "card": self.card.to_json()}
        return {**own, "name": self.name, "dtype": self.dtype_policy.name, **self.backbone.saved_state(self)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TaskModel":
        """Rebuilds a model from a `.keras` file.

        The card decides the class, because older files name one class for several tasks.
        """
        model = HEADS[config["card"]["task"]](
            **{name: value for name, value in config.items() if name not in SAVED_STATE}
        )
        model.backbone.restore_state(model, config)
        return model


class PooledModel(TaskModel):
    """Returns [batch, outputs] logits, from the state of [CLS] or the mean of the states."""

    reads_one_state = True

    def add_head(self) -> None:
        self.classifier = Linear(self.config, self.config.hidden_size, len(self.card.labels) or 1, "classifier")
        if self.card.exit_threshold is not None:
            self.exits = Exits(self.config, len(self.card.labels) or 1)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Removes the early exits and the off-topic gate, and then compiles the model.

        Both were fitted to the current states. Training changes the states, so they would answer wrongly afterwards.
        """
        for name in ("exits", "topic_gate"):
            if hasattr(self, name):
                delattr(self, name)
        self.card = self.card.for_training()
        super().compile(*args, **kwargs)

    def forward(self, inputs: Inputs, seed: Tensor | None) -> Any:
        if self.card.exit_threshold is None or seed is not None:
            return super().forward(inputs, seed)
        return self.with_exits(inputs)[0]

    def with_exits(self, inputs: Inputs) -> tuple[Tensor, Progress, Tensor]:
        """Returns the logits, the batch's `Progress`, and its final states.

        The final states mean nothing for a text that took an exit.
        """

        def is_sure(logits: Tensor, before: Tensor) -> Tensor:
            return self.certainty(self.in_units(logits), self.in_units(before)) >= self.card.exit_threshold

        now = through_exits(self.backbone, self.exits, inputs, is_sure)
        hidden = self.backbone.last_layer(now.x, now.mask, None, self.head_positions())
        last = self.head(hidden, {"mask": now.mask}, None)
        return now.is_open * last + (1.0 - now.is_open) * self.in_units(now.answer), now, hidden

    def certainty(self, logits: Tensor, before: Tensor) -> Tensor:
        """Returns how confident an early exit is of its logits, from 0 to 1, as [..., 1].

        `before` has the logits of the previous exit.
        """
        raise NotImplementedError

    def head_positions(self) -> int | None:
        return 1 if self.card.head_pooling == "cls" and not self.card.embedding else None

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Tensor:
        states = pool_states(hidden, inputs["mask"], self.card.head_pooling)  # [batch, H]
        return self.in_units(self.classifier(self.dropped(self.backbone.through_pooler(states), seed)))

    def first_head_layer(self) -> Linear:
        return self.backbone.pooler

    def head_inputs(self, hidden: Tensor, mask: Tensor) -> Tensor:
        return ops.expand_dims(pool_states(hidden, mask, self.card.head_pooling), 1)

    def head_input_weights(self, mask: Tensor) -> Tensor:
        return mask[:, :1]

    def stored_parts(self) -> dict[str, Any]:
        if self.card.exit_threshold is None:
            return {"classifier": self.classifier}
        return {"classifier": self.classifier, f"{EXITS}.weight": self.exits.kernel, f"{EXITS}.bias": self.exits.bias}

    def needs_pooler(self) -> bool:
        return True
