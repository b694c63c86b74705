"""Each label's name as one more training row, which is worth most where a label has few rows."""

import re

from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example

_PARTS = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


def name_rows(task: Task) -> list[Example]:
    """None unless there are several topics, and most of their names are words."""
    if not task.labels_one_text or len(task.card.labels) < 3:
        return []
    names = {label: " ".join(filter(None, _PARTS.split(label))) for label in task.card.labels}
    words = {label: name for label, name in names.items() if len(name) > 2 and name.replace(" ", "").isalpha()}
    if 2 * len(words) <= len(names):
        return []
    return [Example(name, target=label, where=f"the label {label!r}") for label, name in words.items()]
