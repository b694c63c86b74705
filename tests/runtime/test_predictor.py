import itertools
import json
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest
from safetensors.numpy import load_file, save_file

import albert_tf
from albert_tf.runtime import progress
from albert_tf.runtime.runner import CHUNK
from albert_tf.storage.trained_rows import TrainedRows
from albert_tf.tasks.features import Example
from tests import toy
from tests.checks import written


@pytest.mark.parametrize("format", ["keras", "tflite", "onnx", "savedmodel"])
def test_threads_that_share_a_predictor_get_their_own_answers(trained, exported, format):
    predictor = albert_tf.load(trained("classify") if format == "keras" else exported("classify", format))
    texts = toy.raw_sentences() * 3
    with ThreadPoolExecutor(8) as pool:  # first, so that they also race to build the graph
        together = list(pool.map(predictor.predict, texts))
    assert together == list(map(predictor.predict, texts))


def test_answers_come_before_the_input_ends(exported):
    taken = itertools.count()
    next(albert_tf.load(exported("classify", "tflite", "int8")).predict_many(f"text {n}" for n in taken))
    assert next(taken) == CHUNK


def test_a_file_is_predicted_in_flat_memory(exported, tmp_path):
    predictor, peaks = albert_tf.load(exported("classify", "tflite", "int8")), []
    for count in (600, 6000):
        (tmp_path / "in.csv").write_text("text,padding\n" + f"a great film,{'x' * 200}\n" * count)
        tracemalloc.start()
        assert sum(1 for _ in predictor.predict_file(tmp_path / "in.csv")) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_a_table_or_a_text_on_each_line_gives_the_same_answers(cli, trained, tmp_path):
    (tmp_path / "in.txt").write_bytes("\ufeffa great, great film\r\na dull film\r\n\r\n".encode())
    (tmp_path / "in.csv").write_text('id;Text\n1;a great, great film\n2;"a dull film"\n')
    lines, table = (cli("predict", trained("classify"), "--input", tmp_path / name) for name in ("in.txt", "in.csv"))
    assert lines == table and len(lines) == 2


def test_a_report_keeps_the_users_text_as_text(cli, trained, tmp_path):
    (tmp_path / "a.csv").write_text("text,label\n<script>$x^$</script>,pos\n<script>$x^$</script>,neg\n")
    command = ["evaluate", trained("classify"), "--data", tmp_path / "a.csv", "--report", tmp_path / "r.html"]
    cli(*command)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert "add --force" in cli(*command, fails=True)


def test_a_typed_mask_is_a_mask_in_fill_mask_alone(cli, pretrained):
    assert len(cli("predict", pretrained, "[MASK] saw a [MASK]")[0]["masks"]) == 2
    assert 4 not in cli("tokenize", pretrained, "[MASK]")[0]["ids"]
    assert "the limit is 20" in cli("predict", pretrained, "[MASK] " * 21, fails=True)


