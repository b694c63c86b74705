import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import albert_tf
from albert_tf.runtime.predictor import CHUNK
from tests import toy


def test_threads_that_share_a_tflite_predictor_get_their_own_answers(exported):
    predictor, texts = albert_tf.load(exported("classify", "tflite", "int8")), toy.raw_sentences() * 5
    alone = list(map(predictor.predict, texts))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(predictor.predict, texts)) == alone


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
    (tmp_path / "in.txt").write_bytes("\ufeffa great, great film\r\n\r\na dull film\r\n".encode())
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


def test_a_row_with_an_empty_text_is_pointed_out(trained, tmp_path, capsys):
    (tmp_path / "a.csv").write_text("sentence1,sentence2,score\na,b,1\nc,d,2\nTotal,,3\n")
    albert_tf.load(trained("regress")).evaluate(tmp_path / "a.csv")
    assert "a.csv:4: a text is empty, as in 1 of 3 rows" in capsys.readouterr().err
