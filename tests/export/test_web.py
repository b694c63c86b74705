"""The reference client in examples/web, and its page, in Chromium."""

import itertools
import json
import random
import shutil
import subprocess
import zipfile

import numpy as np
import pytest

import albert_tf
from albert_tf.modeling.weights import save_folder
from albert_tf.schema.card import Card
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks.features import Example
from tests import toy, wordpiece
from tests.checks import ROOT, assert_close, random_model, read_file, written
from tests.export.test_apps import manual_code

pytestmark = pytest.mark.slow

MARKUP = "<img src=x>"
LONG = "Anna saw a great film. " * 1000
TAGS, SLOTS = ("O", "B-LOC", "I-LOC", "B-PER", "I-PER"), {"a": ("LOC", "PER"), "b": ("PER",)}
CARDS = {
    "classify": Card("classify", ("a", "b", "c"), 48, prefixes=("query: ", "RT ")),
    "multilabel": Card("multilabel", ("a", 'b "', "c"), 48, thresholds=(0.2, 0.5, 0.3)),
    "regress": Card("regress", (), 48, pair=True),
    "tag": Card("tag", ("O", "B-LOC", "I-LOC", "L-LOC", "U-PER", "I-PER"), 24),
    "intent": Card("intent", ("a", "b"), 24, head_pooling="mean", iob2=True, apart=("PER",), tags=TAGS, slots=SLOTS),
    "answer": Card("answer", (), 96, pair=True, no_answer=True, max_answer=50),
    "fill-mask": Card(length=48, heads=("mlm",)),
    "embed": Card("embed", (), 48),
}
ODD = [*"aé ßİΣς東𠀀한ﬁ…½😀\u0301\u200b\ufeff\xa0\x85\x00\x1c\t\n.,'`!▁", "''", "[SEP]", "<unk>", "ooo", "ล่ะ", "2010,"]


@pytest.fixture(scope="module")
def site(peer, made_once):
    if not (shutil.which("chromium") and shutil.which("npm")):
        pytest.skip("needs chromium and npm")

    def install(folder):
        shutil.copytree(ROOT / "examples" / "web", folder, ignore=shutil.ignore_patterns("node_modules", "dist"))
        subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=folder, check=True)

    return made_once("web", install)


def check(peer, site, cases):
    """`cases` has the inputs for each file. Returns the answers."""
    request = [{"path": path, "inputs": inputs} for path, inputs in cases.items()]
    results = peer("in_client.py", {"site": site, "cases": request})
    for (path, inputs), found in zip(cases.items(), results, strict=True):
        predictor = albert_tf.load(path)
        task = predictor.definition
        for texts, theirs, ours in zip(inputs, found, predictor.predict_many(inputs), strict=True):
            rows = task.rows(Example(*texts))
            offsets = [list(map(list, task.tokenizer.encode_with_spans(text)[1])) for text in texts]
            assert (theirs["ids"], theirs["offsets"]) == ([row.ids for row in rows], offsets), texts
            assert theirs["truncated"] == predictor.truncates(Example(*texts), rows)
            assert_close(theirs["answer"], ours, 1e-3)
    return [[each["answer"] for each in found] for found in results]


def real_inputs(task, shared):
    """200 of them: questions on Wikipedia, or tweets."""
    if task == "answer":
        examples = read_file(next((shared / "data/squad").glob("dev*")), "answer")
        return [(example.text, example.text_b) for example in random.Random(0).sample(examples, 200)]
    tweets = [example.text for example in read_file(next((shared / "data/wnut17").glob("*train*")), "tag")]
    tweets = random.Random(task).sample(tweets, 201)
    if task == "fill-mask":
        return [(f"{tweet[:20]} [MASK] {tweet[20:]}",) for tweet in tweets[1:]]
    return list(zip(tweets, tweets[1:], strict=False)) if task == "regress" else [(tweet,) for tweet in tweets[1:]]


