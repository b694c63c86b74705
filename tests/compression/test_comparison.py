import pytest

from albert_tf.compression.comparison import changed_copies
from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks import TASKS
from tests import toy


@pytest.mark.parametrize("name", ["tag", "answer"])
def test_changed_copies_keep_what_their_targets_point_at(tmp_path, name):
    task = TASKS[name](None, Card(name))
    examples = list(task.reader.read(toy.write_task(name, tmp_path, 50), Columns()))

    def pointed_at(example):
        sides = zip((example.text, example.text_b), task.target_spans(example), strict=True)
        return [text[start:end] for text, spans in sides for start, end in spans]

    expected = {example.where: pointed_at(example) for example in examples}
    assert any(expected.values())
    assert all(pointed_at(copy) == expected[copy.where] for copy in changed_copies(task, examples, 0))
