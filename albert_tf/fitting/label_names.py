"""Turns each label's name into a training example. This helps most when a label has few examples."""

from albert_tf.tasks.base import Task
from albert_tf.tasks.features import Example
from albert_tf.tasks.labels.label_spellings import in_words

# A label with fewer examples than this also gets its name inside sentences, which are more like real texts.
FEW = 2
SENTENCES = ("about {}", "I have a question about {}.", "can you help me with {}?", "my {}")


def name_rows(task: Task, rows: list[Example], in_sentences: bool = False) -> list[Example]:
    """Returns training examples that are made from the label names. Only names that are words are used.

    A label with few examples gets its name, alone and inside sentences. With `in_sentences`, every label does. Any
    other label gets its name alone, but only if there are three or more labels and most of their names are words. So
    two labels, such as yes and no, get their names only if they have few examples.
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