@pytest.mark.parametrize("vocabulary", ["albert/albert-base-v2", "intfloat/e5-small-v2"])
@pytest.mark.parametrize("form", ["text", "ids_only"])
@pytest.mark.parametrize("task", CARDS)
def test_the_client_agrees_with_python_on_real_text(
    peer, site, shared, large_checkpoints, tmp_path, task, form, vocabulary
):
    tokenizer, path = ModelFolder.open(vocabulary).tokenizer(), tmp_path / "m.tflite"
    model = random_model(CARDS[task], vocab_size=len(tokenizer), max_position_embeddings=96)
    save_folder(model, tokenizer, tmp_path / "model")
    albert_tf.export_model(tmp_path / "model", path, task=task, quantize="none", **{form: True})
    inputs = real_inputs(task, shared)
    if task == "tag":  # the task that needs every offset gets many more, and odd ones
        inputs += [(text,) for text in odd_texts()]
        inputs += [(example.text,) for example in read_file(next((shared / "data/wnut17").glob("*train*")), "tag")]
    (answers,) = check(peer, site, {path: inputs})
    assert len(set(map(json.dumps, answers))) > 50


def odd_texts():
    rng = random.Random(0)
    return ["".join(rng.choices(ODD, k=rng.randint(0, 12))) for _ in range(500)]


def test_the_client_agrees_on_odd_text_with_a_trained_and_a_cased_vocabulary(peer, site, exported, tmp_path):
    cased = wordpiece.saved_bert(tmp_path / "bert", CARDS["tag"], normalisation=wordpiece.CASED)
    albert_tf.export_model(cased, tmp_path / "cased.tflite", quantize="none", padded=True)
    inputs = [(text,) for text in (*odd_texts(), *toy.AWKWARD, *toy.raw_sentences())]
    check(peer, site, {exported("tag", "tflite"): inputs, tmp_path / "cased.tflite": inputs})


def test_the_client_runs_quantized_files_and_gives_their_own_samples(peer, site, exported):
    paths = [exported("classify", "tflite", quantize) for quantize in ("int8", "int4")]
    check(peer, site, {path: [("a dull film",), (LONG,), ("",)] for path in paths})
    path = exported("answer", "tflite")
    samples = json.loads(zipfile.ZipFile(path).read("samples.json"))
    (answers,) = check(peer, site, {path: [(sample["text"], sample["text_b"]) for sample in samples]})
    assert_close(samples, answers, 1e-3)


def follow(peer, site, *steps, **more):
    found = peer("in_page.py", {"site": site, "steps": steps, **more})
    assert not found["outside"] and all(seen["width"] == more.get("width", 390) for seen in found["seen"])
    return found["seen"]


def test_the_page_prompts_keeps_the_answer_in_view_and_survives_leaving(peer, site, exported):
    path, url = exported("classify", "tflite"), "https://example.org/" + "a" * 300
    steps = [
        ("choose", path),
        ("#text", LONG),
        ("#text", url),
        ("leave and return", "dist/"),
        ("#text", "great"),
    ]
    empty, long, _, _, returned = follow(peer, site, *steps)
    assert "type a text" in empty["status"] and not empty["verdict"] and not empty["scores"]
    assert "was cut" in long["status"] and long["verdict"] == "pos" and long["verdict_bottom"] < 700
    assert "was cut" not in returned["status"]
    assert_close(returned["scores"], albert_tf.load(path).predict("great")["scores"], 1e-3)


