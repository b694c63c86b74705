"""What a user of Keras or keras-hub expects of a backbone, a task's model and a training function."""

import keras
import numpy as np
import pytest

import albert_tf
from albert_tf.modeling.fused_adamw import FusedAdamW
from albert_tf.tasks import FINETUNING_TASKS, TASKS
from tests import toy
from tests.checks import written

TEXTS = ["where is my parcel", "I would like my money back for these shoes, please"]


@pytest.fixture(scope="module")
def backbone():
    return albert_tf.AlbertBackbone.from_preset("mini")


def test_strings_ids_and_the_names_of_other_libraries_give_the_same_states(backbone):
    rows = {name: x.numpy() for name, x in albert_tf.TextEncoder("mini")(TEXTS).items()}
    expected = albert_tf.load_keras("mini").backbone(rows)["sequence"]
    ids, mask, segments = rows["ids"], rows["mask"], rows["segment_ids"]
    for given in (
        TEXTS,
        ids,
        {"ids": ids, "mask": mask},
        {"token_ids": ids, "padding_mask": mask > 0, "segment_ids": segments},
        {"input_ids": ids.astype("int64"), "attention_mask": mask, "token_type_ids": segments},
    ):
        np.testing.assert_allclose(backbone(given)["sequence"], expected, atol=1e-5)
    with pytest.raises(albert_tf.AlbertError, match="'tokens' is not an input; give a dict of `ids`"):
        backbone({"tokens": ids})


def test_stock_pooling_leaves_the_padding_out(backbone):
    model = keras.Model(backbone.input, keras.layers.GlobalAveragePooling1D()(backbone.output["sequence"]))
    rows = albert_tf.TextEncoder("mini")(TEXTS)
    alone = np.mean(backbone(TEXTS[:1])["sequence"][0], axis=0)
    assert model.output.shape == (None, 384) and not rows["mask"][0, -1]
    np.testing.assert_allclose(model(rows)[0], alone, atol=1e-5)
    np.testing.assert_allclose(keras.layers.GlobalAveragePooling1D()(backbone(TEXTS)["sequence"])[0], alone, atol=1e-5)


def test_a_summary_has_every_shape(backbone, pretrained):
    for model in (
        backbone,
        albert_tf.new_task_model(pretrained, "tag", ["O", "B-a"]),
        albert_tf.load_keras(pretrained),
    ):
        lines = []
        model.summary(print_fn=lambda text, lines=lines, **_: lines.append(text), line_length=120)
        assert "?" not in "".join(lines) and "(None, None, " in "".join(lines)


@pytest.mark.slow
def test_a_task_model_compiles_with_no_arguments_and_fits_strings(tmp_path):
    keras.utils.set_random_seed(0)
    model = albert_tf.new_task_model("mini", labels=["order", "refund"])
    model.compile()
    history = model.fit(TEXTS, [0, 1], epochs=8, verbose=0).history
    assert history["loss"][-1] < history["loss"][0] / 2 and history["accuracy"][-1] == 1
    assert float(model.optimizer.learning_rate) == pytest.approx(2.1e-4, rel=0.02)
    model.save(tmp_path / "model.keras")
    again = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(again.predict(TEXTS, verbose=0), model(TEXTS), atol=1e-5)


def test_the_default_optimizer_takes_the_steps_of_kerass_adamw():
    # No id is repeated, since Keras's norm of a sparse gradient does not add up the rows of one id.
    ids, weights = np.array([[1, 2, 4], [3, 5, 0]]), []
    for kind in (FusedAdamW, keras.optimizers.AdamW):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.layers.Embedding(7, 4), keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile(kind(0.01, 0.1, global_clipnorm=0.5), "mse", jit_compile=False)
        model.fit(ids, np.array([3.0, -3.0]), epochs=2, verbose=0)
        model.optimizer.learning_rate = 0.1  # as a callback would
        model.fit(ids, np.array([3.0, -3.0]), epochs=2, verbose=0)
        weights.append(np.concatenate([each.ravel() for each in model.get_weights()]))
    np.testing.assert_allclose(*weights, atol=1e-5)


