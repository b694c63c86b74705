"""One definition of each task, shared by Keras, TFLite and ONNX."""

from albert_tf.schema.card import Card
from albert_tf.tasks.answer import Answer
from albert_tf.tasks.base import Task
from albert_tf.tasks.choose import Choose
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.embed import Embed, EmbedTokens
from albert_tf.tasks.intent import Intent
from albert_tf.tasks.multilabel import Multilabel
from albert_tf.tasks.outputs import Outputs
from albert_tf.tasks.pretrained import FillMask, Order
from albert_tf.tasks.regress import Regress
from albert_tf.tasks.tag import Tag

TRAINABLE: tuple[type[Task], ...] = (Classify, Multilabel, Regress, Tag, Intent, Answer, Choose, Embed)
PRETRAINED: tuple[type[Task], ...] = (EmbedTokens, FillMask, Order)
TASKS: dict[str, type[Task]] = {task.name: task for task in TRAINABLE + PRETRAINED} | {Outputs.name: Outputs}
FINETUNING_TASKS = tuple(task.name for task in TRAINABLE)
REVIEWED_TASKS = tuple(name for name, task in TASKS.items() if task.has_labels and not task.per_token)


def tasks_of(card: Card) -> tuple[str, ...]:
    """Returns the tasks that a model can answer, with its default task first."""
    own = [task.name for task in TASKS.values() if task.is_trained_in(card)]
    for_any_encoder = [task.name for task in TASKS.values() if not task.has_head]
    return tuple(dict.fromkeys(own + for_any_encoder))


def tasks_that_take(option: str) -> str:
    """Returns the names of the tasks that take `option`, joined by commas, for messages and help."""
    return ", ".join(task.name for task in TASKS.values() if option in task.options)
