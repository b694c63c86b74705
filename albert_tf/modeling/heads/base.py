"""What every head defines."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from albert_tf.core.errors import AlbertError
from albert_tf.modeling.backbone import SAVED_STATE, AlbertBackbone, Inputs
from albert_tf.modeling.exits import Exits, Progress, layer_means, through_exits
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
    """Calling it gives logits; `serve` gives the named tensors that exports return."""

    compares_rows = False  # whether a row's loss depends on the others of its batch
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
        """How many leading positions the head looks at; None for all."""
        return None

    def head(self, hidden: Tensor, inputs: Inputs, seed: Tensor | None) -> Any:
        """From final states [batch, positions, H] to logits."""
        raise NotImplementedError

    def first_head_layer(self) -> Linear | None:
        """The one that reads the states, if the head has weights."""
        return getattr(self, "classifier", None)

    def first_head_layers(self) -> list[Linear]:
        """With those of any further head."""
        return [layer] if (layer := self.first_head_layer()) else []

    def head_inputs(self, hidden: Tensor, mask: Tensor) -> Tensor:
        """What that layer reads, as [batch, positions, H]."""
        return hidden

    def head_input_weights(self, mask: Tensor) -> Tensor:
        """[batch, positions]: which of those are real."""
        return mask

    def call(self, inputs: Any, training: bool = False) -> Any:
        if self.card.pair and is_text(inputs):
            raise AlbertError(
                "this model reads pairs; give it what albert_tf.TextEncoder makes of two batches of strings"
            )
        inputs = whole_inputs(inputs, self.backbone.vocabulary, self.card.length)
        return self.forward(inputs, self.backbone.dropout_seed(training))

    def compile(self, optimizer: Any = "auto", loss: Any = "auto", *args: Any, **kwargs: Any) -> None:
        """With no arguments, it takes the task's loss, and AdamW at a rate that suits the encoder."""
        if isinstance(optimizer, str) and optimizer == "auto":
            optimizer = keras.optimizers.AdamW(self.config.finetuning_rate, 0.01, epsilon=1e-6, global_clipnorm=1.0)
            optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
            kwargs.setdefault("jit_compile", False)  # each length of a batch would be compiled anew
        if isinstance(loss, str) and loss == "auto":
            loss = self.keras_loss()
            kwargs.setdefault("metrics", self.keras_metrics() if len(args) < 2 else None)
        super().compile(optimizer, loss, *args, **kwargs)

    def keras_loss(self) -> Any:
        """Returns the loss of `compile` with no arguments."""
        return keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=IGNORED)

    def keras_metrics(self) -> Any:
        return None

    def connect_layers(self) -> None:
        states = self.backbone.output["sequence"]
        for layer in self.layers:
            if isinstance(layer, Linear) and not layer._inbound_nodes:
                layer(states if self.is_for_tokens(layer) else states[:, 0])

    def is_for_tokens(self, layer: Linear) -> bool:
        """Whether that layer of the head has an output for each token."""
        return layer is self.first_head_layer()

    def with_backbone(self, backbone: AlbertBackbone, card: Card | None = None) -> "TaskModel":
        """Returns a model with the same kind of head, whose weights are still to be set."""
        return type(self)(backbone.config, card or self.card, backbone)

    def served_weights(self) -> list[Any]:
        return self.weights

    def forward(self, inputs: Inputs, seed: Tensor | None) -> Any:
        return self.head(self.backbone.encode(inputs, seed, self.head_positions()), inputs, seed)

    def encode_with_means(self, inputs: Inputs, seed: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        """The final states that the head reads, and what each early exit reads, if the model has any."""
        if self.card.exit_threshold is None:
            return self.backbone.encode(inputs, seed, self.head_positions()), []
        states: list[Tensor] = []
        hidden = self.backbone.encode_at_once(inputs, seed, self.head_positions(), states.append)
        return hidden, [layer_means(self.backbone, x, inputs["mask"]) for x in states]

    def exit_logits(self, means: list[Tensor]) -> list[Tensor]:
        return [self.in_units(self.exits.logits(number, mean)) for number, mean in enumerate(means)]

    def in_units(self, logits: Tensor) -> Tensor:
        """For a head that learns its outputs on another scale than it gives them."""
        return logits

    def dropped(self, x: Tensor, seed: Tensor | None) -> Tensor:
        return dropout(x, self.config.classifier_dropout_prob, seed, 1)

    def for_each_token(self, layer: Linear, hidden: Tensor) -> Tensor:
        """[batch, length, H] to [batch, length, outputs], in one plain matmul."""
        inputs, outputs = layer.kernel.shape
        return ops.reshape(layer(self.backbone.as_rows(hidden, inputs)), (ops.shape(hidden)[0], -1, outputs))

    # Outputs

    def name_outputs(self, logits: Any) -> Tensors:
        raise NotImplementedError

    def answer(self, inputs: Inputs) -> Tensors:
        """The outputs of its own task."""
        if not self.card.embedding:
            return self.name_outputs(self.forward(inputs, None))
        hidden = self.backbone.encode(inputs)
        return self.name_outputs(self.head(hidden, inputs, None)) | {"embedding": self.embed(hidden, inputs["mask"])}

    def served(self, special: SpecialIds) -> dict[str, Callable[[Inputs], Tensors]]:
        """For each task that it can answer, what gives the outputs."""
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
        """Those of the layer `classifier`, which is the one that is calibrated."""
        return self.forward(inputs, None)

    def classifier_loss(self, logits: Tensor, batch: Tensors) -> Tensor:
        return self.task_loss(logits, batch)

    def task_weights(self, batch: Tensors) -> Tensor:
        """Of each element of `task_loss`."""
        return batch["weight"]

    def distillation_loss(self, student: Tensor, teacher: Tensor, batch: Tensors) -> Tensor:
        raise NotImplementedError

    def distillation_weights(self, batch: Tensors) -> Tensor:
        return batch["weight"]

    # Storage

    def stored_parts(self) -> dict[str, Any]:
        """The head's layers and bare weights, under transformers' names."""
        return {}

    def needs_pooler(self) -> bool:
        return False

    def to_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """For a head whose weights transformers keeps in another form."""
        return tensors

    def from_stored(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return tensors

    def get_config(self) -> dict[str, Any]:
        own = {"config": dataclasses.asdict(self.config), "card": self.card.to_json()}
        return {**own, "name": self.name, "dtype": self.dtype_policy.name, **self.backbone.saved_state(self)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TaskModel":
        """The card decides the class: in the first `.keras` files, one class stood for several tasks."""
        model = HEADS[config["card"]["task"]](
            **{name: value for name, value in config.items() if name not in SAVED_STATE}
        )
        model.backbone.restore_state(model, config)
        return model


class PooledModel(TaskModel):
    """[batch, outputs] logits, from the state of [CLS] or the mean of the states."""

    reads_one_state = True

    def add_head(self) -> None:
        self.classifier = Linear(self.config, self.config.hidden_size, len(self.card.labels) or 1, "classifier")
        if self.card.exit_threshold is not None:
            self.exits = Exits(self.config, len(self.card.labels) or 1)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Training moves the states, and what was set for the old ones would answer wrongly."""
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
        """Returns the logits, how far the batch got, and its final states, which mean nothing after an exit."""

        def is_sure(logits: Tensor, before: Tensor) -> Tensor:
            return self.certainty(self.in_units(logits), self.in_units(before)) >= self.card.exit_threshold

        now = through_exits(self.backbone, self.exits, inputs, is_sure)
        hidden = self.backbone.last_layer(now.x, now.mask, None, self.head_positions())
        last = self.head(hidden, {"mask": now.mask}, None)
        return now.is_open * last + (1.0 - now.is_open) * self.in_units(now.answer), now, hidden

    def certainty(self, logits: Tensor, before: Tensor) -> Tensor:
        """[..., 1], from 0 to 1: how sure an early exit is of its logits. `before` has those of the exit before it."""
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
