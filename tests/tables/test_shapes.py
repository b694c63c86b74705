"""Whether lines of text are a table, tagged words or plain texts."""

import openpyxl
import pytest

from albert_tf.schema.card import Card
from albert_tf.tables.columns import Columns
from albert_tf.tasks import TASKS
from tests.checks import read_file, written

TEXTS = ["Ines flew to Porto", "Omar stayed home"]
SENTENCES = [
    zip(text.split(), tags.split(), strict=True)
    for text, tags in zip(TEXTS, ["B-PER O O B-LOC", "B-PER O O"], strict=True)
]
WORDS = [(number, word, tag) for number, sentence in enumerate(SENTENCES, 1) for word, tag in sentence]
HEADER = ("sentence_id", "word", "tag", "intent")


def conll():
    def lines(wanted):
        return "".join(f"{word} {tag}\n" for number, word, tag in WORDS if number == wanted)

    return "\n".join(f"# intent = tell\n{lines(number)}" for number in (1, 2))


def word_table():
    return "\n".join(";".join(map(str, row)) for row in [HEADER, *((*row, "tell") for row in WORDS)])


def inputs(task, path):
    return [example.text for example in TASKS[task](None, Card()).reader.read_inputs(path, Columns())]


@pytest.mark.parametrize("task", ["tag", "intent"])
@pytest.mark.parametrize("form", [conll, word_table])
def test_tagged_words_are_the_same_sentences_to_train_on_and_to_predict(tmp_path, task, form):
    path = written(tmp_path / "a.txt", form())
    assert inputs(task, path) == [example.text for example in read_file(path, task)] == TEXTS


@pytest.mark.parametrize("task", ["tag", "intent"])
def test_so_are_those_of_a_workbook(tmp_path, task):
    book = openpyxl.Workbook()
    for row in [HEADER, *((*row, "tell") for row in WORDS)]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert inputs(task, path) == [example.text for example in read_file(path, task)] == TEXTS


@pytest.mark.parametrize("task", ["classify", "tag", "intent"])
@pytest.mark.parametrize("content", ["{}\n{}\n", "id,text\n1,{}\n2,{}\n", "text\tlabel\n{}\ta\n{}\tb\n"])
def test_plain_lines_and_tables_give_every_task_the_same_texts(tmp_path, task, content):
    assert inputs(task, written(tmp_path / "a.txt", content.format(*TEXTS))) == TEXTS