def test_rows_with_no_text_and_a_row_of_totals_are_not_scored(any_model, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("sentence1,sentence2,score\na,b,1\nc,d,2\n,,4\nTotal,,7\n")
    assert albert_tf.load(any_model("regress")).evaluate(tmp_path / "a.csv")["examples"] == 2
    said = capsys.readouterr().err
    assert "a.csv:4: a text is empty" in said and "a.csv:5: this row of totals" in said


def test_rows_and_dataframes_get_the_answers_and_scores_of_their_file(exported, tmp_path):
    predictor, path = albert_tf.load(exported("classify", "tflite", "int8")), toy.write_task("classify", tmp_path, 30)
    frame = pandas.read_csv(path)
    answers, scores = list(predictor.predict_file(path)), predictor.evaluate(path)
    for rows in (frame, frame.to_dict("records"), frame["text"], iter(frame.to_dict("records"))):
        assert list(predictor.predict_many(rows)) == answers
    for rows in (frame, frame.to_dict("records"), frame.values.tolist(), zip(frame.text, frame.label, strict=True)):
        assert predictor.evaluate(rows) == scores
    assert list(predictor.predict_many(frame.rename(columns={"text": "x"}), columns={"text": "x"})) == answers


@pytest.mark.parametrize(
    "rows, message",
    [
        ([("a", "pos"), ("b", np.nan)], "rows:2: the label is empty"),
        ([("a", "pos"), "b"], "rows:2: a row must be a dict or"),
        ([{"words": "a", "label": "pos"}], "rows:1: no column for the text"),
        ({"text": ["a"], "label": ["pos"]}, "a list of rows or a DataFrame is needed"),
        ([], "there are no examples"),
    ],
)
def test_a_bad_row_is_named(exported, rows, message):
    with pytest.raises(albert_tf.AlbertError, match=message):
        albert_tf.load(exported("classify", "tflite", "int8")).evaluate(rows)


@pytest.mark.parametrize("texts", ["one text", ["a", None], [np.nan]], ids=str)
def test_what_is_not_a_list_of_texts_is_refused(exported, texts):
    with pytest.raises(albert_tf.AlbertError):
        list(albert_tf.load(exported("classify", "tflite", "int8")).predict_many(texts))


def test_tags_answers_and_choices_are_scored_as_rows(trained, any_model, tmp_path):
    words, tags = "Anna saw a great film . Elif went to New Delhi .", "B-PER O O O O O B-PER O O B-LOC I-LOC O"
    scores = albert_tf.load(trained("tag")).evaluate([(words.split(), tags.split())])
    assert [(row["label"], row["f1"], row["count"]) for row in scores["per_label"]] == [("PER", 1, 2), ("LOC", 1, 1)]
    for task, unfold in {
        "choose": lambda text: list(map(json.loads, text.splitlines())),
        "answer": lambda text: [
            {**p["qas"][0], "context": p["context"]} for p in json.loads(text)["data"][0]["paragraphs"]
        ],
    }.items():
        path, predictor = toy.write_task(task, tmp_path, 20), albert_tf.load(any_model(task))
        assert predictor.evaluate(pandas.DataFrame(unfold(path.read_text()))) == predictor.evaluate(path)


def test_evaluate_and_its_report_break_the_score_down_by_label(exported, tmp_path, monkeypatch):
    monkeypatch.setattr("albert_tf.runtime.predictor.rows_of_export", lambda _: TrainedRows())  # so all rows are new
    great, dull = "Anna saw a great film.", "Anna saw a dull film."
    rows = [(great, "pos")] * 5 + [(dull, "neg")] + [(great, "neg")] * 2
    scores = albert_tf.load(exported("classify", "tflite", "int8")).evaluate(rows, report=tmp_path / "r.html")
    assert scores["per_label"] == [
        {"label": "neg", "precision": 1.0, "recall": 1 / 3, "f1": 0.5, "count": 3},
        {"label": "pos", "precision": 5 / 7, "recall": 1.0, "f1": 10 / 12, "count": 5},
    ]
    assert scores["confusions"] == [{"expected": "neg", "predicted": "pos", "count": 2}]
    assert scores["coverage"][0] == {"min_score": 0.0, "answered": 1.0, "accuracy": 0.75}
    page = (tmp_path / "r.html").read_text()
    assert "<td>neg</td><td>1.0</td><td>0.3333</td>" in page and "Commonest confusions" in page and "answered" in page
    assert "classify-int8.tflite on" in page and "on the diagonal" in page and "second text" not in page
    worst = albert_tf.load(exported("classify", "tflite", "int8")).predict(great)["score"]
    assert f"<td>neg</td><td>pos</td><td>{round(worst, 4)}</td>" in page


def test_a_long_evaluation_shows_progress_and_a_short_one_does_not(exported, monkeypatch, capsys):
    predictor, rows = albert_tf.load(exported("classify", "tflite", "int8")), [("a film", "pos")] * 4
    monkeypatch.setattr(progress, "FIRST_LINE_AFTER", float("inf"))
    predictor.evaluate(rows)
    assert "Scoring" not in capsys.readouterr().err
    monkeypatch.setattr(progress, "FIRST_LINE_AFTER", 0)
    predictor.evaluate(rows)
    assert "Scoring: 50%, about" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [(None,), (np.nan,), (b"a",), ("a", 3), ("a", "b", "choices")], ids=str)
def test_what_is_not_a_text_is_refused(exported, arguments):
    with pytest.raises(albert_tf.AlbertError, match="must be a text"):
        albert_tf.load(exported("classify", "tflite", "int8")).predict(*arguments)


@pytest.mark.parametrize(
    "texts, doubt", [(("a", "b"), "read as a pair"), (("Привет, как дела",), "unknown to"), ((" ",), "is empty")]
)
def test_an_answer_that_may_mean_nothing_is_pointed_out_once(exported, capsys, texts, doubt):
    predictor = albert_tf.load(exported("classify", "tflite", "int8"))
    predictor.predict("Anna saw a film.")
    assert "Warning" not in capsys.readouterr().err
    list(predictor.predict_many([texts, texts]))
    assert capsys.readouterr().err.count(doubt) == 1


def test_a_model_of_single_texts_does_not_read_a_files_second_column(exported):
    predictor = albert_tf.load(exported("classify", "tflite", "int8"))
    row = {"text": "Anna saw a great film.", "text_b": "dull dull awful boring"}
    assert list(predictor.predict_many([row])) == [predictor.predict(row["text"])]


def test_weights_that_give_nan_are_an_error(cli, trained, tmp_path):
    weights = shutil.copytree(trained("classify"), tmp_path / "model") / "model.safetensors"
    save_file(load_file(weights) | {"classifier.bias": np.float32([np.nan, 0])}, weights)
    assert "NaN" in cli("predict", weights.parent, "a film", fails=True)


def test_max_examples_is_a_sample_of_the_whole_file(exported, tmp_path):
    predictor = albert_tf.load(exported("classify", "tflite", "int8"))
    path = written(tmp_path / "a.csv", "text,label\n" + "a film,pos\n" * 300 + "a soup,neg\n" * 200)
    counts = {row["label"]: row["count"] for row in predictor.evaluate(path, max_examples=10)["per_label"]}
    assert counts == {"pos": 6, "neg": 4}
    assert predictor.evaluate(path, max_examples=10**30)["examples"] == 500


def test_long_documents_are_not_held_by_the_hundred(exported):
    taken = itertools.count()
    next(albert_tf.load(exported("classify", "tflite", "int8")).predict_many("word " * 20_000 for _ in taken))
    assert next(taken) == 2


def test_scoring_keeps_no_score_for_each_label(exported):
    predictor = albert_tf.load(exported("classify", "tflite", "int8"))
    assert predictor.run_scored([Example("a film", target="pos")])[0].keys() == {"label", "score"}