def test_the_page_says_in_a_sentence_what_it_cannot_open(peer, site, exported, tmp_path):
    whole = exported("classify", "tflite").read_bytes()
    (tmp_path / "cut.tflite").write_bytes(whole[: len(whole) // 2])
    files = [written(tmp_path / "a.tflite", "text,label"), tmp_path / "cut.tflite", exported("choose", "tflite")]
    said = [seen["status"] for seen in follow(peer, site, *(("choose", file) for file in files))]
    not_ours = "This is not a whole .tflite file from albert-tf export."
    assert said == [not_ours, not_ours, "This client does not answer the task choose."]
    bare = shutil.copytree(site, tmp_path / "bare", ignore=shutil.ignore_patterns("node_modules", "dist"))
    assert "npm install" in follow(peer, bare, ("look", ""))[0]["status"]


def test_the_page_marks_entities_and_answers_and_keeps_text_and_labels_as_text(peer, site, tmp_path):
    text, paths = f"😀 Anna {MARKUP} went to Lima {'x' * 200}", []
    for card in (Card("tag", (MARKUP,), 24), Card("answer", (), 48, pair=True), Card("classify", (MARKUP, "b"), 24)):
        paths.append(tmp_path / f"{card.task}.tflite")
        albert_tf.export_model(wordpiece.saved_bert(tmp_path / card.task, card), paths[-1], quantize="none")
    steps = [("#text", text), ("choose", paths[0]), ("choose", paths[1]), ("#text-b", text), ("choose", paths[2])]
    _, tagged, waiting, answered, classified = seen = follow(peer, site, *steps)
    entities = albert_tf.load(paths[0]).predict(text)["entities"]
    assert tagged["marks"] == [[entity["text"], MARKUP] for entity in entities] != []
    assert "both texts" in waiting["status"]
    assert answered["marks"] == [[albert_tf.load(paths[1]).predict(text, text)["answer"], None]]
    assert tagged["quoted"] == answered["quoted"] == text and MARKUP in classified["scores"]
    assert not any(each["images"] for each in seen)


def test_the_page_opens_a_new_export_of_the_same_name(peer, site, exported, tmp_path):
    path = shutil.copy(exported("classify", "tflite"), tmp_path / "m.tflite")
    steps = [("#text", "great"), ("choose", path), ("copy", (exported("tag", "tflite"), path)), ("choose", path)]
    _, old, _, new = follow(peer, site, *steps)
    assert old["status"].startswith("classify,") and new["status"].startswith("tag,")


def test_the_page_runs_the_model_in_a_confined_worker_on_the_latest_text(peer, site, exported):
    path, text = exported("classify", "tflite"), "Anna saw a dull film."
    _, typed = follow(peer, site, ("choose", path), ("type fast", text))
    assert typed["sent"] == ["A", text] and not typed["wasm_on_page"] and typed["workers_may_fetch"] == [False]
    assert_close(typed["scores"], albert_tf.load(path).predict(text)["scores"], 1e-3)


def test_the_page_tries_again_after_a_failed_load(peer, site, exported, tmp_path):
    site, path = shutil.copytree(site, tmp_path / "site", symlinks=True), exported("classify", "tflite")
    steps = [("#text", "great")]
    for part in (site / "node_modules/@litertjs/core/wasm", site / "dist/worker.js"):
        away = tmp_path / part.name
        steps += [("move", (part, away)), ("choose", path), ("move", (away, part)), ("choose", path)]
    said = [seen["status"] for seen in follow(peer, site, *steps)[2::2]]
    assert all("did not load" in status for status in said[::2]), said
    assert all(status.startswith("classify,") for status in said[1::2]), said


def test_the_page_ranks_lines_against_a_query(peer, site, exported):
    path, lines = exported("embed", "tflite"), ["a dull song", f"Lima {MARKUP}", "Anna saw a great film", "soup"]
    queries = ["Anna saw a film", "a soup"]
    steps = [("choose", path), ("#text-b", "\n\n".join(lines)), *(("#text", query) for query in queries)]
    vectors = np.array([each["embedding"] for each in albert_tf.load(path).predict_many([*queries, *lines])])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for seen, cosines in zip(follow(peer, site, *steps)[2:], vectors[:2] @ vectors[2:].T, strict=True):
        assert seen["ranked"] == [lines[index] for index in np.argsort(-cosines)] and not seen["images"]
        assert_close(seen["scores"], dict(zip(lines, cosines.clip(0).tolist(), strict=True)), 1e-3)


def test_the_page_dims_an_old_answer_and_keeps_the_readers_place(peer, site, exported):
    text = "Anna went to Oslo.\n" * 60
    steps = [
        ("choose", exported("tag", "tflite")),
        ("#text", text),
        ("scroll the quote", 500),
        ("#text", text + "Lima"),
    ]
    *_, typed, waiting = follow(peer, site, *steps, ("type and get no answer", "Boris"))
    assert typed["quoted"].endswith("Lima") and typed["quote_scrolled"] == 500
    assert typed["opacity"] == 1 and waiting["opacity"] < 0.5


def test_the_page_explains_a_refusal_a_cut_list_and_several_masks(peer, site, exported, trained, tmp_path):
    albert_tf.export_model(trained("classify"), tmp_path / "strict.tflite", quantize="none", min_score=1)
    steps = [("#text", "[MASK] saw a [MASK] film"), ("choose", tmp_path / "strict.tflite")]
    steps += [("choose", exported(task, "tflite")) for task in ("fill-mask", "embed")]
    _, refused, masks, _, ranked = follow(peer, site, *steps, ("#text-b", "\n".join(f"film {n}" for n in range(25))))
    assert (refused["verdict"], refused["sentences"]) == ("Off topic", ["A label needs a score of 100.0% or more."])
    assert masks["sentences"] == ["Mask 1", "Mask 2"] and ranked["sentences"] == ["These are the best 20 of 25."]


def test_files_that_are_chosen_in_quick_succession_give_no_false_alarm(peer, site, exported):
    steps = [("#text", "great"), ("choose", exported("classify", "tflite")), ("choose often", "")]
    said = follow(peer, site, *steps)[-1]["statuses"]
    assert said[-1].startswith("classify,") and not [status for status in said if "did not load" in status]


def test_the_page_says_that_a_chosen_file_is_gone(peer, site, exported, tmp_path):
    path = shutil.copy(exported("classify", "tflite"), tmp_path / "m.tflite")
    steps = [("choose", path), ("move", (path, tmp_path / "away")), ("leave and return", "dist/")]
    assert "The file is gone" in follow(peer, site, *steps)[-1]["status"]


def test_the_client_tokenizes_only_the_start_of_a_long_text(peer, site, exported, tmp_path):
    shutil.copy(exported("classify", "tflite"), tmp_path / "m.tflite")
    (tmp_path / "node_modules").symlink_to(site / "node_modules")
    code = f"""import {{ loadLiteRt, Model }} from {json.dumps(str(site / "albert"))};
    await loadLiteRt("node_modules/@litertjs/core/wasm/");
    const model = await Model.open(new Uint8Array(await (await fetch("m.tflite")).arrayBuffer()));
    const [encode, sizes] = [model.tokenizer.encode.bind(model.tokenizer), []];
    model.tokenizer.encode = (text) => (sizes.push(text.length), encode(text));
    await model.predict("a great film ".repeat(50_000));
    console.log(Math.max(...sizes));"""
    written(tmp_path / "app.ts", code)
    subprocess.run(["npx", "esbuild", "app.ts", "--bundle", "--format=esm", "--outdir=."], cwd=tmp_path, check=True)
    assert 100 < int(peer("in_script.py", {"site": tmp_path, "module": "./app.js"})[-1]) < 10_000


@pytest.mark.parametrize("width", [360, 390])
@pytest.mark.parametrize("count", [2, 8, 40])
def test_a_report_fits_a_phone(peer, tokenizer, tmp_path, count, width):
    labels = tuple(f"card_payment_wrong_exchange_rate_{number}" for number in range(count))
    save_folder(random_model(Card("classify", labels, 32), vocab_size=len(tokenizer)), tokenizer, tmp_path / "model")
    texts = ["a great film https://example.org/" + "a" * 300, *toy.raw_sentences()]
    albert_tf.load(tmp_path / "model").evaluate(list(zip(texts, itertools.cycle(labels))), report=tmp_path / "r.html")
    (seen,) = follow(peer, tmp_path, ("look", ""), page="r.html", width=width)
    assert (seen["scrolls_sideways"], seen["broken_numbers"], seen["broken_words"], seen["images"]) == (False, 0, [], 1)
    assert width - 90 < seen["narrowest_text"] < width


def test_the_manuals_typescript_finds_what_predict_finds(peer, site, exported, tmp_path):
    path = shutil.copy(exported("tag", "tflite"), tmp_path / "ner.tflite")
    zipfile.ZipFile(path).extract("labels.txt", tmp_path)
    (tmp_path / "node_modules").symlink_to(site / "node_modules")
    written(tmp_path / "app.ts", manual_code("TypeScript"))
    subprocess.run(["npx", "esbuild", "app.ts", "--bundle", "--format=esm", "--outdir=."], cwd=tmp_path, check=True)
    found = albert_tf.load(path).predict("🙂 Anna flew to Zürich.")["entities"]
    expected = [f"{e['text']} {e['label']} {e['start'] + (e['start'] > 0)} {e['end'] + 1}" for e in found]  # UTF-16
    assert expected and peer("in_script.py", {"site": tmp_path, "module": "./app.js"})[-len(expected) :] == expected
