"""The ways to a student: pruning one shared block, pruning a stack of unshared layers, and teaching `mini`."""

import dataclasses
import math
from abc import ABC, abstractmethod

from albert_tf.compression.pruning import narrowed
from albert_tf.compression.state_map import add_state_map, fold_into_head
from albert_tf.compression.teacher import TeacherBatches
from albert_tf.core.errors import AlbertError
from albert_tf.modeling.heads.base import TaskModel
from albert_tf.options.training import PRUNED
from albert_tf.schema.config import AlbertConfig
from albert_tf.storage.folder import ModelFolder
from albert_tf.storage.hub import MINI
from albert_tf.tasks.base import Task

LAYER_EXPONENT = 0.45  # of the speed-up, won by running a shared block less often; width wins the rest
WHOLE_VOCABULARY_UNTIL = 5  # beyond this speed-up the vocabulary would be most of the file, so it shrinks too
FEWEST_LAYERS, FEWEST_OF_MINI = 3, 2  # of a stack, and of mini; past that, they get narrower
WORDS_PER_BLOCK_WEIGHT = 0.9  # in a stack, the words get nearly as many weights as the layers
SAME_STATES, STACK_STATES, MINI_STATES = 2.0, 10.0, 3.0  # weights of the loss for states, beside that for answers


class Method(ABC):
    """`speedup` is how many times less arithmetic the student has than the teacher, which is `source`."""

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
        """Returns the student's. `reads_all` is whether the teacher's head reads every token's state."""

    @abstractmethod
    def match_states(self, student: TaskModel, batches: TeacherBatches) -> float:
        """Readies the student to learn the teacher's states, and returns the weight of that loss."""


class SharedBlock(Method):
    """Runs a narrower block less often. Its states stay like the teacher's, so they need no map."""

    def vocab_size(self) -> int:
        return round(self.config.vocab_size * min(WHOLE_VOCABULARY_UNTIL / self.speedup, 1))

    def shape(self, reads_all: bool) -> AlbertConfig:
        layers = self.config.num_hidden_layers
        return narrowed(
            self.config, max(round(layers / self.speedup**LAYER_EXPONENT), min(layers, 2)), self.speedup, reads_all
        )

    def match_states(self, student: TaskModel, batches: TeacherBatches) -> float:
        return SAME_STATES


class Stack(Method):
    """Keeps the first layers, and the teacher's head, which reads them through a map."""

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

    def match_states(self, student: TaskModel, batches: TeacherBatches) -> float:
        student.backbone.embeddings.words.trainable = False  # or the user's words would part from the others
        if student.first_head_layer() is None:
            return 0.0
        scale = add_state_map(student, batches)
        fold_into_head(student)
        return STACK_STATES * scale


class Mini(Method):
    """Starts from the small ALBERT in the package. It was pre-trained so that any of its layers can be the last."""

    def chooses_pooling(self, task: Task) -> bool:
        return True

    def vocab_size(self) -> int:
        return AlbertConfig.preset(MINI).vocab_size

    def shape(self, reads_all: bool) -> AlbertConfig:
        mini, left = AlbertConfig.preset(MINI), max(self.speedup / times_mini(self.config), 1)
        return narrowed(mini, max(int(mini.num_hidden_layers / left + 1e-6), FEWEST_OF_MINI), left - 1e-6, True)

    def match_states(self, student: TaskModel, batches: TeacherBatches) -> float:
        return MINI_STATES * add_state_map(student, batches)


def times_mini(config: AlbertConfig) -> float:
    """Returns how many times the arithmetic of `mini` a model has."""
    return config.flops_per_token(0) / AlbertConfig.preset(MINI).flops_per_token(0)


def method_for(source: ModelFolder, student: str = PRUNED) -> type[Method]:
    if student == MINI:
        return Mini
    if not (source.config.has_one_block or source.config.has_block_for_each_layer):
        raise AlbertError(f"{source.name}: compress takes a model whose layers share all of their weights, or none")
    return SharedBlock if source.config.has_one_block else Stack