@pytest.mark.parametrize("task", FINETUNING_TASKS)
def test_each_tasks_default_loss_fits_its_outputs(pretrained, task):
    model = albert_tf.new_task_model(pretrained, task, ["a", "b"] if TASKS[task].has_labels else ())
    model.compile()
    ids, tags, one = np.arange(2, 14, dtype="int32").reshape(2, 6), np.array([[-1, 0, 0, 0, 0, -1]] * 2), np.arange(2)
    targets = {
        "multilabel": np.eye(2),
        "tag": tags,
        "intent": {"label": one, "tags": tags},
        "answer": np.eye(2, dtype=int),
    }
    loss = float(model.compute_loss(ids, targets.get(task, one), model(ids)))
    assert 0 < loss < 3 or task == "embed" and loss == 0  # a lone pair has no other to be told from


def test_save_keras_replaces_a_model_only_with_force_and_never_a_users_file(pretrained, tmp_path):
    model, out = albert_tf.new_task_model(pretrained, labels=["a", "b"]), tmp_path / "model"
    albert_tf.save_keras(albert_tf.load_keras(pretrained), out)
    with pytest.raises(albert_tf.AlbertError, match="force=True"):
        albert_tf.save_keras(model, out)
    notes, mine = written(out / "notes.txt", "kept"), written(tmp_path / "mine/config.json", "mine")
    albert_tf.save_keras(model, out, force=True)
    assert albert_tf.load(out).task == "classify" and notes.read_text() == "kept"
    with pytest.raises(albert_tf.AlbertError, match="did not write this file"):
        albert_tf.save_keras(model, mine.parent, force=True)


@pytest.mark.slow
def test_a_task_model_is_exported_from_memory_as_its_task(pretrained, tmp_path):
    model = albert_tf.new_task_model(pretrained, labels=["a", "b"])
    model.backbone.trainable = False
    albert_tf.export_model(model, tmp_path / "model.tflite", quantize="none")
    scores = albert_tf.load(tmp_path / "model.tflite").predict("a great film")["scores"]
    np.testing.assert_allclose(list(scores.values()), keras.ops.softmax(model(["a great film"]))[0], atol=1e-4)


def test_the_held_out_dataset_ends_and_is_the_same_each_time(corpus):
    held_out = albert_tf.pretraining_dataset(corpus, 4, 32, held_out=True)
    first, again = ([inputs["ids"].numpy().tolist() for inputs, _, _ in held_out] for _ in range(2))
    trained = next(iter(albert_tf.pretraining_dataset(corpus, 4, 32)))[0]["ids"].numpy().tolist()
    assert first and first == again and trained not in first


@pytest.mark.slow
def test_a_callback_sees_each_step_and_can_stop_a_run_that_then_resumes(corpus, tmp_path):
    steps, epochs = [], []

    class Watcher(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            steps.append(logs["loss"])
            self.model.stop_training = len(steps) == 3

        def on_epoch_end(self, epoch, logs):
            epochs.append(logs)

    options = {"architecture": toy.MICRO, "steps": 6, "length": 16, "held_out_pairs": 20, "out": tmp_path}
    assert not albert_tf.pretrain(corpus, callbacks=[Watcher()], **options)["finished"]
    result = albert_tf.pretrain(corpus, callbacks=[Watcher()], **options)
    assert len(steps) == 6 and epochs[-1]["val_mlm_loss"] == result["mlm_loss"]


def test_finetune_gives_stock_callbacks_ten_epochs(pretrained, tmp_path):
    history, rows = keras.callbacks.History(), toy.write_task("classify", tmp_path, 100)
    options = toy.TUNING | {"epochs": 5, "batch_size": 25, "eval": toy.write_task("classify", tmp_path, 30, seed=1)}
    albert_tf.finetune(rows, start=pretrained, out=tmp_path / "run", callbacks=[history], **options)
    assert history.epoch == list(range(10)) and np.isfinite(history.history["loss"]).all()
