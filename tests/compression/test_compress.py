import dataclasses
import shutil

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import albert_tf
from albert_tf import AlbertConfig
from albert_tf.compression import teacher as teaching
from albert_tf.compression.comparison import Compared, Comparison
from albert_tf.compression.factorizing import factorize
from albert_tf.compression.given import read
from albert_tf.compression.methods import method_for
from albert_tf.compression.pruning import copy_pruned
from albert_tf.compression.state_map import add_state_map, fold_into_head
from albert_tf.data.buckets import LengthBatches
from albert_tf.modeling.distillation import Distillation
from albert_tf.modeling.heads import new_model
from albert_tf.options.training import CompressOptions
from albert_tf.schema.card import Card
from albert_tf.schema.results import CompressResult
from albert_tf.storage.folder import ModelFolder
from albert_tf.tasks import FINETUNING_TASKS, TASKS
from albert_tf.tasks.features import Row, Sample, pad_rows
from tests import toy, wordpiece
from tests.checks import ROOT, micro_config, random_inputs, random_model, read_file, weight_gap

OPTIONS = {"speedup": 2, "epochs": 5, "batch_size": 16, "learning_rate": 2e-3}


def shape_for(config, speedup, reads_all):
    teacher = ModelFolder("teacher", None, config, Card("tag"))
    return method_for(teacher)(teacher, TASKS["tag"](None, teacher.card), speedup, None).shape(reads_all)


@given(st.floats(1, 15), st.booleans())
def test_the_shape_has_about_the_asked_share_of_the_arithmetic(speedup, reads_all):
    base = AlbertConfig.preset("base")
    thin = shape_for(base, speedup, reads_all)
    assert 0.6 * speedup < base.flops_per_token(0) / thin.flops_per_token(0) < 1.5 * speedup


@pytest.mark.parametrize(("speedup", "layers", "is_whole"), [(1, 12, True), (2, 6, True), (4, 3, True), (8, 3, False)])
def test_unshared_layers_are_dropped_before_they_are_narrowed(speedup, layers, is_whole):
    bert = AlbertConfig.preset("bert-base")
    thin = shape_for(bert, speedup, reads_all=True)
    assert (thin.num_hidden_layers, thin.intermediate_size == bert.intermediate_size) == (layers, is_whole)
    assert speedup <= bert.flops_per_token(0) / thin.flops_per_token(0) < 1.25 * speedup


def test_each_unshared_layer_keeps_its_own_useful_heads_and_units():
    card, shape = Card("classify", ("a", "b")), {"sharing": "none", "num_hidden_layers": 2}
    teacher = random_model(card, **shape)
    for index, block in enumerate(teacher.backbone.blocks):
        for layer, idle in ((block.attention.dense, 32), (block.feed_forward.narrow, 64)):
            kernel = layer.kernel.numpy()
            kernel[index * idle : (index + 1) * idle] = 0
            layer.kernel.assign(kernel)
    rows = np.random.default_rng(0).integers(5, 100, (16, 9)).tolist()
    usages = teaching.measure_usage(teacher, [Sample([Row(ids, 5)], {"label": ids[0] % 2}) for ids in rows], 0, 2)
    student = new_model(micro_config(**shape, num_attention_heads=2, head_dim=16, intermediate_size=64), card)
    copy_pruned(teacher, student, usages, np.arange(100))
    np.testing.assert_allclose(student(random_inputs()), teacher(random_inputs()), atol=1e-3)


@pytest.mark.parametrize(("task", "pooling"), [("classify", "cls"), ("classify", "mean"), ("tag", "cls")])
def test_a_refitted_head_reads_the_states_of_an_earlier_layer(tmp_path, task, pooling):
    card = Card(task, ("a", "b"), head_pooling=pooling)
    teacher, student = (random_model(card, sharing="none", num_hidden_layers=layers) for layers in (3, 2))
    copy_pruned(teacher, student, [], np.arange(100))
    samples = [Sample([Row(ids, 5)]) for ids in np.random.default_rng(0).integers(5, 100, (512, 12)).tolist()]
    inputs = random_inputs((12,) * 20)
    before = np.abs(student(inputs) - teacher(inputs)).mean()
    batches = teaching.TeacherBatches(LengthBatches(samples, 128, 0), teacher, lambda row: row, tmp_path / "states")
    scale = add_state_map(student, batches)
    fold_into_head(student)
    assert np.abs(student(inputs) - teacher(inputs)).mean() < before / 2
    objective, batch = Distillation(student, teacher, scale), batches(np.arange(128))
    unexplained = float(objective.sums(batch, None)["state_loss"] / objective.counts(batch)["state_loss"])
    assert 0 < unexplained < 0.5 and any(weight is student.state_map.kernel for weight in student.trainable_weights)


