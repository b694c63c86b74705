"""Each label's name as a training row, which is worth most where a label has few rows."""

from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import in_words

FEW = 2  # rows; a label with fewer also gets its name in sentences, since real texts are more like those
SENTENCES = ("about {}", "I have a question about {}.", "can you help me with {}?", "my {}")


def name_rows(task: Task, rows: list[Example], in_sentences: bool = False) -> list[Example]:
    """Returns none unless most names are words. Two labels, such as yes and no, get theirs only if rows are few.

    With `in_sentences`, every label counts as having few rows.
    """
    names, counts = in_words(task.card.labels), task.scorer.label_counts(rows) if task.labels_one_text else None
    if counts is None:
        return []
    are_topics, found = len(task.card.labels) >= 3 and 2 * len(names) > len(task.card.labels), []
    for label, name in names.items():
        has_few = in_sentences or counts[label] < FEW
        forms = ("{}", *SENTENCES) if has_few else ("{}",) if are_topics else ()
        found += [Example(form.format(name), target=label, where=f"the label {label!r}") for form in forms]
    return found
