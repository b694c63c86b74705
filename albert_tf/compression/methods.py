"""The two ways to a student: from one shared block, and from a stack of unshared layers."""

import dataclasses
import math
from abc import ABC, abstractmethod

from albert_tf.compression.pruning import narrowed
from albert_tf.compression.realigning import refit_head
from albert_tf.compression.teacher import TeacherBatches
from albert_tf.core.errors import AlbertError
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.modeling.objectives import Distillation, LayerDistillation, Objective
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.base import Task

LAYER_EXPONENT = 0.45  # of the speed-up, won by running a shared block less often; width wins the rest
WHOLE_VOCABULARY_UNTIL = 5  # beyond this speed-up the vocabulary would be most of the file, so it shrinks too
FEWEST_LAYERS = 3  # of a stack; past that, they get narrower
WORDS_PER_BLOCK_WEIGHT = 0.9  # in a stack, the words get nearly as many weights as the layers
STATE_WEIGHT = 10  # of the unexplained share of the teacher's states, beside the answers' divergence


class Method(ABC):
    def __init__(self, source: ModelFolder, task: Task, speedup: float, pooling: str | None) -> None:
        self.config, self.speedup, self.pooling = source.config, speedup, source.card.head_pooling
        if self.chooses_pooling(task):
            self.pooling = pooling or "mean"
        elif pooling:
            raise AlbertError("--pooling is for a model with unshared layers, whose head reads a whole text")

    def chooses_pooling(self, task: Task) -> bool:
        return False

    @abstractmethod
    def vocab_size(self) -> int: ...

    @abstractmethod
    def shape(self, reads_all: bool) -> AlbertConfig:
        """The student's. `reads_all` is whether the teacher's head reads every token's state."""

    @abstractmethod
    def objective(self, student: TaskModel, teacher: TaskModel, batches: TeacherBatches) -> Objective: ...


class SharedBlock(Method):
    """Runs a narrower block less often. Its states stay like the teacher's, so it matches them."""

    def vocab_size(self) -> int:
        return round(self.config.vocab_size * min(WHOLE_VOCABULARY_UNTIL / self.speedup, 1))

    def shape(self, reads_all: bool) -> AlbertConfig:
        layers = self.config.num_hidden_layers
        return narrowed(
            self.config, max(round(layers / self.speedup**LAYER_EXPONENT), min(layers, 2)), self.speedup, reads_all
        )

    def objective(self, student: TaskModel, teacher: TaskModel, batches: TeacherBatches) -> Objective:
        return Distillation(student, teacher)


class Stack(Method):
    """Keeps the first layers, and fits a map from their states to the teacher's."""

    def chooses_pooling(self, task: Task) -> bool:
        """[CLS] gathers a text mostly in the last layers, so a student that has lost them reads the mean."""
        return task.has_head and "pooling" in task.options

    def vocab_size(self) -> int:
        counts = self.shape(reads_all=True).parameter_counts()
        weights = WORDS_PER_BLOCK_WEIGHT * (counts["attention"] + counts["feed_forward"])
        return min(round(weights / self.config.embedding_size), self.config.vocab_size)

    def shape(self, reads_all: bool) -> AlbertConfig:
        layers = self.config.num_hidden_layers
        shape = narrowed(
            self.config, max(math.ceil(layers / self.speedup), min(layers, FEWEST_LAYERS)), self.speedup, True
        )
        # A student has little to spare, and soft answers regularize it.
        return dataclasses.replace(shape, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)

    def objective(self, student: TaskModel, teacher: TaskModel, batches: TeacherBatches) -> Objective:
        student.backbone.embeddings.words.trainable = False  # or the user's words would part from the others
        if student.first_head_layer() is None:
            return LayerDistillation(student, teacher)
        return LayerDistillation(student, teacher, STATE_WEIGHT / refit_head(student, teacher, batches))


def method_for(source: ModelFolder) -> type[Method]:
    if not (source.config.has_one_block or source.config.has_block_for_each_layer):
        raise AlbertError(f"{source.name}: compress takes a model whose layers share all of their weights, or none")
    return SharedBlock if source.config.has_one_block else Stack
