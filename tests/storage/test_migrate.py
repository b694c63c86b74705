"""What release 0.1.0 stored opens, and its unfinished runs go on with their own rows and recipe."""

import hashlib
import json
import shutil

import pytest

import albert_tf
from albert_tf.schema.card import Card
from albert_tf.storage import migrate
from albert_tf.storage.fingerprints import fingerprint
from albert_tf.tasks import TASKS
from tests.checks import read_file, written

FILLER = "x" * 5000


def first_fingerprint(path):
    """As format version 1 began: the size, the first 4 MB and the last 64 kB."""
    content = path.read_bytes()
    return hashlib.sha256(str(len(content)).encode() + content[: 1 << 22] + content[-(1 << 16) :]).hexdigest()[:16]


def large_text(path, middle):
    """5 MB, with `middle` past the first 4 MB and before the end."""
    lines = [{"text": f"Anna saw a {middle if n == 950 else 'song'}. It was dull.", "x": FILLER} for n in range(999)]
    return written(path, "\n".join(map(json.dumps, lines)))


def test_a_change_anywhere_is_seen_and_old_fingerprints_still_fit_their_file(tmp_path):
    one, other = large_text(tmp_path / "a", "film"), large_text(tmp_path / "b", "soup")
    first, second = first_fingerprint(one), first_fingerprint(one) + fingerprint([one])
    assert all(migrate.has_fingerprint(stored, [one]) for stored in (first, second, fingerprint([one])))
    assert not any(migrate.has_fingerprint(stored, [other]) for stored in (second, fingerprint([one])))
    assert not migrate.has_fingerprint(first, [written(other, b"t" * one.stat().st_size)])


def test_a_corpus_sees_a_late_change_and_is_kept_by_an_old_fingerprint(pretrained, tmp_path):
    corpus, out = large_text(tmp_path / "a.jsonl", "film"), tmp_path / "out"
    result = albert_tf.prepare(corpus, out, start=pretrained)
    with pytest.raises(albert_tf.AlbertError, match="prepared from other text"):
        albert_tf.prepare(large_text(tmp_path / "b.jsonl", "soup"), out, start=pretrained)
    manifest = json.loads((out / "corpus.json").read_text())
    manifest["settings"]["text"] = first_fingerprint(corpus)
    written(out / "corpus.json", manifest)
    assert albert_tf.prepare(corpus, out, start=pretrained) == result


@pytest.mark.parametrize("empty, trained, held_out", [(None, "9 23 26 29", "21 16 7"), (9, "23 26 29", "21 16 7")])
def test_a_stored_run_gets_the_rows_that_it_began_with(tokenizer, tmp_path, empty, trained, held_out):
    path = written(
        tmp_path / "a.csv", "text,label\n" + "".join(f"n {n}" * (n != empty) + f",{'ab'[n % 2]}\n" for n in range(30))
    )
    task, examples = TASKS["classify"](tokenizer, Card("classify", ("a", "b"))), read_file(path)
    old = {"command": "finetune", "seed": 1, "max_examples": 4, "length": 16, "batch_size": 2, "steps": 6}
    asked, inputs = {"command": "finetune", "epochs": None, "start": ""}, {"data": [path, None], "start": [path]}
    plan = migrate.run(old, asked, inputs, task, examples)[1]
    assert [" ".join(examples[row].text[2:] for row in plan[part]) for part in ("trained", "held_out")] == [
        trained,
        held_out,
    ]


def copy_of(shared, release, tmp_path):
    stored = shutil.copytree(shared / "released" / release, tmp_path / "stored", copy_function=shutil.copyfile)
    for folder in stored.iterdir():
        folder.chmod(0o755)
    return stored


@pytest.mark.slow
def test_a_first_run_resumes_with_its_recipe_and_a_finished_one_is_left_alone(shared, tmp_path):
    stored = copy_of(shared, "db9a07d", tmp_path)
    given = {"train": stored / "rows.csv", "start": stored / "pretrained"}
    assert not albert_tf.finetune(**given, out=stored / "unfinished-finetune", max_minutes=1e-6)["finished"]
    result = albert_tf.finetune(**given, out=stored / "unfinished-finetune")
    assert (result["steps"], result["examples"]) == (15, 16)

    files = {path: path.read_bytes() for path in (stored / "classify").iterdir()}
    given |= {"out": stored / "classify", "epochs": 25, "learning_rate": 3e-3}
    assert albert_tf.finetune(**given) == json.loads(files[stored / "classify" / "run.json"])["result"]
    for other in ({"pooling": "mean"}, {"epochs": 2}, {"keep": "last"}, {"start": stored / "tag"}, {"seed": 1}):
        with pytest.raises(albert_tf.AlbertError, match="--force"):
            albert_tf.finetune(**given | other)
    assert {path: path.read_bytes() for path in (stored / "classify").iterdir()} == files


@pytest.mark.slow
def test_a_run_that_trained_on_all_of_its_rows_finishes_and_claims_no_score(shared, tmp_path):
    stored = copy_of(shared, "078da59", tmp_path)
    result = albert_tf.finetune(stored / "rows.csv", start=stored / "bert", out=stored / "unfinished-finetune")
    assert (result["finished"], result["steps"]) == (True, 60)
    assert "accuracy" not in result and result["scored_on"].startswith("no rows")