@pytest.mark.parametrize("changes", [{}, {"family": "distilbert", "sharing": "none", "embedding_size": 64}], ids=str)
def test_a_factorized_embedding_loses_nothing_where_the_words_fill_few_directions(changes):
    teacher, rng = random_model(Card("classify", ("a", "b")), **changes), np.random.default_rng(0)
    basis = rng.normal(size=(5, teacher.config.embedding_size))
    for table in teacher.backbone.embeddings.weights:
        if len(table.shape) == 2:
            table.assign(rng.normal(size=(table.shape[0], 5)) @ basis)
    inputs, samples, gaps = random_inputs(), [Sample([Row(list(range(12)), 5)])], []
    for size in (16, 2):
        student = new_model(dataclasses.replace(teacher.config, embedding_size=size), teacher.card)
        copy_pruned(teacher, student, [], np.arange(100))
        factorize(teacher.backbone, student.backbone, np.arange(100), samples, 0)
        gaps.append(np.abs(student.backbone.encode(inputs) - teacher.backbone.encode(inputs)).mean())
    assert gaps[0] < 0.01 < 0.1 < gaps[1]


@pytest.mark.slow
def test_a_bert_is_compressed_into_fewer_layers_and_tokens(tmp_path):
    start, train = wordpiece.saved_bert(tmp_path / "start", num_hidden_layers=4), toy.write_task("classify", tmp_path)
    albert_tf.finetune(train, start=start, out=tmp_path / "teacher", **toy.TUNING)
    options = OPTIONS | {
        "speedup": 1.34,
        "epochs": 2,
        "vocab_size": 190,
        "embedding_size": 48,
        "eval": toy.write_task("classify", tmp_path, seed=1),
    }
    result = albert_tf.compress(tmp_path / "teacher", train, out=tmp_path / "student", **options)
    assert result["within_max_drop"] and result["accuracy"] > 0.9
    student = ModelFolder.open(tmp_path / "student")
    assert (student.config.num_hidden_layers, student.config.vocab_size, student.card.head_pooling) == (3, 190, "mean")
    assert student.config.embedding_size == 48


def test_pooling_is_refused_for_a_shared_block(cli, trained):
    assert "unshared" in cli("compress", trained("classify"), "--train", "any.csv", "--pooling", "mean", fails=True)


def test_heads_and_units_that_do_nothing_are_the_ones_dropped():
    card = Card("classify", ("a", "b"))
    teacher = random_model(card, position_embedding_type="relative")
    block = teacher.backbone.blocks[0]
    for layer, idle in ((block.attention.dense, np.r_[0:16, 32:48]), (block.feed_forward.narrow, np.arange(0, 128, 2))):
        kernel = layer.kernel.numpy()
        kernel[idle] = 0
        layer.kernel.assign(kernel)
    rows = np.random.default_rng(0).integers(5, 100, (16, 9)).tolist()
    usage = teaching.measure_usage(teacher, [Sample([Row(ids, 5)], {"label": ids[0] % 2}) for ids in rows], 0)
    shape = {"num_attention_heads": 2, "head_dim": 16, "intermediate_size": 64, "position_embedding_type": "relative"}
    student = new_model(micro_config(**shape), card)
    copy_pruned(teacher, student, usage, np.arange(100))
    np.testing.assert_allclose(student(random_inputs()), teacher(random_inputs()), atol=1e-3)


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_each_row_of_a_batch_gets_its_own_states_of_the_teacher(tmp_path, task):
    teacher, random = random_model(Card(task, ("a", "b"))), np.random.default_rng(0)
    samples = [Sample([Row(random.integers(5, 100, size).tolist(), 3)]) for size in (4, 9, 6, 12, 5)]
    old_ids = random.permutation(100)
    batches = teaching.TeacherBatches(
        LengthBatches(samples, 4, 0), teacher, lambda row: Row(old_ids[row.ids].tolist(), 3), tmp_path / "states"
    )
    for batch in batches.dataset(0, 2, range(4)).as_numpy_iterator():
        inputs = {name: batch[name][:, 0] for name in ("ids", "mask", "segment_ids")}
        states = teacher.backbone({**inputs, "ids": old_ids[inputs["ids"]]})["sequence"].numpy()[
            :, : teacher.head_positions()
        ]
        real = inputs["mask"][:, : teacher.head_positions()] > 0
        np.testing.assert_allclose(batch["teacher_states"][:, 0][real], states[real], atol=5e-3)


