"""The output layers of a tuned model, fitted again on its frozen encoder."""

import functools

import numpy as np

from albert_tf.finetuning.defaults import REFIT_COPIES
from albert_tf.finetuning.label_names import name_rows
from albert_tf.finetuning.plan import FinetunePlan
from albert_tf.finetuning.probe import FrozenEncoder, Probe
from albert_tf.finetuning.swaps import with_swapped_values
from albert_tf.finetuning.teacher import COPIES_FOR_HEAD, Unlabelled, mixed_copies, taught_head
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example


class LastHeads:
    """Each text is read once, however often the heads are fitted."""

    def __init__(
        self,
        model: TaskModel,
        task: Task,
        plan: FinetunePlan,
        trained: list[Example],
        teacher: FrozenEncoder | None,
        unlabelled: Unlabelled,
        balanced: bool,
    ) -> None:
        self.teacher, self.unlabelled = teacher, unlabelled
        self.task, self.plan, self.trained, self.balanced = task, plan, trained, balanced
        self.names = name_rows(task) if plan.names_as_rows else []
        self.encoder = functools.cache(
            lambda layer: FrozenEncoder(model, "the tuned model", task.head_tasks()[layer], trained, plan.recipe.seed)
        )

    def refit(self, model: TaskModel, examples: list[Example]) -> None:
        for layer in self.task.head_tasks():
            self._fitted(layer, examples).write_into(model, layer)

    def _fitted(self, layer: str, examples: list[Example]) -> Probe:
        encoder, seed = self.encoder(layer), self.plan.recipe.seed + 1
        if self.teacher:
            count = max(COPIES_FOR_HEAD * len(self.trained) - len(self.unlabelled.taught), 0)
            copies = mixed_copies(self.trained + self.names, count, np.random.default_rng(seed))
            return taught_head(self.teacher, encoder, examples + self.names, self.unlabelled, copies)
        if encoder.definition.per_token and self.plan.swapped_copies:
            return encoder.refit(
                with_swapped_values(examples, min(self.plan.swapped_copies, REFIT_COPIES), seed), False
            )
        return encoder.refit(examples + self.names, self.balanced)
