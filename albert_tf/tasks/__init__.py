"""One definition of each task, shared by Keras, TFLite and ONNX."""

from albert_tf.tasks.answer import Answer
from albert_tf.tasks.base import Task
from albert_tf.tasks.choose import Choose
from albert_tf.tasks.classify import Classify
from albert_tf.tasks.embed import Embed, EmbedTokens
from albert_tf.tasks.pretrained import FillMask, Order
from albert_tf.tasks.regress import Regress
from albert_tf.tasks.tag import Tag

_TRAINABLE: tuple[type[Task], ...] = (Classify, Regress, Tag, Answer, Choose, Embed)
_PRETRAINED: tuple[type[Task], ...] = (EmbedTokens, FillMask, Order)
TASKS = {task.name: task for task in _TRAINABLE + _PRETRAINED}
FINETUNING_TASKS = tuple(task.name for task in _TRAINABLE)