@pytest.mark.parametrize("task", FINETUNING_TASKS)
@pytest.mark.slow
def test_each_task_keeps_its_score_in_a_smaller_file(trained, tmp_path, task):
    files = {"train": toy.write_task(task, tmp_path), "eval": toy.write_task(task, tmp_path, 300, seed=1)}
    # Within each of the toy's two values the order is noise, which moves a rank correlation by some points.
    result = albert_tf.compress(
        trained(task), **files, out=tmp_path / "run", max_drop=8 if task == "regress" else 3, **OPTIONS
    )
    assert result.keys() <= CompressResult.__optional_keys__
    assert result["within_max_drop"], result
    teacher, student = result["table"]
    assert student["MB"] < teacher["MB"] and (tmp_path / "run" / "tradeoff.png").is_file()


@pytest.mark.slow
def test_a_stopped_run_goes_on_without_running_the_teacher_again(cli, trained, tmp_path, capsys):
    (tmp_path / "more.txt").write_text("\n".join(toy.raw_sentences()), encoding="utf-8")
    train = toy.write_task("classify", tmp_path)
    options = {**OPTIONS, "unlabelled": tmp_path / "more.txt", "vocab_size": 48}
    options["eval"] = toy.write_task("classify", tmp_path, 100, seed=1)  # whichever rows `finetune` held out, if any
    assert not albert_tf.compress(trained("classify"), train, out=tmp_path / "run", max_minutes=1e-6, **options)[
        "finished"
    ]
    assert "The teacher reads" in capsys.readouterr().err
    assert albert_tf.compress(trained("classify"), train, out=tmp_path / "run", **options)["accuracy"] > 0.9
    assert "The teacher reads" not in capsys.readouterr().err
    albert_tf.compress(trained("classify"), train, out=tmp_path / "whole", **options)
    assert weight_gap(tmp_path / "run", tmp_path / "whole") == 0
    assert cli("info", tmp_path / "run")[0]["shape"]["vocabulary"] == 48
    for name in ("model.onnx", "served"):
        assert cli("export", tmp_path / "run", "--out", tmp_path / name)[0]["agreement"] > 0.9


@pytest.mark.slow
def test_losing_too_much_is_an_error_that_keeps_the_result(cli, trained, tmp_path):
    command = ["compress", trained("tag"), "--train", toy.write_task("tag", tmp_path), "--out", tmp_path / "run"]
    command += ["--speedup", 100, "--vocab-size", 1, "--epochs", 0.01, "--no-teacher"]
    message = cli(*command, fails=True)
    assert "past --max-drop" in message and "try --speedup" in message and "--unlabelled" in message
    result = cli(*command, "--max-drop", 100)[0]
    assert result["points_lost"] > 3 and result["agreement"] < 0.9
    assert "entities" in cli("predict", tmp_path / "run", "Anna")[0]


def test_a_model_that_is_not_fine_tuned_is_refused(cli, pretrained):
    assert "run finetune first" in cli("compress", pretrained, "--train", "any.csv", fails=True)


@pytest.mark.slow
def test_distilling_wins_back_what_pruning_loses(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("albert_tf.compression.comparison.Comparison.with_student", lambda *_: {})
    teacher, train = albert_tf.load(trained("tag")), toy.write_task("tag", tmp_path)
    unseen = toy.write_task("tag", tmp_path, 100, seed=1)
    inputs = pad_rows([teacher.definition.rows(example)[0] for example in read_file(unseen, "tag")])
    gaps = {}
    for name, changes in {"pruned": {"epochs": 0.01, "learning_rate": 1e-9}, "distilled": {}}.items():
        options = OPTIONS | {"speedup": 4} | changes  # which keeps the whole vocabulary
        albert_tf.compress(trained("tag"), train, out=tmp_path / name, **options)
        student = albert_tf.load(tmp_path / name)
        gaps[name] = np.abs(student.engine(inputs)["scores"] - teacher.engine(inputs)["scores"])[
            inputs["mask"] > 0
        ].mean()
    assert gaps["distilled"] < gaps["pruned"] / 2 and student.evaluate(unseen)["f1"] > 0.95, gaps


@pytest.mark.parametrize("task", FINETUNING_TASKS)
def test_each_distillation_loss_is_zero_for_the_teachers_answers_alone(task):
    model = random_model(Card(task, ("a", "b") if TASKS[task].has_labels else (), tags=("O", "B-a")))
    inputs = random_inputs((12, 7, 3, 9))
    batch = {name: x.reshape(-1, 2 if task == "choose" else 1, 12) for name, x in inputs.items()}
    logits = model(inputs)
    other = keras.tree.map_structure(lambda x: x + np.random.default_rng(0).normal(size=x.shape).astype("f"), logits)
    np.testing.assert_allclose(model.distillation_loss(logits, logits, batch), 0, atol=1e-5)
    assert np.min(model.distillation_loss(other, logits, batch)) > 0


@pytest.mark.slow
def test_with_no_flag_it_backs_off_until_the_loss_is_small_enough(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("albert_tf.compression.plan.WITHOUT_EXITS", (100.0, 1.0))
    files = {"train": toy.write_task("tag", tmp_path), "eval": toy.write_task("tag", tmp_path, 100, seed=1)}
    options = {**files, "out": tmp_path / "run", "epochs": 0.1, "learning_rate": 1e-6}
    result = albert_tf.compress(trained("tag"), **options)
    assert capsys.readouterr().err.count("trying a student that keeps more") == 1
    assert result["within_max_drop"] and result["aim"] == 3 and result["speedup"] == result["table"][1]["speedup"]
    assert ModelFolder.open(tmp_path / "run").config.intermediate_size == toy.MICRO["intermediate_size"]
    with pytest.raises(albert_tf.AlbertError, match="had no --speedup"):
        albert_tf.compress(trained("tag"), speedup=3, **options)


@pytest.mark.slow
def test_mini_learns_from_a_teacher_with_a_gate_and_refuses_off_topic_text_at_its_exits(tmp_path):
    rows = ROOT / "examples/support.csv"
    teacher = albert_tf.finetune(rows, out=tmp_path / "teacher", epochs=2, max_examples=270)
    options = {"speedup": 1.3, "exits": True, "variations": 5, "quantize": "int4"}
    result = albert_tf.compress(teacher["out"], rows, out=tmp_path / "student", **options)
    assert result["student"] == "mini" and result["within_max_drop"] and result["layers"] < 3.5
    assert "neither model was trained on" in result["scored_on"] and result["table"][1]["MB"] < 4

    student, file = albert_tf.load(tmp_path / "student"), tmp_path / "student.tflite"
    assert albert_tf.export_model(tmp_path / "student", file, quantize="int4")["drift"] < 0.05
    real = [each["score"] >= student.min_score for each in student.predict_file(ROOT / "examples/support-new.csv")]
    assert np.mean(real) > 0.8
    for model in (student, albert_tf.load(file)):
        assert max(each["score"] for each in model.predict_many(["", "zzzz", "play some jazz"])) < model.min_score


@pytest.mark.slow
@pytest.mark.parametrize("stored, has_score", [(0.55, False), (1.0, True)])
def test_a_student_that_beats_its_teachers_stored_score_gets_no_score(trained, tmp_path, stored, has_score):
    rows = toy.write_task("classify", tmp_path)
    teacher, folder = read(CompressOptions(model=trained("classify"), train=rows), 3)[0], tmp_path / "student"
    result = {"accuracy": stored, "interval": [stored - 0.05, stored]}
    comparison = Comparison(teacher, Compared(teacher.examples[:60], "held-out rows", 0, False, result), tmp_path)
    found = comparison.with_student(shutil.copytree(trained("classify"), folder))
    assert {"accuracy" in found, "points_lost" in found, "accuracy" in found["table"][1]} == {has_score}
    assert found["agreement"] > 0.9
